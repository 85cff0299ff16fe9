"""A fold's lists, read back from the store."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import BaseModel

from recsys_pipeline.arrays import Ids, Ints
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.splits.fold import Fold, pool_of
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.trials import Trial


class ListFacts(BaseModel):
    lists: dict[str, str]  # each variant's file


recommendations = Asset("recommendations", "fold", ListFacts)


class StoredLists:
    def __init__(self, context: Context, fold: Fold, files: Mapping[str, str]) -> None:
        """`files` names each variant's file in the store."""
        self._context, self._fold, self._files = context, fold, files
        self.variants = list(files)

    @classmethod
    def of_trials(cls, context: Context, fold: Fold, trials: Sequence[Trial]) -> Self:
        """Of those that succeeded."""
        fitted = {trial.variant.id: trial.manifest for trial in trials if trial.manifest}
        return cls(context, fold, {name: found.tables["recommendations"][0].name for name, found in fitted.items()})

    def read(self, variant: str, test: str, item_ids: Ids | None = None) -> Ints:
        """A row of item numbers for each query of the test's pool."""
        path, pool = self._context.path(StoredFile(name=self._files[variant])), pool_of(test)
        item_ids = self._fold.train.item_ids if item_ids is None else item_ids
        return read_lists(path, pool, self._fold.queries[pool].ids, item_ids)


def load_lists(context: Context, fold: Fold) -> StoredLists:
    """A fold's checked lists."""
    return StoredLists(context, fold, context.read(recommendations, fold.window.fold).facts.lists)
