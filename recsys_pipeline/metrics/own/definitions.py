"""Users' metrics as the engine, the verdict and the report take them: beside the built-in ones, and of their kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import CreditMetric, HitMetric, ListMetric, Metric
from recsys_pipeline.metrics.own.gains import Gains, failure_sentence
from recsys_pipeline.metrics.own.loading import Description
from recsys_pipeline.metrics.registry import METRICS

if TYPE_CHECKING:
    from recsys_pipeline.metrics.beyond import TopLists

FORMULAS = {
    "hits": "Your own: Σ over rⱼ ≤ k of the target's gain, times the discount of its rank",
    "listed": "Your own: the mean gain of the items in the top k, weighted by the discounts of their ranks",
}


@dataclass(frozen=True)
class OwnMetrics:
    """Those of a study or of one call of `evaluate`. With `gains`, they can be measured on that test."""

    described: Sequence[Description] = ()
    gains: Mapping[str, Gains] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)  # each with its reason

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.described]

    @property
    def with_built_in(self) -> dict[str, Metric]:
        """Every metric with its kind, direction and words, whether or not it can be measured."""
        return METRICS | {one.name: _definition(one, self.gains.get(one.name)) for one in self.described}

    @property
    def measurable(self) -> dict[str, Metric]:
        return {name: metric for name, metric in self.with_built_in.items() if name in METRICS or name in self.gains}

    def require(self, name: str) -> Metric:
        """For a figure that cannot do without this metric."""
        if name in self.failures:
            cure = "Nothing can be ranked or guarded by it until it is mended."
            raise UserError(f"{failure_sentence(name, self.failures[name])} {cure}")
        return self.measurable[name]

    def hit_metric(self, name: str) -> HitMetric:
        metric = self.require(name)
        assert isinstance(metric, HitMetric)
        return metric

    def list_metric(self, name: str) -> ListMetric:
        metric = self.require(name)
        assert isinstance(metric, ListMetric)
        return metric


def refuse_as_objective(metric: Description) -> None:
    """Raises if variants cannot be ranked by it."""
    if metric.counts != "hits":
        raise UserError(
            f"{metric.name} counts listed items whether or not anyone wanted them, so it cannot rank variants. "
            'Make it a guardrail, or give its class counts = "hits".'
        )
    if metric.lower_is_better:
        raise UserError(
            f"lower is better for {metric.name}, so lists without a hit would win by it. Make it a guardrail, or "
            "rank by a gain from which that cost is taken."
        )


def _definition(one: Description, gains: Gains | None) -> Metric:
    texts = one.name, one.sentence, FORMULAS[one.counts]
    if one.counts == "listed":
        return ListMetric(*texts, partial(_mean_gain, gains), lower_is_better=one.lower_is_better)
    if gains is None:
        return HitMetric(*texts, lower_is_better=one.lower_is_better)
    return CreditMetric(
        *texts,
        discount=lambda rank: gains.discount[rank - 1],
        worth=lambda targets: gains.gain,
        lower_is_better=one.lower_is_better,
    )


def _mean_gain(gains: Gains | None, top: "TopLists", k: int) -> Measured | None:
    """Over the lists that are not empty."""
    if gains is None:
        return None
    lists = top.lists[:, :k]
    weights = (lists >= 0) * gains.discount[: lists.shape[1]]
    totals = weights.sum(axis=1)
    if not (answered := totals > 0).any():
        return None
    earned = (weights * np.append(gains.gain, 0)[np.minimum(lists, len(gains.gain))]).sum(axis=1)
    return Measured(float(np.mean(earned[answered] / totals[answered])), int(answered.sum()))
