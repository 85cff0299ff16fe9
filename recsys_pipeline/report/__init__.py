"""The report: one self-contained HTML page that a team can decide from."""
