"""The section for the HTTP API and its replay."""

from recsys_pipeline.study.section import Section


class Serving(Section):
    """What is served, and what a replay must achieve."""
