"""Variants, and the trials that fit them."""
