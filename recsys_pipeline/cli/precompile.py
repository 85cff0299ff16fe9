"""`python -m recsys_pipeline.cli.precompile` fills numba's cache, which the first run would otherwise do."""

import tempfile
from pathlib import Path

from recsys_pipeline.models.als_solver import LANES, UNROLLED
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.simulation.demo import write_demo

# ALS compiles once for each unrolled width, and once more for all others.
ALS_FACTORS = [LANES * registers for registers in (*UNROLLED, max(UNROLLED) + 1)]
ONE_OF_EACH = f"""
[split]
folds = 1
holdout = false

[[models]]
family = ["ease", "pure_svd", "slim", "session_knn", "random", "two_stage"]

[[models]]
family = "als"
factors = {ALS_FACTORS}

[[models]]
family = "item_knn"
neighbours = 15  # the demo's baseline
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        study = write_demo(Path(store), scale=0.1)
        study.write_text(study.read_text() + ONE_OF_EACH)
        with Project(study, Path(store)) as project:
            run_study(project)
