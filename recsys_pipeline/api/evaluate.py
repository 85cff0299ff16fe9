"""`evaluate`: from frames or files to the metric engine."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.api.frames import Rows, code_ids, columns_of, label_of, spelling_warnings, union
from recsys_pipeline.api.lists import GivenLists
from recsys_pipeline.api.result import Result
from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.logs.items import categories_sql
from recsys_pipeline.metrics.beyond import Catalogue
from recsys_pipeline.metrics.diversity import category_matrix
from recsys_pipeline.metrics.engine import in_threads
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
) -> Result:
    """Score lists against a test. Each table is a pandas frame or a path.

    `recommendations` has user_id (or query_id), item_id, rank or else score, and optionally variant (or model); or it
    maps each variant's name to such a table. Every row of `test` is a target. `train` adds popularity, novelty,
    coverage and serendipity, and `items` (item_id, categories) adds diversity and lets `stratify` debias by category.

    >>> import pandas as pd
    >>> lists = pd.DataFrame({"user_id": 1, "item_id": ["a", "x", "y"], "rank": [1, 2, 3]})
    >>> test = pd.DataFrame({"user_id": 1, "item_id": ["a", "b"]})
    >>> evaluate(lists, test, k=3, views=["full"]).metrics.query("metric == 'recall'").value.item()
    0.5
    """
    settings = _settings(k, iqr_coefs, min_values, views, sample_seed)
    sources = recommendations if isinstance(recommendations, Mapping) else {None: recommendations}
    given = in_threads(lambda named: _given_lists(*named), sources.items())
    wanted = columns_of(test, "test", (*PAIR, "value") if min_values else PAIR)
    if not wanted.num_rows:
        raise UserError(f"{label_of(test, 'test')}: it has no rows, so no query is known and no metric has a value.")
    catalogue_ids, catalogue, categories = _catalogue(train, items)
    query, item = (code_ids(wanted[name]) for name in PAIR)
    query_ids = union(query.ids, *(own.query.ids for own in given))
    others = union(item.ids, *(own.item.ids for own in given))
    item_ids = pa.concat_arrays([catalogue_ids, others.filter(positions(others, catalogue_ids) < 0)])
    targets = Targets.from_codes(
        query_ids,
        item_ids,
        query.among(positions(query.ids, query_ids)).take(),
        item.among(positions(item.ids, item_ids)).take(),
        wanted["value"].cast(pa.float64()).to_numpy() if min_values else None,
    )
    owners = {variant: own for own in given for variant in own.variants}
    if not any(len(own.query.ids) for own in given):
        raise UserError(f"{given[0].label if given else 'recommendations'}: it holds no lists.")
    for own in given:
        own.number(query_ids, item_ids, max(settings.k) + int(np.diff(targets.offsets).max()))
    if stratify and categories is None:
        raise UserError("stratify needs an item table with `categories`.")
    debiaser = Debiaser(targets, strata_of(categories, len(item_ids)) if stratify else None)
    chosen = [view for view in standard_views(debiaser, settings) if view.name in views]
    scores = score_test(
        debiaser,
        list(owners),
        lambda name: owners[name].read(name),
        catalogue,
        settings,
        chosen,
        fold="all",
        test="logged",
    )
    warnings = sorted({warning for own in given for warning in own.warnings})
    for what, theirs in (("query", query), ("item", item)):
        warnings += spelling_warnings(what, theirs.ids, union(*(getattr(own, what).ids for own in given)))
    return Result(scores, debiaser, sample_seed, max(settings.k), warnings + scores.warnings)


def _settings(k: object, coefs: object, min_values: object, views: Sequence[str], seed: int) -> Evaluation:
    for view in set(as_list(views)) - set(VIEWS):
        raise UserError(f"'{view}' is no view. {suggest(view, VIEWS)}")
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


def _given_lists(name: str | None, rows: Rows) -> GivenLists:
    table = columns_of(rows, name or "recommendations", PAIR, ["variant", "rank", "score"])
    return GivenLists(table, label_of(rows, name or "recommendations"), None if name is None else str(name))


def _catalogue(train: Rows | None, items: Rows | None) -> tuple[Ids, Catalogue, pa.ChunkedArray | None]:
    """The catalogue's ids, what is known of them, and their lists of categories."""
    none = pa.chunked_array([], pa.string())
    events = dict.fromkeys(PAIR, none) if train is None else columns_of(train, "train", PAIR)
    described = pa.table({"item_id": none}) if items is None else columns_of(items, "items", PAIR[1:], ["categories"])
    user, item, listed = code_ids(events["query_id"]), code_ids(events["item_id"]), code_ids(described["item_id"])
    ids = union(item.ids, listed.ids)
    pairs = np.unique(user.take().astype(np.int64) * len(ids) + item.among(positions(item.ids, ids)).take())
    popularity = np.bincount(pairs % max(len(ids), 1), minlength=len(ids))
    if "categories" not in described.column_names:
        return ids, Catalogue(popularity, len(user.ids)), None
    categories = _categories(listed.among(positions(listed.ids, ids)).take(), described["categories"], len(ids))
    return ids, Catalogue(popularity, len(user.ids), category_matrix(categories)), categories


def _categories(item: Ints, given: pa.ChunkedArray, n_items: int) -> pa.ChunkedArray:
    """An item that is listed twice has the categories of both rows."""
    with reader() as db:
        db.register("given", pa.table({"item": item, "names": given}))
        return arrow(
            db,
            f"""SELECT nullif(list_sort(list_distinct(flatten(list({categories_sql("(names::TEXT)")})))), []) AS names
            FROM range({n_items}) LEFT JOIN given ON item = range GROUP BY range ORDER BY range""",
        )["names"]
