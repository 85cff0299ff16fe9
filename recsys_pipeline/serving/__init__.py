"""The HTTP API, and replaying a fold against it."""
