"""The assets. Every `Stage` that a module here defines is part of the graph."""
