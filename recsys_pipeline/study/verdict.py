"""The sections that decide how a winner is searched for, chosen and checked."""

from recsys_pipeline.study.section import Paths, Section


class Online(Section):
    path: Paths


class Search(Section):
    """How ranges in `[[models]]` are searched."""


class Verdict(Section):
    """How variants are compared."""
