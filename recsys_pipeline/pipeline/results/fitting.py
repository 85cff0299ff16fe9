"""A stored fold as the work that it gives to workers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.models.core.base import Size
from recsys_pipeline.pipeline.engine.context import Context, Stored
from recsys_pipeline.pipeline.results.folds import FoldFacts, folds
from recsys_pipeline.pipeline.results.sources import log_files
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import parquet, reader, row
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.sweep.grids import study_variants
from recsys_pipeline.sweep.ranking import RankTask
from recsys_pipeline.sweep.tasks import ListTask, Task, trial_memory
from recsys_pipeline.sweep.trials import TRIALS, trial_key

OWNER = "coalesce(user_id, session_id)"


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


def fit_sizes(
    kind: str, task_of: Callable[[Context, str], Task], context: Context, keys: Sequence[str], recut: Collection[str]
) -> list[int]:
    """The bytes of each fit that these folds lack. Those in `recut` will be cut anew, and so lack them all."""
    wanted, sizes = [variant for variant in study_variants(context.study) if variant.kind == kind], list[int]()
    log_size = _log_size(context) if set(keys) & set(recut) else None
    for key in keys:
        if log_size and key in recut:
            sizes += [trial_memory(variant, log_size) for variant in wanted]
        else:
            task = task_of(context, key)
            sizes += [task.memory(one) for one in wanted if not context.is_cached(TRIALS, trial_key(task, one))]
    return sizes


def _log_size(context: Context) -> Size:
    """No fold is larger than the whole log."""
    log = context.read(log_files)
    paths = [path for week in log.facts.weeks for path in log.paths(f"_{week}")]
    counts = ", ".join(f"approx_count_distinct({what})" for what in (OWNER, "item_id", f"({OWNER}, item_id)"))
    with reader() as db:
        return Size(*row(db, f"SELECT {counts}, count(*) FROM {parquet(paths)}"))
