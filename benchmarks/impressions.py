"""What 5 million simulated impressions cost, and the forecast and plan, for 150 variants' made-up lists.

Each variant lists 10 of 200 items that are drawn for each query, so nothing needs fitting.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table
from worlds import IMPRESSIONS, SPLIT, STUDIES

from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS, estimate, estimate_rows
from recsys_pipeline.metrics.reward import RewardModel
from recsys_pipeline.metrics.visibility import Visibility
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.stages.impressions import define_shown
from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.splits.shown import cut_shown
from recsys_pipeline.sql import connect
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.forecast import BIAS, Forecaster, OfflineEstimate
from recsys_pipeline.verdict.likeness import likeness, overlaps
from recsys_pipeline.verdict.plan import plan

NAMES = [f"v{number}" for number in range(150)]
rows: list[list[object]] = []


@contextmanager
def timed(label: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    rows.append([label, time.perf_counter() - started])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, connect() as db:
        write_shop(Shop(ShopSettings(users=50_000, items=4000)), Path(scratch), ".parquet")
        study = Path(scratch) / "study.toml"
        study.write_text(STUDIES["shops"] + SPLIT + IMPRESSIONS.replace("PATH", "impressions"))
        with Project(study) as project:
            planner = Planner(project, GRAPH, skip=["impression_files", "trained_variants"])
            planner.update()
            with timed("read the files"):
                planner.materialize(planner.stages["impression_files"], "all")
            context = Context(project)
            with timed("cut them for the fold"):
                fold = load_fold(context, project.windows()[-1].fold)
                define_shown(db, context, fold.window)
                shown = cut_shown(db, fold)
    rng = np.random.default_rng(0)
    pools = rng.integers(0, fold.train.n_items, (len(shown.query_user), 200), np.int32)
    tops = np.stack([pools[:, rng.permutation(200)[:10]] for _ in NAMES])
    with timed("fit the reward model"):
        visibility = Visibility.fit(shown)
        model = RewardModel(shown, visibility.of_impression)
    with timed("four views at three k"):
        found = estimate(shown, tops, [3, 5, 10], model, visibility, 1e-5)
        estimate_rows(found, NAMES, "fold")
    online = pd.concat(
        ab_test(dict.fromkeys(NAMES[at : at + 4], 0.05), 50_000, rng).assign(experiment=str(at)) for at in (0, 3)
    )
    online = online.reset_index(drop=True).eval("value = conversions / users")
    with timed("the forecast and the plan, with impressions and two experiments"):
        views = {view: IMPRESSION_VIEWS[view].per_query(found.sums[10]) for view in ("direct", "dr")}
        offline = [OfflineEstimate(bootstrap(*values, draws=500), BIAS[view]) for view, values in views.items()]
        sample = tops[:, :: len(pools) // 500 + 1]
        alike = likeness(
            rng.random((480, 150)), rng.random((12, 150)), rng.random((3, 150)), sample, np.ones(150, bool)
        )
        forecaster = Forecaster(NAMES, offline, alike)
        forecaster.checks(online), overlaps(sample), plan(forecaster.forecast(online), 4)
    print(f"{len(shown.user):,} impressions, {len(pools):,} queries")
    print_table(["", "seconds"], rows)
