"""Users' own metrics: from their class to gains, and from gains to a definition that the engine takes."""
