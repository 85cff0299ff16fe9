"""How often the decision is wrong, among 150 simulated variants with a known truth. The tests run fewer studies."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import print_table
from worlds import DEVELOPMENT, STORE, scored_world

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.metrics import load_tops, offline_values
from recsys_pipeline.verdict.alignment import stand_in_p_value
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.decision import decide
from recsys_pipeline.verdict.leaderboard import Evidence, SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues
from recsys_pipeline.verdict.segments import segment_lifts
from recsys_pipeline.verdict.tradeoffs import by_configuration, convergence, usual_metrics

RUNS, VARIANTS, FAMILIES, USERS, SEGMENTS = 1000, 150, 6, 400, 3
GROUPS = SeedGroups([f"v{number}" for number in range(VARIANTS)], [[number] for number in range(VARIANTS)])
USER_IDS = pa.array(map(str, range(USERS)))


def hits(truth: np.ndarray, rng: np.random.Generator) -> Evidence:
    """Users differ in how easy they are, and a family's variants share their luck half of the time."""
    shared = rng.random((FAMILIES, USERS))[np.arange(VARIANTS) % FAMILIES]
    luck = np.where(rng.random(shared.shape) < 0.5, shared, rng.random(shared.shape))
    values = (luck < truth[:, None] * rng.uniform(0.2, 1.8, USERS)).astype(float)
    return Evidence(GROUPS, {"fold": QueryValues(USER_IDS, values, np.ones(USERS))})


def decision_rates(best_lift: float) -> list[list[str]]:
    """The baseline is v0, and the others' true lifts are spread evenly from 0 to the best."""
    rng, truth, runs = np.random.default_rng(7), 0.25 * (1 + best_lift * np.linspace(0, 1, VARIANTS)), []
    for _ in range(RUNS):
        validation = hits(truth, rng)
        alone, checked = decide(validation, "v0"), decide(validation, "v0", hits(truth, rng))
        lift = truth[GROUPS.names.index(alone.challenger)] / truth[0] - 1
        covers = [decision.quoted.low <= lift <= decision.quoted.high for decision in (alone, checked)]
        found = False
        if not best_lift:
            shown = validation.only(["v0", *validation.board(0).variant[:10].loc[lambda names: names != "v0"]])
            masks = (np.arange(USERS) % SEGMENTS == level for level in range(SEGMENTS))
            parts = [
                ("s", str(at), Evidence(shown.groups, {"fold": shown.folds["fold"].where(mask)}))
                for at, mask in enumerate(masks)
            ]
            found = (segment_lifts(parts, "v0", VARIANTS - 1).finding != "none").any()
        runs.append([alone.decision == "test", *covers, found])
    labels = ["the decision is `test`", "the corrected lift covers the truth", "the holdout's lift covers the truth"]
    labels += [] if best_lift else ["any segment of the best ten has a finding"]
    return [
        [f"best true lift {best_lift:.0%}: {label}", f"{rate:.1%}"]
        for label, rate in zip(labels, np.mean(runs, axis=0), strict=False)
    ]


def stand_in_rate(cache: Path) -> list[str]:
    """Fitted variants' lists, judged by a test whose targets are drawn at random."""
    folder, rng = scored_world(cache, "shops", DEVELOPMENT), np.random.default_rng(7)
    context = Context(Project(folder / "study.toml", folder / STORE))
    offline = usual_metrics(offline_values(context, "logged"))
    names = list(convergence(offline, 0.5).query("converged").variant)
    tops, values = (
        load_tops(context, context.windows()[-1].fold, "logged", names),
        by_configuration(offline)[names].to_numpy(),
    )
    supported = []
    for seed in range(RUNS):
        liked = rng.random((tops.shape[1], tops.max() + 1)) < 0.02
        test = bootstrap(liked[np.arange(tops.shape[1])[:, None], tops].mean(axis=2), seed=seed, draws=500)
        supported.append(stand_in_p_value(values, test.value, test.draws - test.value[:, None]) <= 0.05)
    return [f"a stand-in test of noise on {len(names)} fitted variants is `supported`", f"{np.mean(supported):.1%}"]


if __name__ == "__main__":
    rows = [row for best_lift in (0, 0.4) for row in decision_rates(best_lift)]
    with tempfile.TemporaryDirectory() as scratch:
        rows.append(stand_in_rate(Path(sys.argv[1] if sys.argv[1:] else scratch)))  # name a folder to keep the world
    print_table(["", f"share of {RUNS} runs"], rows)
