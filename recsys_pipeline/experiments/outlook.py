"""Whether a running experiment is worth its visitors: stop, or wait, and for how long."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.experiments.readout import Row
from recsys_pipeline.experiments.sizing import growth_needed

FIRST_DAYS = 14  # in which no test is given up as too slow, since early figures swing widely
MOST_DAYS = 56  # that are worth waiting


class Outlook(NamedTuple):
    state: Literal["planned", "no users", "won", "hopeless", "ended", "too slow", "wait"]
    days: int | None = None  # that it is likely to take, where that can be told
    lift: float | None = None  # that those days would show

    @property
    def goes_on(self) -> bool:
        return self.state in ("wait", "no users")


def outlook_of(experiment: Experiment, rows: Sequence[Row], min_lift: float) -> Outlook:
    """`rows` are its own, best first. It has won where an arm is clearly ahead on the chosen outcome."""
    assert experiment.progress
    days, main = experiment.progress.days, [row for row in rows if row.outcome == experiment.outcome]
    if not days:
        return Outlook("planned")
    if any(row.finding == "ahead" for row in main):
        return Outlook("won")
    if experiment.is_over:
        return Outlook("ended")
    if not main:
        return Outlook("no users")
    if not (hopeful := [row.comparison for row in main if not row.comparison.evidence.high < min_lift]):
        return Outlook("hopeless")
    best = hopeful[0]
    if not math.isfinite(best.evidence.error):
        return Outlook("wait")
    # The lift seen so far, but no less than one worth having. Its noise falls with the root of the days.
    lift = max(min_lift, 0.0 if math.isnan(best.lift) else best.lift)
    more = max(1, math.ceil(days * (growth_needed(best.evidence.error, lift, len(main) + 1, power=0.5) - 1)))
    return Outlook("too slow" if more > MOST_DAYS and days >= FIRST_DAYS else "wait", more, lift)
