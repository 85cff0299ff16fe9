"""The section that says what rankers predict, and from what."""

from recsys_pipeline.study.section import Section


class Impressions(Section):
    """Labels, features and experiments for `[[rankers]]`."""
