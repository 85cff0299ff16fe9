"""Candidates from several sources, ranked by LightGBM."""
