"""What workspace.yaml loads: the study named by RECSYS_STUDY, or else the demo."""

import os
from pathlib import Path

from recsys_pipeline.orchestration.definitions import standalone_definitions
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.simulation.demo import DEMO_STORE, write_demo


def _project() -> Project:
    store = os.environ.get("RECSYS_STORE")
    if study := os.environ.get("RECSYS_STUDY"):
        return Project(Path(study), store)
    return Project(write_demo(Path(store or DEMO_STORE)), store or DEMO_STORE)


defs = standalone_definitions(_project())
