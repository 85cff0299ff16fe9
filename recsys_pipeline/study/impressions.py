"""The section that says what rankers predict, and from what."""

from recsys_pipeline.study.section import Names, Section


class Impressions(Section):
    """Every `extra` column of the log, the items and the users is a feature, unless it is a label."""

    labels: Names = ()  # further 0/1 outcomes among log.extra, which `mmoe` learns too
    numeric: Names = ()  # features that are quantities, and so are cut into bins
    mix_random: bool = False  # run the experiment that adds random rows to training
