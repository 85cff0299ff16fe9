"""A user's own code, for the edits that name some."""

from recsys_pipeline import GainMetric


class Stars(GainMetric):
    def gain(self, items):
        return items["value"]
