"""Hashes of content, settings and code. A result is reused only while all three stay the same."""
