"""Dagster alone: the stages as assets, their partitions, the sensors and the instance."""
