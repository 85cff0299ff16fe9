"""False findings of the two-test comparison, in whole studies of simulated KuaiRand files with unbiased logging."""

import tempfile
from pathlib import Path

from harness import print_table

from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.simulation.formats import write_kuairand
from recsys_pipeline.simulation.shop import Shop, ShopSettings

SHOPS = 20
STUDY = """[log]
preset = "kuairand"
path = "data"
[split]
folds = 1
holdout = false
[evaluation]
iqr_coefs = []
[[rankers]]
family = ["click_rate", "logistic", "lightgbm"]
[[models]]
family = ["random", "popular", "item_knn", "ease"]
"""


def findings(seed: int) -> dict[str, bool]:
    with tempfile.TemporaryDirectory() as name:
        settings = ShopSettings(seed, users=600, items=150, weeks=3, sessions_per_week=3, random_share=1.0)
        write_kuairand(Shop(settings), Path(name) / "data", unbiased=True)
        (study := Path(name) / "study.toml").write_text(STUDY)
        with Project(study) as project:
            Planner(project, GRAPH, skip=["leaderboard"]).update()
            rows = project.table("test_comparison", "test_comparison").to_pylist()
    return {row["kind"]: row["significant_changes"] > 0 for row in rows}


if __name__ == "__main__":
    found = [findings(seed) for seed in range(SHOPS)]
    print_table(
        ["kind", "studies", "with a false finding"],
        [[kind, SHOPS, sum(study[kind] for study in found)] for kind in found[0]],
    )
