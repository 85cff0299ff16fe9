"""What a run would do, and why."""

from collections.abc import Sequence
from itertools import groupby

import pyarrow as pa

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner, Step
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.dry_run import DryRunStore
from recsys_pipeline.sweep.pool import GB

STEPS = pa.schema(
    {"asset": pa.string(), "partitions": pa.string(), "reason": pa.string(), "fits": pa.int64(), "gb": pa.float64()}
)


def planned_steps(project: Project, graph: Sequence[AnyStage]) -> pa.Table:
    """A row for each asset and reason. `fits` is an upper bound, and `gb` the memory of the largest single fit.

    Which weeks and folds there are depends on the log, so changed files are read. Nothing is published.
    """
    project.store = DryRunStore(project.store)
    planner, steps, rows = Planner(project, graph), [], []
    for stage in planner.phases()[0]:
        if reason := planner.materialize(stage, ALL)[1]:
            steps.append(Step(stage, ALL, reason))
    steps += planner.plan()
    recut = {step.key for step in steps if step.stage.asset is planner.fold_asset}
    for (stage, reason), alike in groupby(steps, lambda step: (step.stage, step.reason)):
        keys = [step.key for step in alike]
        partitions = ", ".join(keys) if len(keys) <= 4 else f"{len(keys)}, from {keys[0]} to {keys[-1]}"
        cost = {}
        if stage.fits:
            sizes = stage.fits(Context(project), keys, recut)
            cost = {"fits": len(sizes), "gb": round(max(sizes, default=0) / GB, 3)}
        rows.append({"asset": stage.name, "partitions": partitions, "reason": reason, **cost})
    return pa.Table.from_pylist(rows, STEPS)
