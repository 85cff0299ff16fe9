"""What online results and the forecast make of the offline decision."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.experiments.outlook import outlook_of
from recsys_pipeline.experiments.readout import Readout, Row, Standing
from recsys_pipeline.verdict.decision import Decision, Lift, Reason
from recsys_pipeline.verdict.forecast import Forecast
from recsys_pipeline.verdict.plan import CLEARLY_BEHIND


def reconsider(
    decision: Decision, readout: Readout | None, forecast: Forecast | None, without_case: Collection[str] = ()
) -> Decision:
    """Online results outrank offline ones, and the forecast says whether any test is still worth running."""
    if not decision.baseline:
        return _by_own_experiment(decision, readout) or decision
    standings = {standing.main.variant: standing for standing in readout.standings} if readout else {}
    winners = [standing for name, standing in standings.items() if standing.has_won and name not in decision.blocked]
    if forecast and all(standing.main.variant in forecast.names for standing in winners):
        winners.sort(key=lambda standing: -forecast.value[forecast.names.index(standing.main.variant)])
    if shipping := next((standing for standing in winners if standing.ships), None):
        return _about(shipping, "won online", decision)
    begun = [experiment for experiment in readout.experiments if experiment.periods] if readout else []
    if readout and begun and (fault := readout.faults.get(begun[-1].name)) and not _is_planned(readout.experiments[-1]):
        return decision.model_copy(update={"reason": "invalid" if fault.planned else "needs split", "quoted": None})
    if winners and not (readout and _is_replaced(winners[0], readout)):
        return _about(winners[0], _obstacle(winners[0]), decision)
    if by_experiment := _by_own_experiment(decision, readout):
        return by_experiment
    if not forecast or decision.reason == "alone":
        return decision
    return _by_forecast(decision, decision.baseline, forecast, standings, without_case)


def _is_planned(experiment: Experiment) -> bool:
    return experiment.progress is not None and not experiment.progress.days


def _is_replaced(winner: Standing, readout: Readout) -> bool:
    """Whether the test that a changed winner needs is in the study already."""
    last = readout.experiments[-1]
    return winner.is_changed and _is_planned(last) and winner.main.variant in (last.split or ())


def _by_own_experiment(decision: Decision, readout: Readout | None) -> Decision | None:
    """An experiment that is under way needs no other, and an interleaved one that has a winner needs a split test."""
    live = [experiment for experiment in readout.valid if experiment.progress] if readout else []
    for experiment in reversed(live):
        assert readout
        rows = readout.rows(experiment)
        outlook, about = outlook_of(experiment, rows, decision.min_lift), {"experiment": experiment.name}
        if outlook.state == "planned" or outlook.goes_on:
            return decision.model_copy(
                update=about | {"reason": "running" if outlook.goes_on else "planned", "quoted": None}
            )
        ahead = [row for row in rows if row.finding == "ahead" and row.variant not in decision.blocked]
        if experiment is live[-1] and experiment.is_interleaved and ahead and ahead[0].control == decision.baseline:
            winner = {"leader": ahead[0].variant, "challenger": ahead[0].variant, "quoted": _lift(ahead[0])}
            return decision.model_copy(update=about | winner | {"reason": "preferred"})
    return None


def _obstacle(winner: Standing) -> Reason:
    if not winner.losses:
        return "changed"
    is_shown = any(not math.isnan(row.comparison.evidence.z) for row in winner.losses)
    return "lost on another" if is_shown else "needs deviation"


def _about(standing: Standing, reason: Reason, decision: Decision) -> Decision:
    name = standing.main.variant
    return decision.model_copy(
        update={"reason": reason, "leader": name, "challenger": name, "quoted": _lift(standing.main)}
    )


def _lift(row: Row) -> Lift:
    found = row.comparison
    return Lift.of({"lift": found.lift, **found.evidence._asdict()}, "online", row.outcome)


def _by_forecast(
    decision: Decision, baseline: str, forecast: Forecast, standings: Mapping[str, Standing], barred: Collection[str]
) -> Decision:
    is_allowed = ~np.isin(forecast.names, [*decision.blocked, *barred, baseline])
    if not forecast.tested.any():
        has_support = (forecast.chance_to_beat(baseline)[is_allowed] >= CLEARLY_BEHIND).any()
        is_disputed = decision.reason == "ahead" and not has_support
        return decision.model_copy(update={"reason": "evidence disagrees"}) if is_disputed else decision
    has_hope = (forecast.chance_to_beat(baseline, decision.min_lift)[is_allowed] >= CLEARLY_BEHIND).any()
    if not is_allowed.any() or (has_hope and decision.reason != "ahead"):
        return decision
    favourite = forecast.names[int(np.where(is_allowed, forecast.value, -np.inf).argmax())]
    # What was measured goes before what is foreseen, so that the verdict agrees with the table `experiments`.
    if favourite in standings and not standings[favourite].is_changed:
        quoted = _lift(standings[favourite].main)
    else:
        quoted = Lift.of(pd.Series(forecast.lift(favourite, baseline), ["lift", "low", "high"]), "forecast")
    outcome = (
        {"reason": "test again", "leader": favourite} if has_hope else {"reason": "lost online", "leader": baseline}
    )
    return decision.model_copy(update={"challenger": favourite, "quoted": quoted} | outcome)
