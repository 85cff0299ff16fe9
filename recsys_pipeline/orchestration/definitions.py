"""A study's Dagster definitions, to stand alone or to join a team's own."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.assets import RESOURCE, asset_of, study_inputs
from recsys_pipeline.orchestration.jobs import UPDATE, update_job
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.pinning import pinned
from recsys_pipeline.orchestration.resource import StudyResource
from recsys_pipeline.orchestration.sensors import sensors
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH

Upstream: TypeAlias = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


def study_definitions(
    study: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    key_prefix: str | Sequence[str] | None = None,
    upstream: Iterable[Upstream] = (),
) -> dg.Definitions:
    """A study's assets, checks, job, sensors and schedule, to merge into your own with `Definitions.merge`.

    They set no executor or other global setting, and load even where the log does not exist yet.

    Args:
        study: The study file.
        store: A folder or an `s3://` URL. Default: `.recsys/NAME` beside the study.
        key_prefix: Goes before each asset's key, as in `shop/leaderboard`, and before the name of each group, job,
            sensor and schedule, as in `shop_update_study`. Give one where a deployment has other assets.
        upstream: Your assets that write the study's files, or their keys.

    Returns:
        Definitions whose resource `recsys_study` (with a prefix, `shop_recsys_study`) is a `StudyResource`.
    """
    prefix = [key_prefix] if isinstance(key_prefix, str) else list(key_prefix or ())
    if not all(re.fullmatch(r"\w+", part, re.ASCII) for part in prefix):
        raise UserError(f"key_prefix {key_prefix!r} goes into Dagster's names, so use letters, digits and underscores.")
    project = Project(Path(study), os.fspath(store) if store else None)
    keys = [key for asset in ([upstream] if isinstance(upstream, str) else upstream) for key in _keys_of(asset)]
    return _definitions(Layout(Planner(project, GRAPH), prefix, keys, pinned(project)), closes_runs=False)


def standalone_definitions(project: Project) -> dg.Definitions:
    """For a Dagster that runs nothing else, so that the study may set its executor and close abandoned runs."""
    definitions = _definitions(Layout(Planner(project, GRAPH), pinned=pinned(project)), closes_runs=True)
    return dg.Definitions.merge(definitions, dg.Definitions(executor=dg.in_process_executor))


def _definitions(layout: Layout, closes_runs: bool) -> dg.Definitions:
    project = layout.planner.project
    resource = StudyResource(study=str(project.study_path), store=project.store.location)
    weekly = dg.ScheduleDefinition(
        name=layout.name("weekly_update"),
        job_name=layout.name(UPDATE),
        cron_schedule="0 6 * * 1",
        execution_timezone=project.study.log.timezone,
    )
    definitions = dg.Definitions(
        assets=[study_inputs(layout), *(asset_of(stage, layout) for stage in layout.stages)],
        sensors=sensors(layout, resource.project, closes_runs),
        schedules=[weekly],
        resources={layout.name(RESOURCE): resource},
    )
    return dg.Definitions.merge(definitions, update_job(layout))


def _keys_of(asset: Upstream) -> Iterable[dg.AssetKey]:
    if isinstance(asset, dg.AssetsDefinition):
        return sorted(asset.keys)
    if isinstance(asset, dg.AssetSpec):
        return [asset.key]
    return [dg.AssetKey.from_user_string(asset) if isinstance(asset, str) else dg.AssetKey.from_coercible(asset)]
