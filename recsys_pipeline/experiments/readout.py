"""The one readout: what experiments show of each arm, and whether it may ship."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

import pandas as pd

from recsys_pipeline.experiments.arms import CONVERSION, CREDIT, Experiment, Summary
from recsys_pipeline.experiments.comparison import Comparison, compare, compare_credits
from recsys_pipeline.experiments.validity import SplitFault, split_faults
from recsys_pipeline.significance import ALPHA, holm

POOLED = "(all experiments)"
# A wrongly withheld ship costs some days, and a shipped loss costs money. So on the other outcomes an arm has lost as
# soon as a single one-sided look at 5% would say so, or where it is this far down, however noisy that figure is.
LOSING_Z, LOSING_LIFT = -1.645, -0.1
COLUMNS = {
    **dict.fromkeys(["experiment", "variant", "control"], "string"),
    **dict.fromkeys(["value", "control_value", "lift", "low", "high", "p_value"], "float64"),
    "finding": "string",
    "outcome": "string",
    "users": "Int64",
    "control_users": "Int64",
    "raw_lift": "float64",
    "valid": "bool",
}

Finding: TypeAlias = Literal["ahead", "behind", "none"]


class Row(NamedTuple):
    """One arm against a control on one outcome."""

    experiment: str
    variant: str
    control: str
    outcome: str
    comparison: Comparison
    p_value: float = math.nan  # with Holm's correction for the other arms
    valid: bool = True

    @property
    def finding(self) -> Finding:
        if not (self.valid and self.p_value <= ALPHA):
            return "none"
        return "ahead" if self.comparison.evidence.z > 0 else "behind"

    @property
    def is_loss(self) -> bool:
        """For an outcome that the arm need not win on. Without a variance, any fall counts."""
        found = self.comparison
        if math.isnan(found.evidence.z):
            return found.value < found.control_value
        return found.evidence.z < LOSING_Z or found.lift < LOSING_LIFT


class Standing(NamedTuple):
    """One arm against the baseline, over all the valid experiments that have both."""

    main: Row  # on the chosen outcome
    others: list[Row]
    experiments: int
    is_changed: bool  # whether all those tested the variant as it no longer is

    @property
    def losses(self) -> list[Row]:
        return [row for row in self.others if row.is_loss]

    @property
    def has_won(self) -> bool:
        return self.main.finding == "ahead"

    @property
    def ships(self) -> bool:
        return self.has_won and not self.losses and not self.is_changed


@dataclass(frozen=True)
class Readout:
    experiments: Sequence[Experiment]  # the latest last
    baseline: str | None
    faults: Mapping[str, SplitFault]  # of the experiments that decide nothing
    standings: list[Standing]  # best first

    @property
    def valid(self) -> list[Experiment]:
        return [experiment for experiment in self.experiments if experiment.name not in self.faults]

    @property
    def has_lifts(self) -> bool:
        """Whether any valid experiment has measured an outcome, and not only a preference."""
        return any(len(experiment.users) > 1 and not experiment.is_interleaved for experiment in self.valid)

    @property
    def conversion_rate(self) -> float | None:
        """The baseline's in the valid experiments, or else that of all arms."""
        periods = [period for experiment in self.valid for period in experiment.periods]
        found = [(name, arm[CONVERSION]) for period in periods for name, arm in period.items() if CONVERSION in arm]
        arms = [arm for name, arm in found if name == self.baseline] or [arm for _, arm in found]
        rate = Summary.weighted(arms).mean if arms else 0
        return rate if 0 < rate < 1 else None

    def rows(self, experiment: Experiment) -> list[Row]:
        """Each arm against the control, best first, and the chosen outcome first.

        Without a control the best arm meets each other, and the correction allows for every possible pair.
        """
        means = arm_summaries(experiment)
        ranked = sorted(means, key=lambda name: (-means[name].mean, name))
        control = experiment.control or (self.baseline if self.baseline in means else None)
        pairs = [(name, str(control)) for name in ranked if name != control] if control in means else []
        pairs = pairs or [(ranked[0], name) for name in ranked[1:]]
        rows = [row for pair in pairs for row in _pair_rows(experiment.name, [experiment], *pair)]
        rows = _corrected(rows, 1 if control else len(ranked) / 2)
        rows.sort(key=lambda row: row.outcome != experiment.outcome)
        return [row._replace(valid=experiment.name not in self.faults) for row in rows]

    def table(self) -> pd.DataFrame:
        """The table `experiments`: each experiment's rows, and then those of arms that are pooled over several."""
        rows = [row for experiment in self.experiments for row in self.rows(experiment)]
        pooled = [standing for standing in self.standings if standing.experiments > 1]
        return rows_table([*rows, *(row for standing in pooled for row in (standing.main, *standing.others))])


def read_out(experiments: Sequence[Experiment], baseline: str | None) -> Readout:
    """The split is checked first, and an experiment that fails has no part in any standing."""
    faults = split_faults(experiments)
    valid = [experiment for experiment in experiments if experiment.name not in faults]
    return Readout(experiments, baseline, faults, standings_of(valid, baseline) if baseline else [])


def standings_of(experiments: Sequence[Experiment], baseline: str) -> list[Standing]:
    """Interleaving shows a preference and no lift, so it has no part in them."""
    met: dict[str, list[Experiment]] = {}
    for experiment in (experiment for experiment in experiments if not experiment.is_interleaved):
        for name in users if baseline in (users := experiment.users) else ():
            if name != baseline:
                met.setdefault(name, []).append(experiment)
    counted = {name: [one for one in found if name not in one.changed] or found for name, found in met.items()}
    rows = {
        name: list(_pair_rows(POOLED if found[1:] else found[0].name, found, name, baseline))
        for name, found in counted.items()
    }
    # Arms may differ in their chosen outcome, and each is one more chance to ship by luck.
    mains = [row for name in rows for row in rows[name] if row.outcome == counted[name][-1].outcome]
    others = _corrected([row for name in rows for row in rows[name] if row.outcome != counted[name][-1].outcome])
    standings = [
        Standing(
            main,
            [row for row in others if row.variant == main.variant],
            len(counted[main.variant]),
            main.variant in counted[main.variant][-1].changed,
        )
        for main in _with_holm(mains)
    ]
    return sorted(standings, key=lambda standing: (-_gain(standing.main.comparison), standing.main.variant))


def arm_summaries(experiment: Experiment) -> dict[str, Summary]:
    """Each arm on the chosen outcome. Periods weigh alike in all arms, so a good day favours none."""
    parts: dict[str, list[tuple[Summary, float]]] = {}
    for period in experiment.periods:
        arms = {name: arm[experiment.outcome] for name, arm in period.items() if experiment.outcome in arm}
        if len(arms) > 1:
            if len(experiment.periods) == 1:
                return arms
            weight = 1 / sum(1 / arm.users for arm in arms.values())
            for name, summary in arms.items():
                parts.setdefault(name, []).append((summary, weight))
    return {name: Summary.weighted(*zip(*found, strict=True)) for name, found in parts.items()}


def within_noise(experiments: Iterable[Experiment]) -> list[list[str]]:
    """The pairs of arms between which no difference is detected, over all the experiments in which they met."""
    met: dict[tuple[str, str], list[Experiment]] = {}
    for experiment in experiments:
        for pair in combinations(sorted(experiment.users), 2):
            met.setdefault(pair, []).append(experiment)
    rows = (
        row for pair, found in met.items() for row in _pair_rows("", found, *pair) if row.outcome == found[-1].outcome
    )
    return [[row.variant, row.control] for row in rows if row.comparison.evidence.p_value > ALPHA]


def rows_table(rows: Iterable[Row]) -> pd.DataFrame:
    records = [
        (
            *(row.experiment, row.variant, row.control, found.value, found.control_value, found.lift),
            *(found.evidence.low, found.evidence.high, row.p_value, row.finding, row.outcome),
            *(round(found.users, 0), round(found.control_users, 0), found.raw_lift, row.valid),
        )
        for row in rows
        for found in [row.comparison]
    ]
    return pd.DataFrame(records, columns=list(COLUMNS)).astype(COLUMNS)


def _pair_rows(label: str, experiments: Sequence[Experiment], variant: str, control: str) -> Iterator[Row]:
    pairs: dict[str, list[tuple[Summary, Summary]]] = {}
    for period in (period for experiment in experiments for period in experiment.periods):
        for outcome, summary in period.get(variant, {}).items():
            if outcome in period.get(control, {}):
                pairs.setdefault(outcome, []).append((summary, period[control][outcome]))
    final = all(experiment.final for experiment in experiments)
    for outcome, found in pairs.items():
        comparison = compare_credits(*found[0], final) if outcome == CREDIT else compare(found, final)
        yield Row(label, variant, control, outcome, comparison)


def _corrected(rows: Sequence[Row], pairs_for_each: float = 1) -> list[Row]:
    """Within each outcome."""
    outcomes = dict.fromkeys(row.outcome for row in rows)
    return [
        row for name in outcomes for row in _with_holm([row for row in rows if row.outcome == name], pairs_for_each)
    ]


def _with_holm(rows: Sequence[Row], pairs_for_each: float = 1) -> list[Row]:
    p_values = [row.comparison.evidence.p_value * pairs_for_each for row in rows]
    return [row._replace(p_value=p_value) for row, p_value in zip(rows, holm(p_values).tolist(), strict=True)]


def _gain(found: Comparison) -> float:
    """For ordering, also where the control has 0."""
    return found.value if math.isnan(found.lift) else found.lift
