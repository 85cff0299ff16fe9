"""Models that give each impression its chance of being a positive."""
