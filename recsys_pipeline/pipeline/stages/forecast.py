"""The forecast of each variant's online result."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import safetensors.numpy
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Ints
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.experiments import experiment_results
from recsys_pipeline.pipeline.results.forecast import ForecastFacts, forecast
from recsys_pipeline.pipeline.results.impressions import impression_metrics
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, lifts, load_estimates
from recsys_pipeline.pipeline.results.metrics import load_tops, offline_values
from recsys_pipeline.pipeline.results.readout import load_readout
from recsys_pipeline.pipeline.results.scorer import Scorer
from recsys_pipeline.pipeline.results.scorers import ListScorer
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap, by_user
from recsys_pipeline.verdict.forecast import BIAS, Forecast, Forecaster, OfflineEstimate
from recsys_pipeline.verdict.leaderboard import SeedGroups
from recsys_pipeline.verdict.likeness import offline_likeness, overlaps
from recsys_pipeline.verdict.tradeoffs import by_configuration

MOST_VARIANTS = 1000  # beyond these, those lowest by the objective get no forecast, unless they were tested
FEWEST_POSITIVES = 500  # a reward model that has seen fewer is no evidence
FEW_DRAWS = 500  # enough for a covariance


@stage(forecast, "verdict", inputs=[lifts, experiment_results])
def build_forecast(context: Context, key: str) -> Output[ForecastFacts]:
    """Each variant's online result, forecast from the offline views, impressions, further tests and A/B results."""
    if not context.read(leaderboard).facts.ranks_lists:
        return Output(facts=ForecastFacts())
    online = read.readout.valid if (read := load_readout(context)) else []
    arms = list({arm for experiment in online for arm in experiment.users})
    with threadpool_limits(1, "blas"):  # its matrices are small, so more threads would only wait for each other
        forecaster, tops, sources = build_forecaster(context, arms)
    found = forecaster.forecast(online)
    sources += ["the online results"] if found.tested.any() else []
    facts = ForecastFacts(variants=found.names, without_case=_without_case(context, forecaster, found), sources=sources)
    output = Output({"forecast": found.table()}, facts)
    if found.tested.any():
        output.tables["forecast_checks"] = forecaster.checks(online, context.read(lifts).facts.baseline)
    arrays = {"value": found.value, "draws": found.draws, "tested": found.tested, "overlaps": overlaps(tops)}
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    output.blobs["arrays"] = context.write_bytes("forecast", content, ".safetensors")
    return output


def _without_case(context: Context, forecaster: Forecaster, found: Forecast) -> list[str]:
    """An arm is shown to real customers, so some evidence must speak for it."""
    decision, objective = context.read(lifts).facts, context.read(leaderboard).facts.objective
    random = [variant.id for variant in load_variants(context, "recommender") if variant.family == "random"]
    hopeless = []
    if baseline := decision.baseline:
        offline, plain = offline_values(context, objective.test), objective.on_full_test
        views = by_configuration(offline[(offline.metric == plain.metric) & (offline.k == plain.k)])
        views = views[views.index.get_level_values("iqr_coef").fillna(0) >= 0]  # the harshest keep too few targets
        leads = {*views.columns[views.gt(views[baseline], axis=0).any()], *forecaster.leads_over(baseline)}
        leads |= set(np.array(found.names)[found.tested & (found.value > found.value[found.names.index(baseline)])])
        hopeless = [name for name in decision.behind if name not in leads]
    return [name for name in dict.fromkeys([*random, *hopeless]) if name != decision.baseline]


def build_forecaster(context: Context, tested: Sequence[str] = ()) -> tuple[Forecaster, Ints, list[str]]:
    """From all the offline evidence. With a sample of each variant's lists, and that evidence in words."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    scorer, test = ListScorer(context), facts.objective.test or "logged"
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
        plain = Objective(metric=facts.objective.unhedged.metric, k=facts.objective.k, test=other)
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
