"""Lists that were made elsewhere, as a variant of the study."""

from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Ints, offsets_of, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import file_digest, fingerprint
from recsys_pipeline.locations import is_url, version_of
from recsys_pipeline.logs.outside import SIMILAR, read_outside
from recsys_pipeline.logs.padding import without_padding
from recsys_pipeline.logs.reader import find_files
from recsys_pipeline.logs.times import is_plausible_sql, time_sql
from recsys_pipeline.models.core.base import Config, Recommender
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training, microseconds
from recsys_pipeline.sql import arrow, connect
from recsys_pipeline.study.sources import Source

ONE_LIST = 600_000_000  # microseconds. Rows of a query that were written within this time belong together.

Timing = Literal["before", "after", "undated"]  # against the fold's cutoff


def _as_text(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


class OutsideListsConfig(Config):
    path: str
    variant: str | None = None  # default: each that the file names
    made_at: Annotated[str | None, BeforeValidator(_as_text)] = None  # when their training data ends, or its column
    trusted: bool = False  # whether to pass over the signs of a leak

    @property
    def moment(self) -> datetime | None:
        with suppress(ValueError):
            return datetime.fromisoformat(self.made_at or "")
        return None

    @property
    def time_column(self) -> str | None:
        return None if self.moment else self.made_at


class OutsideLists(Recommender[OutsideListsConfig]):
    """The study's rules apply to them too, so seen items and items outside the fold's catalogue drop out."""

    Config = OutsideListsConfig
    needs_positives = False
    uses_weights = False
    uses_fallback = False
    scores_sparsely = True
    unspelled_parameters = ("made_at", "trusted")

    @classmethod
    def expand(cls, params: dict[str, Any]) -> list[dict[str, Any]]:
        if "path" not in params or "variant" in params:
            return [params]
        names = _read(params["path"], _content(params["path"]), None)
        return [params | {"variant": name} for name in sorted(names, key=str)]

    @property
    def version(self) -> str:
        return fingerprint(super().version, _content(self.config.path))

    def fit(self, train: Training) -> None:
        path = self.config.path
        by_variant = _read(path, _content(path), self.config.time_column)
        if (rows := by_variant.get(self.config.variant, by_variant.get(None))) is None:
            raise UserError(f"{path} has no rows whose variant is {self.config.variant}.")
        if train.split.is_item_page and SIMILAR not in rows.column_names:
            raise UserError(f"{path}: an item page's lists are keyed by item. Give item_id, {SIMILAR} and rank.")
        if SIMILAR in rows.column_names and not train.split.is_item_page:
            raise UserError(f'{path}: it has a list for each item. To judge those, set split.protocol = "item-page".')
        if "fold" in rows.column_names and not (rows := rows.filter(pc.field("fold") == train.window.fold)).num_rows:
            raise UserError(f"{path} has no rows whose fold is {train.window.fold}.")
        rows, self.timing = self._as_of(rows, train.window.start)
        self.listed_items = rows["item_id"].combine_chunks()
        order = -rows["rank"].to_numpy() if "rank" in rows.column_names else rows["score"].to_numpy()
        places = np.unique(order, return_inverse=True)[1] + 1  # float32 scores could not tell close ones apart
        rows = rows.append_column("place", [places]).group_by(["query_id", "item_id"]).aggregate([("place", "max")])
        self._ids = rows["query_id"].unique()
        query, item = positions(rows["query_id"], self._ids), positions(rows["item_id"], train.item_ids)
        if (item < 0).all():
            raise UserError(f"{path}: none of its items is in the catalogue. Spell ids as the log does.")
        entries = (rows["place_max"].to_numpy()[item >= 0], (query[item >= 0], item[item >= 0]))
        self._places = csr_array(entries, shape=(len(self._ids) + 1, train.n_items))  # the last row is for no list

    def _as_of(self, rows: pa.Table, cutoff: datetime | None) -> tuple[pa.Table, Timing]:
        """The rows that stand at the cutoff. Where all were made after it they stay, so that they can be scored."""
        config = self.config
        if not (config.made_at and cutoff):
            if config.made_at:
                self.fit_warnings = ("made_at has no effect, as this protocol has no cutoff. Use a `fold` column.",)
            return rows, "before" if "fold" in rows.column_names else "undated"
        if moment := config.moment:
            return rows, "before" if moment.replace(tzinfo=moment.tzinfo or cutoff.tzinfo) <= cutoff else "after"
        made, owners = _times(rows, config, cutoff), rows["query_id"].combine_chunks().dictionary_encode()
        if not (is_in_time := made <= cutoff.timestamp() * 1e6).any():
            return rows, "after"
        query, latest = owners.indices.to_numpy(), np.full(len(owners.dictionary), -np.inf)
        np.maximum.at(latest, query[is_in_time], made[is_in_time])
        if late := np.isinf(latest).mean():
            self.fit_warnings = (f"{late:.1%} of the file's ids have only lists made after the cutoff, and so none.",)
        return rows.filter(is_in_time & (made >= latest[query] - ONE_LIST)), "before"

    def score(self, queries: Queries) -> csr_array:
        listed = self._places[positions(queries.ids, self._ids)].tocoo()
        order = np.lexsort((listed.col, -listed.data, listed.row))
        row = listed.row[order]
        scores = (np.searchsorted(row, row) - np.arange(len(row)) - 1).astype(np.float32)
        return csr_array((scores, (row, listed.col[order])), shape=listed.shape)


def _times(rows: pa.Table, config: OutsideListsConfig, cutoff: datetime) -> Ints:
    """Times without an offset are in the study's time zone, as the cutoff is."""
    texts = rows[config.time_column].combine_chunks().dictionary_encode()
    with connect(str(cutoff.tzinfo)) as db:
        db.register("texts", pa.table({"text": texts.dictionary, "place": np.arange(len(texts.dictionary))}))
        parsed = f"SELECT place, {time_sql('text', None)} AS time FROM texts"
        times = arrow(db, f"SELECT if({is_plausible_sql('time')}, time, NULL) FROM ({parsed}) ORDER BY place")[0]
    if times.null_count:
        wrong = texts.dictionary.filter(times.is_null().combine_chunks())[0]
        raise UserError(f"{config.path}: '{wrong}' in {config.made_at} is no time. Write ISO 8601 or epoch times.")
    return microseconds(times)[texts.indices.to_numpy()]


def _content(path: str) -> str:
    files = find_files(Source(path=(path,)))
    return fingerprint([version_of(file) if is_url(file) else file_digest(file) for file in files])


@lru_cache(1)
def _read(path: str, content: str, time_column: str | None) -> dict[str | None, pa.Table]:
    """Each variant's rows, or all under None where the file names no variant."""
    optional = ["variant", "fold", "rank", "score", SIMILAR, *([time_column] if time_column else [])]
    rows = read_outside(path, ["query_id", "item_id"], optional)
    if time_column and time_column not in rows.column_names:
        raise UserError(f"{path}: made_at is '{time_column}', which is no column. Name one, or a date as 2024-03-04.")
    if not {"rank", "score"} & set(rows.column_names):
        raise UserError(f"{path}: there is no column 'rank' or 'score'. Add one.")
    rows = without_padding(rows)[0]
    if "variant" not in rows.column_names:
        return {None: rows}
    variants = rows["variant"].combine_chunks().dictionary_encode()
    number, names = variants.indices.to_numpy(), variants.dictionary.to_pylist()
    rows, offsets = rows.take(np.argsort(number, kind="stable")), offsets_of(number, len(names))
    return {name: rows[start:end] for name, (start, end) in zip(names, pairwise(offsets), strict=True)}
