"""Offline evaluation of recommenders that says what to A/B test, and how sure that is."""
