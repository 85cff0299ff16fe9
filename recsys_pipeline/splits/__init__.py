"""Protocols that cut events into folds, and the checks on them."""
