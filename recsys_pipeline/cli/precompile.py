"""`python -m recsys_pipeline.cli.precompile` compiles modules and kernels, so that the first run need not."""

import compileall
import tempfile
from pathlib import Path

from recsys_pipeline.hashing.fingerprint import PACKAGE
from recsys_pipeline.models.kernels.als_solver import UNROLLED
from recsys_pipeline.models.kernels.simd import LANES
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.simulation.demo import write_demo

# ALS compiles once for each unrolled width, and once more for all others.
ALS_FACTORS = [LANES * registers for registers in (*UNROLLED, max(UNROLLED) + 1)]
ONE_FOLD = "[split]\nfolds = 1\nholdout = false"
ONE_OF_EACH = f"""
[[models]]
family = ["popular", "item_knn", "ease", "pure_svd", "slim", "session_knn", "random", "two_stage"]

[[models]]
family = "als"
factors = {ALS_FACTORS}
"""

if __name__ == "__main__":
    compileall.compile_dir(PACKAGE, quiet=1)  # pip does that too, but not for an editable install
    with tempfile.TemporaryDirectory() as store:
        study = write_demo(Path(store), scale=0.1)
        study.write_text(study.read_text().replace("[split]", ONE_FOLD) + ONE_OF_EACH)
        with Project(study, Path(store)) as project:
            run_study(project)
