"""The metrics. A new one is a module here, and a line in `metrics.registry`."""
