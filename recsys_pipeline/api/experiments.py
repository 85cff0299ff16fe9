"""Launching one of a study's `[[experiments]]`: its lists, its server, and who is in which arm."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from recsys_pipeline.api.launch import Exported, check_export, current_log
from recsys_pipeline.arrays import Ids
from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.assignment import OUTSIDE, assign
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.experiments import arms_of, control_of, span_of, why_not_interleaved
from recsys_pipeline.pipeline.results.export import MADE_ELSEWHERE
from recsys_pipeline.pipeline.results.latest import Latest
from recsys_pipeline.pipeline.results.launches import load_launch, note_launch, refuse_another_assignment
from recsys_pipeline.pipeline.results.tested import versions_of
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.serving.experiment_lists import DRAFT, ArmsLists, lists_of_arm, teams_of
from recsys_pipeline.serving.experiment_service import ExperimentService
from recsys_pipeline.serving.fitted import LISTS, PAGES
from recsys_pipeline.serving.service import Service
from recsys_pipeline.serving.writing import write_export
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.launch import Export
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.grids import has_ranges, study_variants
from recsys_pipeline.sweep.variants import Variant, ids_by_name

ALMOST_ALL = 0.995  # of the users. Shares such as 0.333 are meant to leave nobody out


def export_experiment(project: Project, output: str, name: str, k: int | None) -> Exported:
    """One list for each user who takes part, or each arm's item pages. The store records what they were given."""
    check_export(project, output)
    with current_log(project) as context, context.scratch() as scratch:
        experiment, arms, warnings = _to_launch(context, name)
        latest, k = Latest(context), k or (project.study.export or Export()).k
        if experiment.is_interleaved:
            lists = _all_lists(latest, arms, k, warnings)
            rows = write_export(lists.drafted(experiment), LISTS, output, scratch)
            _record(context, experiment, arms, latest, lists)
        elif project.study.split.is_item_page:
            pages = (rows for arm in _fitted_here(arms) for rows in latest.exported(arm, k, True, warnings))
            rows = write_export(pages, PAGES, output, scratch)
            _record(context, experiment, arms, latest)
            warnings.append(
                "Each arm has a list for every item. Show a visitor the rows of their own arm, which `assign` gives."
            )
        else:
            rows = write_export(_split_lists(latest, experiment, arms, k, warnings), LISTS, output, scratch)
            _record(context, experiment, arms, latest)
    if (share := sum(experiment.arms.values())) < ALMOST_ALL:
        warnings.append(f"The shares add up to {share:g}. The other users are in no arm, and have no list here.")
    return Exported([arm.id for arm in _fitted_here(arms)], rows, latest.end, warnings)


def experiment_service(project: Project, name: str) -> tuple[ExperimentService, list[str]]:
    """Its arms, fitted on the whole log, and any warnings."""
    with current_log(project) as context:
        experiment, arms, warnings = _to_launch(context, name)
        if outside := next((arm.id for arm in arms if arm.family == MADE_ELSEWHERE), None):
            raise UserError(f"{outside} is a file of lists, so it cannot be served. Use `recsys export --experiment`.")
        latest = Latest(context)
        services = {arm.id: Service(latest.fitted(arm), project.study) for arm in arms}
        needs_draft = experiment.is_interleaved and not experiment.logs_its_arms
        k = (project.study.export or Export()).k
        _record(context, experiment, arms, latest, _all_lists(latest, arms, k, warnings) if needs_draft else None)
        if needs_draft:
            warnings.append(
                f"The readout will credit each user's first {k} items as they are listed without `events`, `exclude` "
                "or `only`. If requests have those, log each item with its `variant`, and name that as `exposures`."
            )
        return ExperimentService(experiment, list(services.values()), services[control_of(context, arms).id]), warnings


def assignments(project: Project, name: str, user_ids: Ids) -> pd.DataFrame:
    experiment = _named(project.study_path, project.study, name)
    if experiment.is_interleaved:
        raise UserError(
            f"experiment '{name}' is interleaved, so each user sees every arm. Export it to see their lists."
        )
    known = ids_by_name(study_variants(project.study))
    if not any(map(has_ranges, project.study.models)):
        arms_of(Context(project), experiment, study_variants(project.study))
    arm = assign(name, experiment.arms.values(), user_ids)
    names = pa.array([known.get(written, written) for written in experiment.arms])
    return pa.table({"user_id": user_ids, "variant": names.take(pa.array(arm, mask=arm == OUTSIDE))}).to_pandas()


def _named(path: Path, study: Study, name: str) -> LiveExperiment:
    try:
        return study.experiment(name)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _to_launch(context: Context, name: str) -> tuple[LiveExperiment, list[Variant], list[str]]:
    experiment = _named(context.study_path, context.study, name)
    arms, span = arms_of(context, experiment, load_variants(context, "recommender")), span_of(context, experiment)
    refuse_another_assignment(context, experiment, arms)
    outside = [arm.id for arm in arms if arm.family == MADE_ELSEWHERE]
    for arm in arms if experiment.is_interleaved else ():
        if cause := why_not_interleaved(context, arm):
            raise UserError(f"{arm.id} cannot be interleaved here, as {cause}. Use a split test.")
    warnings = [
        f"{arm} is a file of lists, so its users have none here. Serve them as you do today." for arm in outside
    ]
    given, now = load_launch(context, experiment).versions, versions_of(context, arms)
    if _has_ended(context, experiment):
        warnings.append(f"Experiment {name} ended on {experiment.end}, so these lists are no part of its results.")
    elif span.days and (changed := [arm for arm, version in now.items() if version not in given.get(arm, [version])]):
        warnings.append(f"{changed[0]} has changed since the experiment began, so its results will mix two versions.")
    return experiment, arms, warnings


def _fitted_here(arms: Sequence[Variant]) -> list[Variant]:
    return [arm for arm in arms if arm.family != MADE_ELSEWHERE]


def _has_ended(context: Context, experiment: LiveExperiment) -> bool:
    return experiment.end is not None and span_of(context, experiment).end >= context.study.log.moment(experiment.end)


def _split_lists(
    latest: Latest, experiment: LiveExperiment, arms: Sequence[Variant], k: int, warnings: list[str]
) -> Iterator[pa.Table]:
    for place, arm in enumerate(arms):
        if arm.family != MADE_ELSEWHERE:
            yield from lists_of_arm(experiment, place, latest.exported(arm, k, False, warnings))


def _all_lists(latest: Latest, arms: Sequence[Variant], k: int, warnings: list[str]) -> ArmsLists:
    rows = {arm.id: latest.exported(arm, k, False, warnings) for arm in arms}
    return ArmsLists(rows, latest.user_ids, latest.fold.train.item_ids, k)


def _record(
    context: Context,
    experiment: LiveExperiment,
    arms: Sequence[Variant],
    latest: Latest,
    lists: ArmsLists | None = None,
) -> None:
    if _has_ended(context, experiment):
        return
    drafts = {}
    if lists and latest.end:
        teams = (teams_of(rows, [arm.id for arm in arms]) for rows in lists.drafted(experiment))
        batches = pa.RecordBatchReader.from_batches(DRAFT, (batch for rows in teams for batch in rows.to_batches()))
        drafts[latest.end] = context.write("drafts", batches)
    note_launch(context, experiment, arms, drafts)
