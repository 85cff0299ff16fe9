"""The metric engine. It knows nothing of models or storage."""
