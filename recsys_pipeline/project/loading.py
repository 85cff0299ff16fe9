"""Folds, variants, fitted models, lists and hits, read back from the store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Ids, Ints, offsets_of
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.models.base import Recommender, State
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.splits.fold import Fold, pool_of
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.variants import Variant, variants_from


def load_fold(project: Project, fold: str) -> Fold:
    """The one way to a fold. One that failed its checks has no manifest, and is refused here."""
    manifest = project.require("folds", fold)
    paths = {name: project.store.path(files[0]) for name, files in manifest.tables.items()}
    return Fold(project.window(fold), Split.model_validate(manifest.details["split"]), ParquetTables(paths))


def load_variants(project: Project, kind: str | None = None) -> list[Variant]:
    """Those that the study spells out, and then those that its search has found."""
    assets = ["variants", "search"] if project.store.manifest("search", ALL) else ["variants"]
    variants = [variant for asset in assets for variant in variants_from(project.table(asset, "variants"))]
    return [variant for variant in variants if kind in (None, variant.kind)]


def load_state(project: Project, fold: str, variant: str, asset: str = "trained_variants") -> State:
    """A fitted variant's stored arrays, if its family stores any."""
    manifest = project.require(asset, fold)
    if variant not in manifest.details["trials"]:
        raise UserError(f"no variant '{variant}' was fitted on {fold}. {suggest(variant, manifest.details['trials'])}")
    blob = manifest.blobs.get(variant)
    return safetensors.numpy.load_file(project.store.path(blob)) if blob else {}


def load_model(project: Project, fold: Fold, variant: str) -> Recommender[Any]:
    """A fitted recommender: loaded where its family stores arrays, and otherwise rebuilt from the fold."""
    state = load_state(project, fold.window.fold, variant)
    model = next(known for known in load_variants(project) if known.id == variant).model()
    assert isinstance(model, Recommender)
    with threadpool_limits(model.threads):
        model.restore(fold.train, state)
    return model


class StoredLists:
    """A fold's checked lists, for any variant."""

    def __init__(self, project: Project, fold: Fold, files: Mapping[str, str] | None = None) -> None:
        self._store, self._fold = project.store, fold
        self._files = project.require("recommendations", fold.window.fold).details["lists"] if files is None else files
        self.variants = list(self._files)

    def read(self, variant: str, test: str, item_ids: Ids | None = None) -> Ints:
        """A row of item numbers for each query of the test's pool."""
        path, pool = self._store.path(StoredFile(name=self._files[variant])), pool_of(test)
        item_ids = self._fold.train.item_ids if item_ids is None else item_ids
        return read_lists(path, pool, self._fold.queries[pool].ids, item_ids)


def load_predictions(project: Project, fold: str) -> tuple[pa.Table, ParquetTables]:
    """The impressions that rankers have not trained on, and each ranker's `chance` for them."""
    trained = project.require("trained_rankers", fold)
    paths = dict(zip(trained.details["trials"], project.store.paths([trained], "_predictions"), strict=True))
    return project.table("folds", "_labels", fold), ParquetTables(paths)


def hits_table(test: str, hits: dict[str, Hits]) -> pa.Table:
    variant = np.repeat(np.arange(len(hits), dtype=np.int32), [len(own.query) for own in hits.values()])
    columns = {name: np.concatenate([getattr(own, name) for own in hits.values()]) for name in Hits._fields}
    return pa.table({"test": pa.repeat(test, len(variant)), "variant": variant, **columns})


def load_hits(project: Project, fold: str, test: str) -> dict[str, Hits]:
    """Any metric in any view follows from these, without the lists."""
    variants = project.require("metrics", fold).details["variants"]
    table = project.table("metrics", "_hits", fold).filter(pc.field("test") == test)
    offsets = offsets_of(table["variant"].to_numpy(), len(variants))
    columns = [np.split(table[name].to_numpy().copy(), offsets[1:-1]) for name in Hits._fields]
    return {variant: Hits(*own) for variant, *own in zip(variants, *columns, strict=True)}
