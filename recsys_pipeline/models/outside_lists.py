"""Lists that were made elsewhere, as a variant of the study."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.outside import read_outside
from recsys_pipeline.logs.reader import find_files
from recsys_pipeline.models.base import NO_OPINION, Config, Recommender
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training
from recsys_pipeline.store.fingerprint import file_digest, fingerprint
from recsys_pipeline.study.sources import Source


class OutsideListsConfig(Config):
    path: str
    variant: str | None = None  # default: each that the file names


class OutsideLists(Recommender[OutsideListsConfig]):
    """The study's rules apply to them too, so seen items and items outside the fold's catalogue drop out."""

    Config = OutsideListsConfig
    needs_positives = False
    uses_weights = False
    uses_fallback = False

    @classmethod
    def expand(cls, params: dict[str, Any]) -> list[dict[str, Any]]:
        if "path" not in params or "variant" in params:
            return [params]
        rows = _read(params["path"], _content(params["path"]))
        names = sorted(rows["variant"].unique().to_pylist()) if "variant" in rows.column_names else [None]
        return [params | {"variant": name} for name in names]

    @property
    def version(self) -> str:
        return fingerprint(super().version, _content(self.config.path))

    def fit(self, train: Training) -> None:
        path = self.config.path
        rows = _read(path, _content(path))
        for column, wanted in (("variant", self.config.variant), ("fold", train.window.fold)):
            if column in rows.column_names and not (rows := rows.filter(pc.field(column) == wanted)).num_rows:
                raise UserError(f"{path} has no rows whose {column} is {wanted}.")
        order = -rows["rank"].to_numpy() if "rank" in rows.column_names else rows["score"].to_numpy()
        places = np.unique(order, return_inverse=True)[1] + 1  # float32 scores could not tell close ones apart
        rows = rows.append_column("place", [places]).group_by(["query_id", "item_id"]).aggregate([("place", "max")])
        self._ids = rows["query_id"].unique()
        query, item = positions(rows["query_id"], self._ids), positions(rows["item_id"], train.item_ids)
        if (item < 0).all():
            raise UserError(f"{path}: none of its items is in the catalogue. Spell ids as the log does.")
        entries = (rows["place_max"].to_numpy()[item >= 0], (query[item >= 0], item[item >= 0]))
        self._places = csr_array(entries, shape=(len(self._ids) + 1, train.n_items))  # the last row is for no list

    def score(self, queries: Queries) -> Floats:
        listed = self._places[positions(queries.ids, self._ids)].tocoo()
        order = np.lexsort((listed.col, -listed.data, listed.row))
        row, scores = listed.row[order], np.full(listed.shape, NO_OPINION)
        scores[row, listed.col[order]] = np.searchsorted(row, row) - np.arange(len(row)) - 1
        return scores


def _content(path: str) -> str:
    return fingerprint([file_digest(file) for file in find_files(Source(path=(path,)))])


@lru_cache(1)
def _read(path: str, content: str) -> pa.Table:
    rows = read_outside(path, ["query_id", "item_id"], ["variant", "fold", "rank", "score"])
    if not {"rank", "score"} & set(rows.column_names):
        raise UserError(f"{path}: there is no column 'rank' or 'score'. Add one.")
    return rows
