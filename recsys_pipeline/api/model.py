"""What `open_study(...).model(variant)` gives."""

import warnings
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ids, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.ids import check_join
from recsys_pipeline.serving.fitted import LISTS, Fitted, schema_of
from recsys_pipeline.study.evaluation import MAX_K

GivenIds: TypeAlias = str | int | Iterable[str | int]


class FittedModel:
    """A variant that is fitted on the whole log. Its lists obey the study's rules, as the export's and the server's do.

    Ids are compared as text, so 7 and "7" are one id.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self.variant = fitted, fitted.variant

    def recommend(
        self, user_ids: GivenIds, k: int = 20, *, exclude: GivenIds | None = None, only: GivenIds | None = None
    ) -> pd.DataFrame:
        """Each user's list: variant, user_id, rank, item_id, score and fallback.

        Args:
            user_ids: one id or several. An unknown user gets the most popular items, marked as `fallback`.
            k: how long a list is at most.
            exclude: items to keep out of the lists.
            only: the items to choose from.
        """
        if self._fitted.train.split.is_item_page:
            raise UserError("this study judges item pages, and no user's list. Call similar_items(item_ids) instead.")
        users = ids_as_text(user_ids)
        _warn_of_unknown("user", "user_ids", users, self._fitted.train.user_ids)
        return self._frame(self._fitted.lists(users, _checked(k), *self._choices(exclude, only)), LISTS, k)

    def similar_items(
        self, item_ids: GivenIds, k: int = 20, *, exclude: GivenIds | None = None, only: GivenIds | None = None
    ) -> pd.DataFrame:
        """What the model would list for a visitor who has viewed one item: item_id, rank, similar_item_id and score.

        The arguments are those of `recommend`. An item that the model knows too little of has a shorter list, or none.
        Under the item-page protocol it gets the fallback instead, as in the folds, and a column `fallback` says so.

        Raises:
            UserError: an item is neither in the log nor in the item table.
        """
        items = ids_as_text(item_ids)
        numbers = positions(items, self._fitted.train.item_ids)
        if (numbers < 0).any():
            unknown = items[int(np.argmin(numbers))].as_py()
            raise UserError(f"there is no item {unknown!r} in the log or the item table. Spell it as they do.")
        tables = self._fitted.similar(numbers, _checked(k), *self._choices(exclude, only))
        return self._frame(tables, schema_of(self._fitted.train.split, similar=True), k)

    def _frame(self, tables: Iterable[pa.Table], schema: pa.Schema, k: int) -> pd.DataFrame:
        frame = pa.concat_tables([schema.empty_table(), *tables]).to_pandas()
        for warning in self._fitted.rule_warnings(k):
            warnings.warn(warning, stacklevel=3)
        return frame

    def _choices(self, exclude: GivenIds | None, only: GivenIds | None) -> list[list[str] | None]:
        rules = {name: ids_as_text(ids) for name, ids in (("exclude", exclude), ("only", only)) if ids is not None}
        for name, ids in rules.items():
            _warn_of_unknown("item", name, ids, self._fitted.train.item_ids)
        return [rules[name].to_pylist() if name in rules else None for name in ("exclude", "only")]

    def __repr__(self) -> str:
        train = self._fitted.train
        return f"<{self.variant}, fitted on {train.n_users:,} users and {train.n_items:,} items>"


def ids_as_text(ids: GivenIds) -> Ids:
    """Each id once. pandas holds whole numbers as floats once one is missing, and 17850.0 is still 17850."""
    given: list[object] = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    if any(map(pd.isna, given)):
        raise UserError("one of the ids is missing (None or NaN). Leave it out.")
    texts = (str(int(one)) if isinstance(one, float) and one.is_integer() else str(one) for one in given)
    return pa.array(dict.fromkeys(texts), pa.string())


def _checked(k: int) -> int:
    if not (isinstance(k, int | np.integer) and 1 <= k <= MAX_K):
        raise UserError(f"k must be a whole number from 1 to {MAX_K:,}, and not {k!r}.")
    return int(k)


def _warn_of_unknown(role: str, argument: str, ids: Ids, known: Ids) -> None:
    if warning := check_join(role, f"`{argument}`", ids, "the log", known).warning:
        warnings.warn(warning, stacklevel=3)
