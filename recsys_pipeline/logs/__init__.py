"""From the user's files to events, items and sessions."""
