"""The regret of each way of choosing a variant: on simulated shops with a known truth, and on Coat.

python benchmarks/selection.py shops [--develop]   # other shops than those reported, to try methods on
python benchmarks/selection.py coat
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, print_table

from recsys_pipeline.api.simulated import true_conversions
from recsys_pipeline.metrics.engine import hit_metrics
from recsys_pipeline.metrics.targets import Hits, Targets
from recsys_pipeline.metrics.views import View, full_view
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stages.metrics import offline_values
from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K, Objective
from recsys_pipeline.verdict.choosing import METHODS, Arms, choose
from recsys_pipeline.verdict.tradeoffs import convergence

BIASES = (0.0, 0.75, 1.5, 2.25, 3.0)
REPORTED, DEVELOPMENT = range(1000, 1020), range(10)  # seeds
ARMS, VISITORS, EXPERIMENTS = (4, 8, 16), 50_000, 20
SPLITS = 20
FIXED = {"ndcg@10": ("ndcg", 10, None), "default objective": ("ndcg", 10, 1.5), "pauc@3 at -0.25": ("pauc", 3, -0.25)}
STUDY = """[log]
path = "events"
columns = { user = "user_id", item = "item_id", time = "time", event = "event", exposure = "exposure" }
[relevance]
weights = { view = 1.0, cart = 1.5, purchase = 2.0 }
[split]
folds = 1
holdout = false
"""


def winner(offline: pd.DataFrame, metric: str, k: int, iqr_coef: float | None) -> str:
    same = offline.iqr_coef.isna() if iqr_coef is None else offline.iqr_coef == iqr_coef
    rows = offline[same & (offline.metric == metric) & (offline.k == k)]
    return rows.variant[rows.value.idxmax()]


def aligned_winners(offline: pd.DataFrame, shown: pd.DataFrame, online: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """`shown` is what the alignment sees, and `offline` what the objective then chooses from."""
    arms = Arms.of(shown[shown.variant.isin(convergence(shown, 0.5).query("converged").variant)], online)
    for method in METHODS:
        found = choose(arms, method)
        best = found.loc[found.merit.idxmax()]
        yield method, winner(offline, best.metric, best.k, None if pd.isna(best.iqr_coef) else best.iqr_coef)


def simulate(seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """A shop's offline values for the built-in 150 variants, and their true conversion."""
    shop = Shop(ShopSettings(seed=seed, bias=BIASES[seed % len(BIASES)]))
    with tempfile.TemporaryDirectory() as name:
        write_shop(shop, Path(name), impressions=False)
        (study := Path(name) / "study.toml").write_text(STUDY)
        with Project(study) as project:
            run_study(project, skip=["leaderboard", "test_comparison"])
            return offline_values(Context(project), "logged"), true_conversions(project, shop)


def shop_regrets(seed: int, offline: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """The share of the best variant's conversion that each rule loses. Arms are converged variants, at random."""
    rng, converged = np.random.default_rng(seed), convergence(offline, 0.5).query("converged").variant
    chosen = [(name, winner(offline, *objective)) for name, objective in FIXED.items()]
    for arms in ARMS:
        for _ in range(EXPERIMENTS):
            online = ab_test(truth[rng.permutation(converged)[:arms]].to_dict(), VISITORS, rng)
            online = online.assign(experiment="all", value=online.conversions / online.users)
            chosen += [
                (f"aligned on {arms} arms, {name}", own) for name, own in aligned_winners(offline, offline, online)
            ]
            chosen.append((f"best of {arms} arms", online.variant[online.value.idxmax()]))
    return _mean_regret(chosen, truth)


def coat_regrets() -> Iterator[pd.Series]:
    """Half of the users stand in for the A/B test. The other half's random test is the truth."""
    with tempfile.TemporaryDirectory() as store, Project(DATA.parent / "studies" / "coat.toml", store) as project:
        run_study(project, skip=["leaderboard", "test_comparison"])
        scorer = Scorer(Context(project), "recommender")
        (logged, hits), (random, random_hits) = scorer.test("all", "logged"), scorer.test("all", "random")
        by_user = random.per_query(list(random_hits.values()), Objective())
        views = [full_view(logged.targets), *map(logged.debiaser.exact, DEFAULT_IQR_COEFS)]

        def half(users: np.ndarray) -> tuple[pd.DataFrame, pd.Series]:
            own = [View(view.name, view.keep * users[logged.targets.query], view.iqr_coef) for view in views]
            return _offline(logged.targets, hits, own), pd.Series(
                by_user.numerators[:, users].sum(axis=1) / by_user.weights[users].sum(), list(hits)
            )

        for seed in range(SPLITS):
            rng = np.random.default_rng(seed)
            first = rng.permutation(len(by_user.weights)) % 2 == 0
            (shown, results), (offline, truth) = half(first), half(~first)
            fixed = FIXED | {"ndcg@10 at -0.25": ("ndcg", 10, -0.25)}
            chosen = [(name, winner(offline, *objective)) for name, objective in fixed.items()]
            converged = convergence(shown, 0.5).query("converged").variant
            for arms in (*ARMS, "all"):
                for _ in range(1 if arms == "all" else EXPERIMENTS // 4):
                    names = rng.permutation(converged)[: None if arms == "all" else arms]
                    online = pd.DataFrame({"variant": names, "value": results[names].to_numpy(), "experiment": "all"})
                    found = aligned_winners(offline, shown, online)
                    chosen += [(f"aligned on {arms} arms, {name}", own) for name, own in found]
                    chosen.append((f"best of {arms} arms", results[names].idxmax()))
            yield _mean_regret(chosen, truth)


def _offline(targets: Targets, hits: dict[str, Hits], views: list[View]) -> pd.DataFrame:
    return hit_metrics(targets, hits, views, DEFAULT_K, fold="all", test="logged").to_pandas()


def _mean_regret(chosen: list[tuple[str, str]], truth: pd.Series) -> pd.Series:
    rules, variants = zip(*chosen, strict=True)
    return (1 - truth[list(variants)] / truth.max()).groupby(list(rules), sort=False).mean()


def report(regrets: pd.DataFrame, groups: list[float] | None = None) -> None:
    table = pd.DataFrame({"mean regret": regrets.mean(), "standard error": regrets.sem()})
    if groups:
        table = table.join(regrets.groupby(groups).mean().T.add_prefix("bias "))
    print_table(["chosen by", *table], [[rule, *(f"{own:.1%}" for own in row)] for rule, row in table.iterrows()])


if __name__ == "__main__":
    if "coat" in sys.argv:
        report(pd.DataFrame(coat_regrets()))
    else:
        seeds = DEVELOPMENT if "--develop" in sys.argv else REPORTED
        regrets = pd.DataFrame([shop_regrets(seed, *simulate(seed)) for seed in seeds])
        report(regrets, [BIASES[seed % len(BIASES)] for seed in seeds])
