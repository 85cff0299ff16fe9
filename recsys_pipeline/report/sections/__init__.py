"""Each section yields its blocks, or none where the study has no such data."""
