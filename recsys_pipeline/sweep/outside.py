"""Variants that rest on lists made elsewhere."""

from recsys_pipeline.sweep.variants import Variant


def outside_parts(variant: Variant) -> list[Variant]:
    """Itself if it is outside lists, and any that it is blended or derived from."""
    if variant.members:
        return [part for member in variant.members for part in outside_parts(member)]
    return [variant] if variant.family == "lists" else []
