"""Models. A family only scores, and `core.lists` turns its scores into recommendations."""
