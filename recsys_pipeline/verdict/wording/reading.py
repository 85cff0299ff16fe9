"""How an experiment was read from the log, in sentences."""

import json
from collections.abc import Iterator

import numpy as np

from recsys_pipeline.experiments.cohort import Counts
from recsys_pipeline.experiments.outcomes import Cohort, Reading
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.verdict.wording.phrases import listing

MOSTLY_UNCOUNTED = 0.5


def how_it_was_read(planned: LiveExperiment, last: Reading, cohort: Cohort, counts: Counts) -> Iterator[str]:
    who = "who were exposed to it" if planned.exposures else "who were known before its start"
    waiting = int(np.count_nonzero(cohort.counts_from > last.day))
    text = f"Experiment {planned.name} counts the {len(cohort.arm) - waiting:,} users {who}."
    if waiting and planned.horizon_days:
        text += f" Another {waiting:,} count once their {planned.horizon_days} days have passed."
    if counts.in_two_arms:
        text += f" It leaves out {counts.in_two_arms:,} who were seen in two arms."
    if last.capped:
        text += f" Revenue is capped at {last.cap:,.2f} a user, which {last.capped:,} exceed."
    yield text


def doubts(planned: LiveExperiment, cohort: Cohort, counts: Counts) -> Iterator[str]:
    if counts.other_arms:
        example = f"arms = {{ {json.dumps(counts.other_arms[0])} = {json.dumps(next(iter(planned.arms)))} }}"
        named = listing([*map(repr, counts.other_arms)], 3)  # under a wrong column they are ids, which quotes hide
        yield (
            f"The exposures of experiment {planned.name} name {named}, which are none of its "
            f"arms, so those rows do not count. If they stand for arms, add {example} to `exposures`."
        )
    counted = np.count_nonzero(np.bincount(cohort.activity.user))
    if not planned.is_interleaved and counts.uncounted > MOSTLY_UNCOUNTED * (counts.uncounted + counted):
        cause = "were not exposed" if planned.exposures else "were not known before its start"
        cure = (
            ""
            if planned.exposures
            else " To count new visitors too, log who was shown it, and name that as `exposures`."
        )
        yield (
            f"Experiment {planned.name} leaves out {counts.uncounted:,} of the {counts.uncounted + counted:,} users "
            f"who converted while it ran, since they {cause}.{cure}"
        )


def overlap(first: str, second: str) -> str:
    return (
        f"Experiments {first} and {second} overlap in time. Each assigns users by itself, so each can be read, "
        "provided that they fill different places."
    )


def no_exposures(planned: LiveExperiment) -> str:
    where = planned.exposures.path[0] if planned.exposures else ""
    return f"Experiment {planned.name} has begun, but there are no exposures at {where} yet, so it cannot be read."


def no_draft(planned: LiveExperiment) -> str:
    return (
        f"Experiment {planned.name} is interleaved, but this store has no record of which arm added which item. Use "
        f"the store of `recsys export --experiment`, or give `exposures` with the columns `item` and `variant`."
    )


def in_two_arms(name: str, users: int) -> str:
    return f"In experiment {name}, {users:,} users were seen in two arms, and are left out. Assign by a steady id."
