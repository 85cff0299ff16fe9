"""A fold's lists, read back from the store."""

from collections.abc import Mapping

from recsys_pipeline.arrays import Ids, Ints
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.splits.fold import Fold, pool_of
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.sweep.tasks import read_lists


class StoredLists:
    def __init__(self, context: Context, fold: Fold, files: Mapping[str, str]) -> None:
        """`files` names each variant's file in the store."""
        self._context, self._fold, self._files = context, fold, files
        self.variants = list(files)

    def read(self, variant: str, test: str, item_ids: Ids | None = None) -> Ints:
        """A row of item numbers for each query of the test's pool."""
        path, pool = self._context.path(StoredFile(name=self._files[variant])), pool_of(test)
        item_ids = self._fold.train.item_ids if item_ids is None else item_ids
        return read_lists(path, pool, self._fold.queries[pool].ids, item_ids)
