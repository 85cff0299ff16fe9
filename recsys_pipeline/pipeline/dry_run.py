"""What a run would do, and why."""

from collections.abc import Callable, Collection
from itertools import groupby

import pyarrow as pa

from recsys_pipeline.models.base import Size
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.planner import Planner, Step
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.fold_tasks import list_task, rank_task
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.pipeline.stages.rankers import trained_rankers
from recsys_pipeline.pipeline.stages.recommenders import trained_variants
from recsys_pipeline.pipeline.stages.sources import log_files
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import parquet, reader, row
from recsys_pipeline.store.dry_run import DryRunStore
from recsys_pipeline.sweep.pool import GB
from recsys_pipeline.sweep.tasks import Task, trial_memory
from recsys_pipeline.sweep.trials import TRIALS, trial_key
from recsys_pipeline.sweep.variants import study_variants

TRAINING: dict[AnyStage, tuple[str, Callable[[Context, str], Task]]] = {
    trained_variants: ("recommender", list_task),
    trained_rankers: ("ranker", rank_task),
}
OWNER = "coalesce(user_id, session_id)"
STEPS = pa.schema(
    {"asset": pa.string(), "partitions": pa.string(), "reason": pa.string(), "fits": pa.int64(), "gb": pa.float64()}
)


def planned_steps(project: Project) -> pa.Table:
    """A row for each asset and reason. `fits` is an upper bound, and `gb` the memory of the largest single fit.

    Which weeks and folds there are depends on the log, so changed files are read. Nothing is published.
    """
    project.store = DryRunStore(project.store)
    planner, steps, rows = Planner(project), [], []
    for stage in planner.phases()[0]:
        if reason := planner.materialize(stage, ALL)[1]:
            steps.append(Step(stage, ALL, reason))
    steps += planner.plan()
    recut = {step.key for step in steps if step.stage is folds}
    for (stage, reason), alike in groupby(steps, lambda step: (step.stage, step.reason)):
        keys = [step.key for step in alike]
        partitions = ", ".join(keys) if len(keys) <= 4 else f"{len(keys)}, from {keys[0]} to {keys[-1]}"
        cost = _training_cost(project, stage, keys, recut) if stage in TRAINING else {}
        rows.append({"asset": stage.name, "partitions": partitions, "reason": reason, **cost})
    return pa.Table.from_pylist(rows, STEPS)


def _training_cost(project: Project, stage: AnyStage, keys: list[str], recut: Collection[str]) -> dict[str, float]:
    kind, task_of = TRAINING[stage]
    wanted = [variant for variant in study_variants(project.study) if variant.kind == kind]
    context, memory = Context(project), list[int]()
    log_size = _log_size(context) if set(keys) & set(recut) else None
    for key in keys:
        if log_size and key in recut:
            memory += [trial_memory(variant, log_size) for variant in wanted]
        else:
            task = task_of(context, key)
            unfitted = [variant for variant in wanted if not project.store.manifest(TRIALS, trial_key(task, variant))]
            memory += map(task.memory, unfitted)
    return {"fits": len(memory), "gb": round(max(memory, default=0) / GB, 3)}


def _log_size(context: Context) -> Size:
    """No fold is larger than the whole log."""
    log = context.read(log_files)
    paths = [path for week in log.facts.weeks for path in log.paths(f"_{week}")]
    counts = ", ".join(f"approx_count_distinct({what})" for what in (OWNER, "item_id", f"({OWNER}, item_id)"))
    with reader() as db:
        return Size(*row(db, f"SELECT {counts}, count(*) FROM {parquet(paths)}"))
