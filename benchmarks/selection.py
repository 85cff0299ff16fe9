"""The regret of each way of choosing a variant: in simulated worlds with a known truth, and on Coat.

python benchmarks/selection.py shops|tastes [--worlds N] [--cache FOLDER] [--develop]   # other seeds than reported
python benchmarks/selection.py coat
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, print_table
from worlds import DEVELOPMENT, REPORTED, STORE, scored_world

from recsys_pipeline.metrics.engine import hit_metrics
from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.metrics.views import View, full_view
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stages.forecast import build_forecaster
from recsys_pipeline.pipeline.stages.impressions import impression_metrics
from recsys_pipeline.pipeline.stages.metrics import load_tops, offline_values
from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K, DEFAULT_OBJECTIVE, Objective
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.choosing import METHODS, Arms, choose
from recsys_pipeline.verdict.forecast import BIAS, Forecaster, OfflineEstimate
from recsys_pipeline.verdict.likeness import offline_likeness
from recsys_pipeline.verdict.plan import plan
from recsys_pipeline.verdict.tradeoffs import convergence, full_values, usual_metrics

ARMS, VISITORS, REPEATS, SPLITS = 4, 50_000, 10, 20
FIXED = {"ndcg@10": ("ndcg", 10, None), "the default objective": ("ndcg", 10, 1.5)}

RunTest = Callable[[Sequence[str]], pd.DataFrame]  # from the arms to their results
Scores = Iterator[tuple[str, float]]  # each rule with a regret, or a coverage


def winner(offline: pd.DataFrame, metric: str, k: int, iqr_coef: float | None) -> str:
    same = offline.iqr_coef.isna() if pd.isna(iqr_coef) else offline.iqr_coef == iqr_coef
    rows = offline[same & (offline.metric == metric) & (offline.k == k)]
    return rows.variant[rows.value.idxmax()]


def by_objectives(offline: pd.DataFrame, run_test: RunTest, regret: pd.Series, rng: np.random.Generator) -> Scores:
    """Rules that pick one objective, or keep the best arm."""
    for name, objective in FIXED.items():
        yield name, regret[winner(offline, *objective)]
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
    forecast, online = forecaster.forecast(), pd.DataFrame()
    yield f"{label}, no test", regret[forecast.table().variant[0]]
    for tests in ("one planned test", "two planned tests"):
        results = run_test([arm.variant for arm in plan(forecast, ARMS)]).assign(experiment=tests)
        online = pd.concat([online, results], ignore_index=True)
        forecast = forecaster.forecast(online)
        rows = forecast.table().set_index("variant")
        yield f"{label}, {tests}", regret[rows.index[0]]
        if truth is not None:
            untested = rows[~rows.tested]
            yield f"coverage: {label}, {tests}", truth[untested.index].between(untested.low, untested.high).mean()


def world_scores(folder: Path, seed: int) -> pd.Series:
    """Regret is the share of the best variant's true conversion that a rule loses."""
    truth, rng = pd.read_csv(folder / "truth.csv", index_col="variant").truth, np.random.default_rng(seed)
    regret = 1 - truth / truth.max()
    plain, shown = (Context(Project(folder / name, folder / STORE)) for name in ("study.toml", "shown.toml"))
    forecasters = {"forecast": build_forecaster(plain)[0], "forecast with impressions": build_forecaster(shown)[0]}
    offline = usual_metrics(offline_values(plain, "logged"))

    def run_test(arms: Sequence[str]) -> pd.DataFrame:
        return ab_test(truth[list(arms)].to_dict(), VISITORS, rng).eval("value = conversions / users")

    scores = []
    for _ in range(REPEATS):
        scores += by_objectives(offline, run_test, regret, rng)
        for label, forecaster in forecasters.items():
            scores += by_forecast(label, forecaster, run_test, regret, truth)
    estimates = shown.read(impression_metrics, shown.windows()[-1].fold).table("metrics").to_pandas()
    for view in IMPRESSION_VIEWS:
        rows = estimates[(estimates.view == view) & (estimates.k == 10)]
        scores.append((f"`{view}`, no test", regret[rows.variant[rows.value.idxmax()]]))
    return _means(scores)


def coat_scores() -> Iterator[pd.Series]:
    """Half of the users' random test stands in for A/B tests. The other half's is the truth, and has the log."""
    with tempfile.TemporaryDirectory() as store, Project(DATA.parent / "studies" / "coat.toml", store) as project:
        Planner(project, skip=["leaderboard", "test_comparison"]).update()
        scorer = Scorer(Context(project), "recommender")
        (logged, hits), (random, random_hits) = scorer.test("all", "logged"), scorer.test("all", "random")
        names, tops = list(hits), load_tops(scorer.context, "all", "logged", list(hits))
        by_user = random.per_query(list(random_hits.values()), Objective())
        by_objective = logged.per_query(list(hits.values()), DEFAULT_OBJECTIVE)
        views = [full_view(logged.targets), *map(logged.debiaser.exact, DEFAULT_IQR_COEFS)]
        likeness = offline_likeness(offline_values(scorer.context, "logged"), names, tops, 0.5)
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        first = rng.permutation(len(by_user.weights)) % 2 == 0
        results, truth = (
            pd.Series(by_user.numerators[:, half].sum(axis=1) / by_user.weights[half].sum(), names)
            for half in (first, ~first)
        )
        halved = [View(view.name, view.keep * ~first[logged.targets.query], view.iqr_coef) for view in views]
        offline = usual_metrics(hit_metrics(logged.targets, hits, halved, DEFAULT_K, fold="", test="").to_pandas())
        values = bootstrap(by_objective.numerators * ~first, by_objective.weights * ~first)
        forecaster = Forecaster(names, [OfflineEstimate(values, BIAS["logged"])], likeness)

        def run_test(arms: Sequence[str], results: pd.Series = results) -> pd.DataFrame:
            return pd.DataFrame({"variant": list(arms), "value": results[list(arms)].to_numpy()})

        regret = 1 - truth / truth.max()
        yield _means(
            [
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
    parser.add_argument("--worlds", type=int, default=20)
    parser.add_argument("--cache", type=Path, help="keep each world's fitted lists here for another run")
    parser.add_argument("--develop", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seeds = np.arange(given.worlds) + (DEVELOPMENT if given.develop else REPORTED)
        worlds = (
            world_scores(scored_world(given.cache or Path(scratch), given.kind, seed), seed) for seed in seeds.tolist()
        )
        table = pd.DataFrame(coat_scores() if given.kind == "coat" else worlds)
    cells = [[rule, f"{100 * column.mean():.1f} ({100 * column.sem():.1f})"] for rule, column in table.items()]
    print_table(["chosen by", f"mean over {len(table)}, % (standard error)"], cells)
