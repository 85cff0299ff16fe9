"""Per-query values in; the leaderboard, alignment and sentences out."""
