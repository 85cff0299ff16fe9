"""The regret of each way of choosing a variant: in simulated worlds with a known truth, and on Coat.

python benchmarks/selection.py shops|tastes [--worlds N] [--first SEED] [--cache FOLDER]
python benchmarks/selection.py coat

The default objective and the forecast were tuned on the seeds 0 to 39 and 1,000 to 1,039.
With --objectives it compares only the fixed objectives, which takes a fraction of the time.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, print_table
from worlds import STORE, fitted_world, scored_world

from recsys_pipeline.arrays import Mask
from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.experiments.columns import Columns
from recsys_pipeline.experiments.results_table import read_results
from recsys_pipeline.metrics.engine import PerQuery, hit_metrics
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.metrics.views import View, full_view
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.impressions import impression_metrics
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.metrics import load_tops, offline_values
from recsys_pipeline.pipeline.results.scorers import ListScorer
from recsys_pipeline.pipeline.stages.forecast import build_forecaster
from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K, DEFAULT_OBJECTIVE, Objective
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.choosing import METHODS, Arms, choose
from recsys_pipeline.verdict.forecast import BIAS, Forecaster, OfflineEstimate
from recsys_pipeline.verdict.likeness import offline_likeness
from recsys_pipeline.verdict.plan import plan
from recsys_pipeline.verdict.tradeoffs import convergence, full_values, usual_metrics

ARMS, VISITORS, REPEATS, SPLITS = 4, 50_000, 10, 20
LOW_TRAFFIC, LOW_RATE = 5000, 0.02  # visitors in an arm, and the conversion of the variant that ndcg@10 picks
FIXED = {"ndcg@10": Objective(), "ndcg@10 at 1.5": Objective().debiased, "the default objective": DEFAULT_OBJECTIVE}

RunTest = Callable[[Sequence[str]], pd.DataFrame]  # from the arms to their results
Scores = Iterator[tuple[str, float]]  # each rule with a regret, or a coverage


def winner(offline: pd.DataFrame, metric: str, k: int, iqr_coef: float | None) -> str:
    same = offline.iqr_coef.isna() if pd.isna(iqr_coef) else offline.iqr_coef == iqr_coef
    rows = offline[same & (offline.metric == metric) & (offline.k == k)]
    return rows.variant[rows.value.idxmax()]


def by_fixed_objectives(values: Mapping[str, PerQuery], regret: pd.Series, counted: Mask | bool = True) -> Scores:
    """`regret` is in the order of the values' rows. A difference is paired, so it has a standard error of its own."""
    lost = {name: regret.iloc[(found.numerators * counted).sum(axis=1).argmax()] for name, found in values.items()}
    yield from lost.items()
    yield "the default objective less ndcg@10", lost["the default objective"] - lost["ndcg@10"]


def by_objectives(offline: pd.DataFrame, run_test: RunTest, regret: pd.Series, rng: np.random.Generator) -> Scores:
    """Rules that pick one objective by a test, or keep the best arm."""
    top = run_test(full_values(offline, "ndcg", 10).nlargest(2 * ARMS).index)
    yield f"testing the top {2 * ARMS} by ndcg@10", regret[top.variant[top.value.idxmax()]]
    usual = convergence(offline, 0.5).query("converged").variant
    online = run_test(rng.permutation(usual)[: 2 * ARMS]).assign(experiment="all")
    arms = Arms.of(offline[offline.variant.isin(usual)], online)
    for method in METHODS:
        found = choose(arms, method)
        best = found.loc[found.merit.idxmax()]
        yield (
            f"aligned on {2 * ARMS} random arms, `{method}`",
            regret[winner(offline, best.metric, best.k, best.iqr_coef)],
        )


def by_forecast(
    label: str, forecaster: Forecaster, run_test: RunTest, regret: pd.Series, truth: pd.Series | None
) -> Scores:
    forecast, online = forecaster.forecast(), list[Experiment]()
    yield f"{label}, no test", regret[forecast.table().variant[0]]
    for tests in ("one planned test", "two planned tests"):
        results = run_test([arm.variant for arm in plan(forecast, ARMS)])
        online += [replace(one, name=tests) for one in read_results(Columns(results, {})).experiments]
        forecast = forecaster.forecast(online)
        rows = forecast.table().set_index("variant")
        yield f"{label}, {tests}", regret[rows.index[0]]
        if truth is not None:
            untested = rows[~rows.tested]
            yield f"coverage: {label}, {tests}", truth[untested.index].between(untested.low, untested.high).mean()


def fixed_objective_scores(folder: Path) -> pd.Series:
    """It needs only the world's lists."""
    truth = pd.read_csv(folder / "truth.csv", index_col="variant").truth
    context = Context(Project(folder / "study.toml"))
    fold = load_fold(context, context.windows()[-1].fold)
    test, lists = FoldTest(fold, "logged", context.study.evaluation), load_lists(context, fold)
    hits = [test.targets.hits(lists.read(variant, "logged")) for variant in truth.index]
    values = {name: test.per_query(hits, objective) for name, objective in FIXED.items()}
    return _means(list(by_fixed_objectives(values, 1 - truth / truth.max())))


def world_scores(folder: Path, seed: int) -> pd.Series:
    """Regret is the share of the best variant's true conversion that a rule loses."""
    truth, rng = pd.read_csv(folder / "truth.csv", index_col="variant").truth, np.random.default_rng(seed)
    regret = 1 - truth / truth.max()
    plain, shown = (Context(Project(folder / name, folder / STORE)) for name in ("study.toml", "shown.toml"))
    forecasters = {"forecast": build_forecaster(plain)[0], "forecast with impressions": build_forecaster(shown)[0]}
    offline = usual_metrics(offline_values(plain, "logged"))

    def run_test(arms: Sequence[str]) -> pd.DataFrame:
        return ab_test(truth[list(arms)].to_dict(), VISITORS, rng).eval("value = conversions / users")

    rare = truth * LOW_RATE / truth[full_values(offline, "ndcg", 10).idxmax()]

    def run_small_test(arms: Sequence[str]) -> pd.DataFrame:
        return ab_test(rare[list(arms)].to_dict(), LOW_TRAFFIC, rng)

    scores = list(fixed_objective_scores(folder).items())
    for _ in range(REPEATS):
        scores += by_objectives(offline, run_test, regret, rng)
        for label, forecaster in forecasters.items():
            scores += by_forecast(label, forecaster, run_test, regret, truth)
            scores += by_forecast(f"low traffic, {label}", forecaster, run_small_test, regret, rare)
    estimates = shown.read(impression_metrics, shown.windows()[-1].fold).table("metrics").to_pandas()
    for view in IMPRESSION_VIEWS:
        rows = estimates[(estimates.view == view) & (estimates.k == 10)]
        scores.append((f"`{view}`, no test", regret[rows.variant[rows.value.idxmax()]]))
    return _means(scores)


def coat_scores(only_objectives: bool) -> Iterator[pd.Series]:
    """Half of the users' random test stands in for A/B tests. The other half's is the truth, and has the log."""
    with tempfile.TemporaryDirectory() as store, Project(DATA.parent / "studies" / "coat.toml", store) as project:
        Planner(project, GRAPH, skip=["leaderboard", "test_comparison"]).update()
        scorer = ListScorer(Context(project))
        (logged, hits), (random, random_hits) = scorer.test("all", "logged"), scorer.test("all", "random")
        names, tops = list(hits), load_tops(scorer.context, "all", "logged", list(hits))
        by_user = random.per_query(list(random_hits.values()), Objective())
        fixed = {name: logged.per_query(list(hits.values()), objective) for name, objective in FIXED.items()}
        by_objective = fixed["the default objective"]
        views = [full_view(logged.targets), *map(logged.debiaser.exact, DEFAULT_IQR_COEFS)]
        likeness = offline_likeness(offline_values(scorer.context, "logged"), names, tops, 0.5)
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        first = rng.permutation(len(by_user.weights)) % 2 == 0
        results, truth = (
            pd.Series(by_user.numerators[:, half].sum(axis=1) / by_user.weights[half].sum(), names)
            for half in (first, ~first)
        )
        regret = 1 - truth / truth.max()
        scores = list(by_fixed_objectives(fixed, regret, ~first))
        if only_objectives:
            yield _means(scores)
            continue
        halved = [View(view.name, view.keep * ~first[logged.targets.query], view.iqr_coef) for view in views]
        offline = usual_metrics(hit_metrics(logged.targets, hits, halved, DEFAULT_K, fold="", test="").to_pandas())
        values = bootstrap(by_objective.numerators * ~first, by_objective.weights * ~first)
        forecaster = Forecaster(names, [OfflineEstimate(values, BIAS["logged"])], likeness)

        def run_test(arms: Sequence[str], results: pd.Series = results) -> pd.DataFrame:
            return pd.DataFrame({"variant": list(arms), "value": results[list(arms)].to_numpy()})

        yield _means(
            [
                *scores,
                *by_objectives(offline, run_test, regret, rng),
                *by_forecast("forecast", forecaster, run_test, regret, None),
            ]
        )


def _means(scores: Sequence[tuple[str, float]]) -> pd.Series:
    rules, values = zip(*scores, strict=True)
    return pd.Series(values).groupby(list(rules), sort=False).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("kind", choices=["shops", "tastes", "coat"])
    parser.add_argument("--worlds", type=int, default=40)
    parser.add_argument("--cache", type=Path, help="keep each world's fitted lists here for another run")
    parser.add_argument("--first", type=int, default=2000, help="the first world's seed")
    parser.add_argument("--objectives", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seeds = np.arange(given.worlds) + given.first
        cache = given.cache or Path(scratch)
        worlds = (
            fixed_objective_scores(fitted_world(cache, given.kind, seed))
            if given.objectives
            else world_scores(scored_world(cache, given.kind, seed), seed)
            for seed in seeds.tolist()
        )
        table = pd.DataFrame(coat_scores(given.objectives) if given.kind == "coat" else worlds)
    cells = [[rule, f"{100 * column.mean():.1f} ({100 * column.sem():.1f})"] for rule, column in table.items()]
    print_table(["chosen by", f"mean over {len(table)}, % (standard error)"], cells)
