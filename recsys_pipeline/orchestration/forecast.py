"""What a run would do, and why."""

from collections.abc import Callable
from itertools import groupby

import pyarrow as pa

from recsys_pipeline.models.base import Size
from recsys_pipeline.orchestration.planner import Planner, Step
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import list_task, rank_task
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import parquet, reader
from recsys_pipeline.store.rehearsal import Rehearsal
from recsys_pipeline.sweep.pool import GB
from recsys_pipeline.sweep.tasks import Task, trial_memory
from recsys_pipeline.sweep.trials import TRIALS, trial_key
from recsys_pipeline.sweep.variants import study_variants

TASKS: dict[str, tuple[str, Callable[[Project, str], Task]]] = {
    "trained_variants": ("recommender", list_task),
    "trained_rankers": ("ranker", rank_task),
}
OWNER = "coalesce(user_id, session_id)"
FORECAST = pa.schema(
    {"asset": pa.string(), "partitions": pa.string(), "reason": pa.string(), "fits": pa.int64(), "gb": pa.float64()}
)


def forecast(project: Project) -> pa.Table:
    """A row for each asset and reason. `fits` is an upper bound, and `gb` the memory of the largest single fit.

    Which weeks and folds there are depends on the log, so changed files are read. Nothing is published.
    """
    project.store = Rehearsal(project.store)
    planner, variants, rows = Planner(project), study_variants(project.study), []
    steps = []
    for stage in planner.stages.values():
        if stage.scope == "study" and not stage.deps and (reason := planner.staleness(stage, ALL)):
            steps.append(Step(stage, ALL, reason))
            planner.materialize(stage, ALL)
    steps += planner.plan()
    recut = {step.key for step in steps if step.stage.name == "folds"}
    for (name, reason), own in groupby(steps, lambda step: (step.stage.name, step.reason)):
        keys = [step.key for step in own]
        row: dict[str, object] = {"asset": name, "reason": reason}
        row["partitions"] = ", ".join(keys) if len(keys) <= 4 else f"{len(keys)}, from {keys[0]} to {keys[-1]}"
        if name in TASKS:
            kind, task_of = TASKS[name]
            wanted, fits, memory = [variant for variant in variants if variant.kind == kind], 0, 0.0
            for key in keys:
                if key in recut:
                    fits += len(wanted)
                    continue
                task = task_of(project, key)
                missing = [own for own in wanted if not project.store.manifest(TRIALS, trial_key(task, own))]
                fits, memory = fits + len(missing), max([memory, *map(task.memory, missing)])
            if recut & set(keys):
                size = _log_size(project)
                memory = max([memory, *(trial_memory(own, size) for own in wanted)])
            row |= {"fits": fits, "gb": round(memory / GB, 3)}
        rows.append(row)
    return pa.Table.from_pylist(rows, FORECAST)


def _log_size(project: Project) -> Size:
    """No fold is larger than the whole log."""
    log = project.require("log_files")
    paths = [path for week in log.details["weeks"] for path in project.store.paths([log], f"_{week}")]
    counts = ", ".join(f"approx_count_distinct({own})" for own in (OWNER, "item_id", f"({OWNER}, item_id)"))
    with reader() as db:
        return Size(*db.execute(f"SELECT {counts}, count(*) FROM {parquet(paths)}").fetchall()[0])
