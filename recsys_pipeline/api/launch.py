"""From a study to variants that are fitted on its whole log, without touching a fold, a verdict or a seal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import is_same_file, resolve, would_match
from recsys_pipeline.logs.query_files import named_paths
from recsys_pipeline.pipeline.caveats import caveats
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.ownership import require_own_store
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import opened_files, watched_sources
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.experiments import experiment_results
from recsys_pipeline.pipeline.results.export import exported_rows, variants_to_launch
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.latest import Latest
from recsys_pipeline.pipeline.results.serving import chosen_variant
from recsys_pipeline.pipeline.results.sources import exposure_files
from recsys_pipeline.serving.fitted import Fitted, schema_of
from recsys_pipeline.serving.writing import check_output, write_export
from recsys_pipeline.study.inputs import input_at
from recsys_pipeline.study.launch import Export


@dataclass(frozen=True)
class Exported:
    variants: list[str]
    rows: int
    end: datetime | None  # of the events that the variants have learnt from
    warnings: list[str]


@contextmanager
def current_log(project: Project) -> Iterator[Context]:
    """Reads what is new in the study's tables, and holds the store while the caller fits on them."""
    require_own_store(project)
    with project.locked():
        Planner(project, GRAPH, skip=[folds.name, exposure_files.name, experiment_results.name]).update()
        yield Context(project)


def fit_on_whole_log(project: Project, name: str | None) -> Fitted:
    """Without a name, `serving.variant` or else the leader."""
    with current_log(project) as context:
        (variant,), _ = variants_to_launch(context, [chosen_variant(context, name)])
        return Latest(context).fitted(variant)


def export(project: Project, output: str, names: Sequence[str], k: int | None, similar: bool) -> Exported:
    """What is not given comes from the study's `[export]`."""
    check_export(project, output)
    settings = project.study.export or Export()
    names, similar = names or settings.variants, similar or project.study.split.is_item_page
    with current_log(project) as context, context.scratch() as scratch:
        variants, warnings = variants_to_launch(context, names)
        if not names:
            warnings += [f"The shortlist is that of the last run. {doubt}" for doubt in caveats(project)]
        latest = Latest(context)
        tables = exported_rows(context, latest, variants, k or settings.k, similar, warnings)
        rows = write_export(tables, schema_of(project.study.split, similar), output, scratch)
    return Exported([variant.id for variant in variants], rows, latest.end, warnings)


def check_export(project: Project, output: str) -> None:
    """It must be a file that can be written, and none that the study or its store needs."""
    check_output(output)
    written, store = resolve(output, "."), resolve(str(project.store.location), ".")
    opened = (
        path for path in _unnamed_inputs(project) if would_match(path, ["*"], written) or is_same_file(path, written)
    )
    if path := input_at(project.study, str(project.study_path.parent), written) or next(opened, None):
        raise UserError(f"{output}: the study reads {path}, which this would change. Pass another --output.")
    if would_match(store, ["*"], written) and PurePosixPath(written).parent != PurePosixPath(store):
        raise UserError(f"{output}: it lies among the results in the store {store}. Pass another --output.")


def _unnamed_inputs(project: Project) -> Iterator[str]:
    """What the user's code has opened, and what the views of a DuckDB file read."""
    yield from (path for path, _ in opened_files(project))
    for source in watched_sources(project):
        if source.is_duckdb:
            yield from (resolve(path, ".") for path in named_paths(source) if path)
