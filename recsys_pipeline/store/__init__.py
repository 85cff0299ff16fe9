"""Immutable files named by their content, and the manifests that publish them."""
