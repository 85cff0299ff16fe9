"""`evaluate`: from frames or files to the metric engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from recsys_pipeline.api.file_options import TABLES, options_of
from recsys_pipeline.api.frames import Rows, code_ids, columns_of, label_of, refuse_false_items, union
from recsys_pipeline.api.lists import GivenLists
from recsys_pipeline.api.own_metrics import GivenMetrics, item_table, load_metrics, measure_gains
from recsys_pipeline.api.result import Result
from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.logs.ids import NEVER, POOR, check_join
from recsys_pipeline.logs.items import categories_sql
from recsys_pipeline.logs.padding import without_padding
from recsys_pipeline.metrics.beyond import Catalogue
from recsys_pipeline.metrics.diversity import category_matrix
from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.metrics.own.definitions import OwnMetrics
from recsys_pipeline.metrics.own.tables import item_frame
from recsys_pipeline.metrics.scoring import score_test, standard_views
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import Debiaser, strata_of
from recsys_pipeline.sql import arrow, reader
from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K, Evaluation, Objective
from recsys_pipeline.study.section import as_list, explain

VIEWS = ("full", "iqr", "iqr_sampled", "min_value")
PAIR = ("query_id", "item_id")


def evaluate(
    recommendations: Rows | Mapping[str, Rows],
    test: Rows,
    train: Rows | None = None,
    items: Rows | None = None,
    *,
    k: int | Sequence[int] = DEFAULT_K,
    iqr_coefs: float | Sequence[float] = DEFAULT_IQR_COEFS,
    min_values: Sequence[float] = (),
    views: Sequence[str] = VIEWS,
    stratify: bool = False,
    sample_seed: int = 0,
    options: Mapping[str, Any] | None = None,
    metrics: GivenMetrics = (),
) -> Result:
    """Score lists against a test. Each table is a pandas frame or a path.

    `recommendations` has user_id (or query_id), item_id, rank or else score, and optionally variant (or model); or it
    maps each variant's name to such a table. Every row of `test` is a target. `train` adds popularity, novelty,
    coverage and serendipity, and `items` (item_id, categories) adds diversity and lets `stratify` debias by category.
    A cell may hold a whole list of items, best first.

    `options` are the keys with which a study reads a file, such as `columns`, `header`, `encoding` or `where`. They
    hold for every table, unless they stand below its name: `{"test": {"columns": {"item": "sku"}}}`.

    `metrics` are your own: each a subclass of `GainMetric`, an instance, or "module:Class". They can read every column
    of `items`. A mapping gives them other names than their classes'.

    >>> import pandas as pd
    >>> lists = pd.DataFrame({"user_id": 1, "item_id": ["a", "x", "y"], "rank": [1, 2, 3]})
    >>> test = pd.DataFrame({"user_id": 1, "item_id": ["a", "b"]})
    >>> evaluate(lists, test, k=3, views=["full"]).metrics.query("metric == 'recall'").value.item()
    0.5
    """
    settings = _settings(k, iqr_coefs, min_values, views, sample_seed)
    loaded = load_metrics(metrics)
    keys = {table: options_of(table, options or {}) for table in TABLES}
    sources = recommendations if isinstance(recommendations, Mapping) else {None: recommendations}
    folds: set[str] = set()
    given = in_threads(lambda named: _given_lists(*named, keys["recommendations"], folds), sources.items())
    optional = ["judgement", "fold", *(["value"] if loaded and not min_values else [])]
    wanted = columns_of(test, "test", keys["test"], (*PAIR, "value") if min_values else PAIR, optional)
    wanted, padding = without_padding(wanted)
    if not wanted.num_rows:
        raise UserError(f"{label_of(test, 'test')}: it has no rows, so no query is known and no metric has a value.")
    if not any(len(lists.query.ids) for lists in given):
        raise UserError(f"{given[0].label if given else 'recommendations'}: it holds no lists.")
    _refuse_several_folds(given[0].label, folds, _folds_of(wanted))
    catalogue_ids, catalogue, categories, listings = _catalogue(train, items, keys)
    query, item = (code_ids(wanted[name]) for name in PAIR)
    refuse_false_items(label_of(test, "test"), item.ids)
    query_ids = union(query.ids, *(lists.query.ids for lists in given))
    others = union(item.ids, *(lists.item.ids for lists in given))
    item_ids = pa.concat_arrays([catalogue_ids, others.filter(positions(others, catalogue_ids) < 0)])
    targets = Targets.from_codes(
        query_ids,
        item_ids,
        query.among(positions(query.ids, query_ids)).take(),
        item.among(positions(item.ids, item_ids)).take(),
        wanted["value"].cast(pa.float64()).to_numpy() if "value" in wanted.column_names else None,
    )
    if train is not None:
        targets = replace(targets, popularity=catalogue.popularity)
    owners = {variant: lists for lists in given for variant in lists.variants}
    for lists in given:
        lists.number(query_ids, item_ids, max(settings.k) + int(np.diff(targets.offsets).max()))
    if stratify and categories is None:
        raise UserError("stratify needs an item table with `categories`.")
    debiaser = Debiaser(targets, strata_of(categories, len(item_ids)) if stratify else None)
    chosen = [view for view in standard_views(debiaser, settings) if view.name in views]
    own, of_own = OwnMetrics(), list[str]()
    if loaded:
        described = item_frame(item_table(items, keys["items"], item_ids, categories), targets.popularity)
        own, of_own = measure_gains(loaded, described, targets, max(settings.k))
    scores = score_test(
        debiaser,
        list(owners),
        lambda name: owners[name].read(name),
        catalogue,
        settings,
        chosen,
        fold="all",
        test="logged",
        metrics=own.measurable,
    )
    warnings = sorted({warning for lists in given for warning in lists.warnings})
    warnings += _id_warnings(query.ids, item.ids, given, listings) + _test_warnings(wanted)
    warnings += [f"{label_of(test, 'test')}: {padding}"] if padding else []
    return Result(scores, debiaser, sample_seed, max(settings.k), of_own + warnings + scores.warnings, own)


def _settings(k: object, coefs: object, min_values: object, views: Sequence[str], seed: int) -> Evaluation:
    if unknown := sorted(set(as_list(views)) - set(VIEWS)):
        raise UserError(f"'{unknown[0]}' is no view. {suggest(unknown[0], VIEWS)}")
    ks, coefs, min_values = (np.atleast_1d(np.asarray(given)).tolist() for given in (k, coefs, min_values))
    debiased = coefs if {"iqr", "iqr_sampled"} & set(as_list(views)) else []
    try:
        settings = Evaluation.model_validate(
            {"k": ks, "iqr_coefs": debiased, "min_values": min_values, "sample_seed": seed}
        )
    except ValidationError as error:
        raise UserError(explain(error)) from None
    # An objective of the caller's own k adds nothing to the grid.
    return settings.model_copy(update={"objective": Objective(k=settings.k[0])})


def _given_lists(name: str | None, rows: Rows, keys: Mapping[str, Any], folds: set[str]) -> GivenLists:
    """Adds the folds that the rows name to `folds`."""
    table = columns_of(rows, name or "recommendations", keys, PAIR, ["variant", "rank", "score", "fold"])
    folds.update(_folds_of(table))
    return GivenLists(table, label_of(rows, name or "recommendations"), None if name is None else str(name))


def _folds_of(table: pa.Table) -> set[str]:
    return set(map(str, table["fold"].unique().to_pylist())) if "fold" in table.column_names else set()


def _refuse_several_folds(label: str, listed: set[str], tested: set[str]) -> None:
    """A user has a list in each fold, and merged they would be one list that no model made."""
    if listed and len(folds := sorted(listed | tested)) > 1:
        table = "" if tested else "recommendations:"
        raise UserError(
            f"{label}: the lists and the test cover {len(folds)} folds, which cannot be scored as one. Keep one, as "
            f"""with --where "{table}fold = '{folds[0]}'", or name the file in a study, which scores each fold apart."""
        )


class Listing(NamedTuple):
    """The distinct ids of one role in `train` or `items`."""

    table: str
    role: str
    ids: Ids


def _id_warnings(queries: Ids, targets: Ids, given: Sequence[GivenLists], listings: Sequence[Listing]) -> list[str]:
    listed = {"user": union(*(lists.query.ids for lists in given)), "item": union(*(lists.item.ids for lists in given))}
    joins = [check_join("user", "the test", queries, lists.label, lists.query.ids) for lists in given]
    # Good lists may well hold few of the test's items, and a test may well be of new users.
    joins.append(check_join("item", "the test", targets, "the lists", listed["item"], poor=0))
    joins += [
        check_join(role, "the lists", listed[role], table, ids, poor=NEVER if role == "user" else POOR)
        for table, role, ids in listings
    ]
    return [join.warning for join in joins if join.warning]


def _test_warnings(test: pa.Table) -> list[str]:
    warnings = []
    if "judgement" in test.column_names and (
        zeros := pc.sum(pc.less_equal(test["judgement"].cast("double"), 0)).as_py()
    ):
        warnings.append(
            f"{zeros:,} rows of the test have a relevance or value of 0 or less, and every row counts as a target. "
            'If those are misses, leave them out, as with --where "test:relevance::DOUBLE > 0".'
        )
    if len(folds := _folds_of(test)) > 1:
        warnings.append(f"The test names {len(folds)} folds and the lists none, so all its rows judge the same lists.")
    return warnings


def _catalogue(
    train: Rows | None, items: Rows | None, keys: Mapping[str, Mapping[str, Any]]
) -> tuple[Ids, Catalogue, pa.ChunkedArray | None, list[Listing]]:
    """The catalogue's ids, what is known of them, their lists of categories, and the ids of each table."""
    events = described = pa.table(dict.fromkeys(PAIR, pa.array([], pa.string())))
    if train is not None:
        events, _ = without_padding(columns_of(train, "train", keys["train"], PAIR))
    if items is not None:
        described = columns_of(items, "items", keys["items"], ["item_id"], ["categories"])
    user, item, listed = code_ids(events["query_id"]), code_ids(events["item_id"]), code_ids(described["item_id"])
    refuse_false_items("train" if train is None else label_of(train, "train"), item.ids)
    listings = [
        Listing("train", "user", user.ids),
        Listing("train", "item", item.ids),
        Listing("items", "item", listed.ids),
    ]
    ids = union(item.ids, listed.ids)
    pairs = np.unique(user.take().astype(np.int64) * len(ids) + item.among(positions(item.ids, ids)).take())
    popularity = np.bincount(pairs % max(len(ids), 1), minlength=len(ids))
    if "categories" not in described.column_names:
        return ids, Catalogue(popularity, len(user.ids)), None, listings
    categories = _categories(listed.among(positions(listed.ids, ids)).take(), described["categories"], len(ids))
    return ids, Catalogue(popularity, len(user.ids), category_matrix(categories)), categories, listings


def _categories(item: Ints, given: pa.ChunkedArray, n_items: int) -> pa.ChunkedArray:
    """An item that is listed twice has the categories of both rows."""
    with reader() as db:
        db.register("given", pa.table({"item": item, "names": given}))
        return arrow(
            db,
            f"""SELECT nullif(list_sort(list_distinct(flatten(list({categories_sql("(names::TEXT)")})))), []) AS names
            FROM range({n_items}) LEFT JOIN given ON item = range GROUP BY range ORDER BY range""",
        )["names"]
