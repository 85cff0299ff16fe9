"""A study together with its store, and reading results back from it."""
