"""The simulated worlds of the selection benchmark, each with the built-in 150 variants fitted and their true results.

python benchmarks/worlds.py FOLDER KIND:SEED...   # fit them ahead of time, such as shops:2000 tastes:2000
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.simulation.ab_tests import true_conversion
from recsys_pipeline.simulation.files import numbers_of, write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.simulation.tastes import LOGGERS, TasteWorld
from recsys_pipeline.simulation.traffic import FIRST_MONDAY

BIASES = (0.0, 0.75, 1.5, 2.25, 3.0)
VIDEOS, SHOWN = 1000, 10
SPLIT = "[split]\nfolds = 1\nholdout = false\n[compute]\nworkers = 1\n"
MODELS = '[[models]]\nsweep = "classic"\n'
STORE = ".recsys/study"
IMPRESSIONS = """[impressions]
path = "PATH"
[impressions.columns]
user = "user_id"
item = "item_id"
time = "time"
value = "click"
position = "position"
propensity = "propensity"
"""
STUDIES = {
    "shops": """[log]
path = "events"
columns = { user = "user_id", item = "item_id", time = "time", event = "event", exposure = "exposure" }
[relevance]
weights = { view = 1.0, cart = 1.5, purchase = 2.0 }
""",
    "tastes": """[log]
path = "events.parquet"
columns = { user = "user_id", item = "item_id", time = "time" }
""",
}


def shop_of(seed: int) -> Shop:
    return Shop(ShopSettings(seed=seed, bias=BIASES[seed % len(BIASES)]))


def tastes_of(seed: int) -> TasteWorld:
    """All of KuaiRec's fully observed users, and a seeded sample of its videos."""
    positives = pd.read_csv(DATA / "kuairec" / "small_matrix_positives.csv")
    liked = pd.crosstab(positives.user_id, positives.video_id).to_numpy() > 0
    videos = np.random.default_rng(seed).permutation(liked.shape[1])[:VIDEOS]
    return TasteWorld(liked[:, videos], list(LOGGERS)[seed % len(LOGGERS)], seed)


def fitted_world(cache: Path, kind: str, seed: int) -> Path:
    """A folder with the world's files, its study and store, and truth.csv. It is made once."""
    folder = cache / f"{kind}-{seed}"
    if (folder / "truth.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    world = shop_of(seed) if kind == "shops" else tastes_of(seed)
    if isinstance(world, Shop):
        write_shop(world, folder, ".parquet")
    else:
        world.write(folder)
    (folder / "study.toml").write_text(STUDIES[kind] + SPLIT + MODELS)
    with Project(folder / "study.toml") as project:
        names = list(Planner(project, GRAPH).stages)
        assert not Planner(project, GRAPH, skip=names[names.index("recommendations") + 1 :]).update()
        fold = load_fold(Context(project), project.windows()[-1].fold)
        lists = load_lists(Context(project), fold)
        users = numbers_of(fold.queries["catalogue"].ids.to_pylist())
        items = np.append(numbers_of(fold.train.item_ids.to_pylist()), -1)
        week, truth = (fold.window.start - FIRST_MONDAY).days // 7, {}
        for variant in lists.variants:
            shown = items[lists.read(variant, "logged")[:, :SHOWN]]
            is_shop = isinstance(world, Shop)
            truth[variant] = (
                true_conversion(world, users, shown, week) if is_shop else world.true_conversion(users, shown)
            )
    pd.Series(truth, name="truth").rename_axis("variant").to_csv(folder / "truth.csv")
    return folder


def scored_world(cache: Path, kind: str, seed: int) -> Path:
    """With its metrics too, and a second study of the same store that has the impressions.

    These are made anew when the code has changed. The fitted lists are kept, so delete them if a model has changed.
    """
    folder = fitted_world(cache, kind, seed)
    path = "impressions" if kind == "shops" else "impressions.parquet"
    (folder / "shown.toml").write_text((folder / "study.toml").read_text() + IMPRESSIONS.replace("PATH", path))
    with Project(folder / "shown.toml", folder / STORE) as project:
        planner = Planner(project, GRAPH)
        for name in ("impression_files", "metrics", "impression_metrics", "leaderboard", "lifts"):
            planner.materialize(planner.stages[name], project.keys(planner.stages[name].scope)[-1])
    return folder


if __name__ == "__main__":
    for name in sys.argv[2:]:
        kind, seed = name.split(":")
        print(fitted_world(Path(sys.argv[1]), kind, int(seed)), flush=True)
