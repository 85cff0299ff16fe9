"""What each result is: its asset, its facts, and how later stages load it."""
