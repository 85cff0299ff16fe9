"""Scoring lists that were made anywhere, with no study, Dagster or torch."""
