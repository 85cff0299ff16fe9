"""The forecast of each variant's online result."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.online import online_results
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.impressions import impression_metrics
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.lifts import lifts, load_estimates
from recsys_pipeline.pipeline.stages.metrics import load_tops, offline_values
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap, by_user
from recsys_pipeline.verdict.forecast import BIAS, Forecast, Forecaster, OfflineEstimate
from recsys_pipeline.verdict.leaderboard import SeedGroups
from recsys_pipeline.verdict.likeness import offline_likeness, overlaps

MOST_VARIANTS = 1000  # beyond these, those lowest by the objective get no forecast, unless they were tested
FEWEST_POSITIVES = 500  # a reward model that has seen fewer is no evidence
FEW_DRAWS = 500  # enough for a covariance


class ForecastFacts(BaseModel):
    variants: list[str] = []  # in the order of the arrays. None for a study of rankers.
    sources: list[str] = []  # of the evidence, in words


@stage("study", "verdict")
def forecast(context: Context, key: str) -> Output[ForecastFacts]:
    """Each variant's online result, forecast from the offline views, impressions, further tests and A/B results."""
    if context.read(leaderboard).facts.kind != "recommender":
        return Output(facts=ForecastFacts())
    online = arms_by_group(context)
    forecaster, tops, sources = build_forecaster(context, [] if online is None else list(online.variant))
    found = forecaster.forecast(online)
    sources += ["the online results"] if found.tested.any() else []
    output = Output({"forecast": found.table()}, ForecastFacts(variants=found.names, sources=sources))
    if online is not None and found.tested.any():
        output.tables["forecast_checks"] = forecaster.checks(online)
    arrays = {"value": found.value, "draws": found.draws, "tested": found.tested, "overlaps": overlaps(tops)}
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    output.blobs["arrays"] = context.write_bytes("forecast", content, ".safetensors")
    return output


def load_forecast(context: Context) -> tuple[Forecast, Floats] | None:
    """With the overlaps of the variants' lists."""
    stored = context.read(forecast)
    if not stored.facts.variants:
        return None
    arrays = safetensors.numpy.load_file(context.path(stored.blobs["arrays"]))
    shared = arrays.pop("overlaps")
    return Forecast(stored.facts.variants, **arrays), shared


def arms_by_group(context: Context) -> pd.DataFrame | None:
    """The online results. Variants that differ in their seed alone go by one name, as in the leaderboard."""
    facts = context.read(leaderboard).facts
    online, _ = online_results(context, load_variants(context, facts.kind))
    if online is None:
        return None
    scorer = Scorer(context, facts.kind)
    variants = scorer.variants(scorer.folds("validation", facts.objective.test or "logged"))
    groups = SeedGroups.of(variants)
    names = {variants[row].id: name for name, rows in zip(groups.names, groups.seeds, strict=True) for row in rows}
    online = online.sort_values("order", kind="stable")
    return online.assign(variant=online.variant.map(lambda name: names.get(name, name)))


def build_forecaster(context: Context, tested: Sequence[str] = ()) -> tuple[Forecaster, Ints, list[str]]:
    """From all the offline evidence. With a sample of each variant's lists, and that evidence in words."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    scorer, test = Scorer(context, "recommender"), facts.objective.test or "logged"
    all_names, by_objective = load_estimates(context)
    is_kept = pd.Series(by_objective.value).rank(ascending=False, method="first") <= MOST_VARIANTS
    rows = np.flatnonzero(is_kept | np.isin(all_names, [*tested, context.read(lifts).facts.baseline or ""]))
    names = [all_names[row] for row in rows]
    evidence = dict(_from_impressions(scorer, names))
    if not (evidence and facts.objective.is_of_impressions):
        evidence["the objective"] = OfflineEstimate(
            by_objective[rows], BIAS["logged" if test == "logged" else "unbiased"]
        )
    for other in TESTS:
        plain = Objective(metric=facts.objective.metric, k=facts.objective.k, test=other)
        if other != test and (values := _estimates(scorer, plain, scorer.folds("validation", other), names)):
            evidence[f"the {other} test"] = OfflineEstimate(values, BIAS["logged" if other == "logged" else "unbiased"])
    tops = load_tops(context, scorer.folds("validation", test)[-1], test, names)
    likeness = offline_likeness(offline_values(context, test), names, tops, settings.converged_share)
    return Forecaster(names, list(evidence.values()), likeness, settings.seed), tops, list(evidence)


def _from_impressions(scorer: Scorer, names: Sequence[str]) -> Iterator[tuple[str, OfflineEstimate]]:
    """The reward model's estimate. With logged propensities, also the doubly robust one, which checks it."""
    context, k = scorer.context, scorer.context.study.evaluation.stated_objective.k
    stored = [context.read(impression_metrics, key) for key in context.folds_with(impression_metrics, "validation")]
    if not (stored := [result for result in stored if result.facts.positives >= FEWEST_POSITIVES]):
        return
    rows = stored[-1].table("impression_support").filter(pc.field("k") == k).to_pandas()
    unsupported = 1 - rows.set_index("variant").support.reindex(names).fillna(0).to_numpy()
    for view in ("direct", "dr") if stored[-1].facts.has_propensities else ("direct",):
        objective = Objective.model_validate({"view": view, "k": k})
        if values := _estimates(scorer, objective, [result.key for result in stored], names):
            bias = BIAS[view] + BIAS["logged"] * unsupported
            yield f"impressions ({view})", OfflineEstimate(values, bias)


def _estimates(scorer: Scorer, objective: Objective, folds: Sequence[str], names: Sequence[str]) -> Estimates | None:
    """None unless all these seed groups have results on those folds."""
    variants = scorer.variants(folds)
    groups = SeedGroups.of(variants)
    if not set(names) <= set(groups.names):
        return None
    per_user = by_user(scorer.values(fold, objective.test or "logged", variants, objective) for fold in folds)
    values = bootstrap(*per_user, seed=scorer.context.study.verdict.seed, draws=FEW_DRAWS)
    return values.combine(groups.averaging[pd.Index(groups.names).get_indexer(names)]) if values.users > 1 else None
