"""The asset graph: stages, the planner, and their Dagster definitions."""
