"""From a study to variants that are fitted on its whole log, without touching a fold, a verdict or a seal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import is_url, resolve
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.reservations import reservations
from recsys_pipeline.pipeline.service import chosen_variant
from recsys_pipeline.pipeline.stages.export import exported_rows
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.pipeline.stages.latest import Latest, variants_to_launch
from recsys_pipeline.pipeline.trust import require_own_store
from recsys_pipeline.serving.fitted import LISTS, SIMILAR, Fitted
from recsys_pipeline.serving.writing import check_output, write_export
from recsys_pipeline.study.launch import Export
from recsys_pipeline.study.sources import Source


@dataclass(frozen=True)
class Exported:
    variants: list[str]
    rows: int
    end: datetime | None  # of the events that the variants have learnt from
    warnings: list[str]


@contextmanager
def _current_log(project: Project) -> Iterator[Context]:
    """Reads what is new in the study's tables, and holds the store while the caller fits on them."""
    require_own_store(project)
    with project.locked():
        Planner(project, skip=[folds.name]).update()
        yield Context(project)


def fit_on_whole_log(project: Project, name: str | None) -> Fitted:
    """Without a name, `serving.variant` or else the leader."""
    with _current_log(project) as context:
        (variant,), _ = variants_to_launch(context, [chosen_variant(context, name)])
        return Latest(context).fitted(variant)


def export(project: Project, output: str, names: Sequence[str], k: int | None, similar: bool) -> Exported:
    """What is not given comes from the study's `[export]`."""
    check_output(output)
    _refuse_an_input(project, output)
    settings = project.study.export or Export()
    names = names or settings.variants
    with _current_log(project) as context:
        variants, warnings = variants_to_launch(context, names)
        if not names:
            warnings += [f"The shortlist is that of the last run. {doubt}" for doubt in reservations(project)]
        latest = Latest(context)
        tables = exported_rows(context, latest, variants, k or settings.k, similar, warnings)
        rows = write_export(tables, SIMILAR if similar else LISTS, output)
    return Exported([variant.id for variant in variants], rows, latest.end, warnings)


def _refuse_an_input(project: Project, output: str) -> None:
    study, written = project.study, Path(output if is_url(output) else resolve(output, "."))
    for source in (section for section in (*dict(study).values(), *study.tests) if isinstance(section, Source)):
        for path in source.path:
            is_inside = written.is_relative_to(path) and any(map(written.match, source.files))
            if written == Path(path) or written.match(path) or is_inside:
                raise UserError(f"{output}: the study reads {path}, which this would change. Pass another --output.")
