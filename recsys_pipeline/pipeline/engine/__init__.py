"""Running any graph of stages, and knowing what is out of date. It imports no stage and no result."""
