"""A stored fold as the tasks that workers run."""

from dataclasses import replace

from recsys_pipeline.models.base import Size
from recsys_pipeline.pipeline.context import Context, Stored
from recsys_pipeline.pipeline.stages.folds import FoldFacts, folds
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.sweep.ranking import RankTask
from recsys_pipeline.sweep.tasks import ListTask


def list_task(context: Context, key: str) -> ListTask:
    """Its key leaves out targets and the fold's role, so neither a late test row nor a new week refits anything."""
    fold = context.read(folds, key)
    files = {name: fold.files(name)[0] for name in Fold.VISIBLE}
    window, split = replace(context.window(key), role="validation"), fold.facts.split
    depth = context.study.evaluation.depth
    return ListTask(
        fingerprint(files, window, split.model_dump(exclude={"min_known_queries"}), depth),
        ParquetTables({name: context.path(file) for name, file in files.items()}),
        _size(fold),
        window,
        split,
        depth,
        fold.rows("_requests"),
    )


def rank_task(context: Context, key: str, kind: type[RankTask] = RankTask) -> RankTask:
    fold, numeric = context.read(folds, key), context.study.impressions.numeric
    (file,) = fold.files("_impressions")
    tables = ParquetTables({"_impressions": context.path(file)})
    return kind(fingerprint(kind.__name__, file, numeric), tables, _size(fold)._replace(events=file.rows), numeric)


def _size(fold: Stored[FoldFacts]) -> Size:
    return Size(*(fold.rows(table) for table in ("_users", "_catalogue", "_pairs", "_train")))
