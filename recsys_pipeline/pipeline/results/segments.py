"""A study's segments, each level with its own per-query values. Training data and tables fix them, never the test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from recsys_pipeline.arrays import Ids, Mask
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.items import read_items, read_users
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.scorer import Scorer
from recsys_pipeline.sql import connect
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.leaderboard import Evidence
from recsys_pipeline.verdict.query_values import QueryValues
from recsys_pipeline.verdict.segments import activity_levels, column_levels, members, target_levels

BUILT_IN = ("all", "activity", "repeat", "popularity")


def segment_evidence(
    scorer: Scorer, evidence: Evidence, variants: Sequence[Variant], objective: Objective
) -> Iterator[tuple[str, str, Evidence]]:
    """(segment, level, evidence) for the variants of `evidence`. Users part its queries, and items its targets."""
    context = scorer.context
    named = {name: _levels_of(context, name) for name in context.study.verdict.segments}
    parts: dict[tuple[str, str], dict[str, QueryValues]] = {}

    def add(fold: str, segment: str, levels: dict[str, Mask], values_of: Callable[[Mask], QueryValues]) -> None:
        for level, mask in levels.items():
            if mask.any():
                parts.setdefault((segment, level), {})[fold] = values_of(mask)

    for fold, values in evidence.folds.items():
        add(fold, "activity", activity_levels(load_fold(context, fold).train, values.user_ids), values.where)
        for name, (table, levels) in named.items():
            if table == "users":
                add(fold, _label(name, table), members(levels, values.user_ids), values.where)
        if not (segmenter := scorer.segmented_test(fold, objective)):
            continue
        fold_test, among_targets = segmenter.test, partial(segmenter.values, variants)
        for segment, masks in target_levels(fold_test):
            add(fold, segment, masks, among_targets)
        for name, (table, levels) in named.items():
            if table == "items":
                add(
                    fold,
                    _label(name, table),
                    members(levels, fold_test.targets.item_ids.take(fold_test.targets.item)),
                    among_targets,
                )
    for (segment, level), folds in parts.items():
        yield segment, level, replace(evidence, folds=folds)


def _label(name: str, table: str) -> str:
    return f"{table}.{name}" if name in BUILT_IN else name


def _levels_of(context: Context, name: str) -> tuple[str, dict[str, Ids]]:
    """The table that has this column, and the ids at each level. It is read apart, to be no ranker's feature."""
    users, items, problems = context.study.users, context.study.items, []
    with connect() as db:
        if users:
            try:
                rows = read_users(db, context.local_files(users), users.model_copy(update={"extra": (name,)})).rows
                return "users", column_levels(rows["user_id"], rows[f"extra_{name}"])
            except UserError as error:
                problems.append(str(error))
        if items:
            is_categories = items.columns.categories and name in ("categories", items.columns.categories)
            wider = items.model_copy(update={"extra": () if is_categories else (name,)})
            try:
                rows = read_items(db, context.local_files(items), wider).rows
                return "items", column_levels(rows["item_id"], rows["categories" if is_categories else f"extra_{name}"])
            except UserError as error:
                problems.append(str(error))
    raise UserError(f"{context.study_path}: verdict.segments names '{name}', which no table has. {' '.join(problems)}")
