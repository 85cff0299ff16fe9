"""The kinds of metric. Each metric holds its name, its plain sentence and its formula, for the glossary to show.

In the formulas a query has n targets, h of them in the top k, and its j-th hit stands at rank rⱼ. u(i) of all U
training users liked item i, and the catalogue has N items.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.measured import Measured

if TYPE_CHECKING:  # a study is checked against the registry, which must not wait for the compiler to load
    from recsys_pipeline.metrics.beyond import TopLists
    from recsys_pipeline.metrics.targets import Targets


@dataclass(frozen=True)
class Metric:
    name: str
    sentence: str
    formula: str
    _: KW_ONLY
    lower_is_better: bool = False
    # Alignment tries these unless asked for more. Each further one makes a lucky match with online results likelier.
    aligned_by_default: bool = False


@dataclass(frozen=True)
class HitMetric(Metric):
    """A mean over known queries, in every view. It can be an objective."""

    _: KW_ONLY
    needs: str = "data that this test lacks"  # and how to give it, for the message where the metric does not apply

    def applies(self, targets: "Targets") -> bool:
        return True


@dataclass(frozen=True)
class CompiledMetric(HitMetric):
    """One that `kernels.add_credit` computes."""

    column: int


@dataclass(frozen=True)
class CreditMetric(HitMetric):
    """Each hit in the top k earns `per_hit(n, k)`, times the `discount` of its rank, times its target's `worth`.

    Each of the three is 1 unless it is given. Debiased views stay exact.
    """

    per_hit: Callable[[Ints, int], Floats] | None = None
    discount: Callable[[Ints], Floats | float] = lambda rank: 1.0  # ranks start at 1
    worth: Callable[["Targets"], Floats | float | None] = lambda targets: 1.0  # None where the data lacks it

    def applies(self, targets: "Targets") -> bool:
        return self.worth(targets) is not None


@dataclass(frozen=True)
class ListMetric(Metric):
    """It describes the top k on the full test. `measure` gives None where it cannot be computed."""

    measure: Callable[["TopLists", int], Measured | None]
