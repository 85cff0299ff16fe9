"""Variants fitted on every event up to the log's end. The export, Python and the server share these fits."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime

import numpy as np
import psutil
import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Ids
from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import file_digest, fingerprint
from recsys_pipeline.logs.items import NO_ITEMS, NO_USERS
from recsys_pipeline.models.core.base import Recommender, Size
from recsys_pipeline.models.core.user_models import users_code
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import CHOOSE_FOLDS
from recsys_pipeline.pipeline.results.sources import items, sessions, users
from recsys_pipeline.serving.export_task import STATE, ExportTask
from recsys_pipeline.serving.fitted import BATCH_PLACES, Fitted
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.latest import end_of_log, latest_queries, latest_window
from recsys_pipeline.splits.relevance import relevance_columns_sql
from recsys_pipeline.splits.rules import define_items
from recsys_pipeline.sql import connect, parquet, stream
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.pool import GB, LocalPool
from recsys_pipeline.sweep.tasks import trial_memory
from recsys_pipeline.sweep.trials import memory_refusal
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome
from recsys_pipeline.user_code import files_opened_by

DATA, FITS = "_latest_data", "_latest_fits"
LISTS_TRIED = 200


class LatestFacts(BaseModel):
    end: datetime | None


class Latest:
    """The data are cut once for each state of the log, and a family that stores arrays is fitted once on them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._split = Split.model_validate(context.study.split.model_dump(exclude=CHOOSE_FOLDS))
        stored = self._data()
        self.end = LatestFacts.model_validate(stored.details).end
        self._tables = ParquetTables({name: context.path(files[0]) for name, files in stored.tables.items()})
        self.fold = Fold(latest_window(self._split, self.end), self._split, self._tables)
        self._size = Size(*(stored.tables[name][0].rows for name in ("_users", "_catalogue", "_pairs", "_train")))
        self._key = fingerprint(stored.tables, self.fold.window, self._split)
        if not self.fold.train.eligible.any():
            raise UserError(
                f"{context.study_path}: no item is eligible and available at the log's end. Check the rules in [items]."
            )

    @property
    def user_ids(self) -> Ids:
        return self.fold.tables["_everyone"]["user_id"].combine_chunks()

    def fitted(self, variant: Variant) -> Fitted:
        """The model, in this process."""
        context, train, model = self._context, self.fold.train, variant.model()
        assert isinstance(model, Recommender)
        context.model_versions()
        if (needed := trial_memory(variant, self._size)) > psutil.virtual_memory().total:
            raise UserError(f"{variant.id} needs about {needed / GB:,.1f} GB of memory on the whole log. Name another.")
        is_fitted = False

        def fit() -> Manifest:
            nonlocal is_fitted
            with files_opened_by(variant.users_families) as opened:
                model.fit(train)
            is_fitted, arrays = True, {name: array.copy("C") for name, array in model.state().items()}
            blob = context.write_bytes("models", safetensors.numpy.save(arrays), ".safetensors")
            return Manifest(blobs={"state": blob}, opened=context.note_opened(opened))

        context.progress(f"Fitting {variant.id} on the whole log", 0, 1)
        with threadpool_limits(model.threads), users_code(variant.id):
            stored = context.cached(FITS, self._fit_key(variant), fit)
            if not is_fitted:
                model.restore(train, safetensors.numpy.load_file(context.path(stored.blobs["state"])))
        context.progress(f"Fitting {variant.id} on the whole log", 1, 1)
        return self._tried(Fitted(variant.id, model, self.fold, variant.rules))

    def exported(self, variant: Variant, k: int, similar: bool, warnings: list[str]) -> Iterator[pa.Table]:
        """Every user's list, or every item's similar items. A worker makes them, so `[compute]` and Ctrl-C hold."""
        context, label = self._context, f"Fitting and listing {variant.id} on the whole log"
        context.model_versions()
        context.progress(label, 0, 1)
        outcomes: list[Outcome] = []
        with context.scratch() as output:
            owners = self._size.items if similar else self._size.users
            data = self._key, self._tables, self._size, self.fold.window, self._split
            task = ExportTask(*data, k, min(owners, BATCH_PLACES // k), similar, str(output))

            def fit() -> Manifest:
                outcomes.append(self._run(task, variant))
                state = outcomes[0].state or safetensors.numpy.save({})
                blob = context.write_bytes("models", state, ".safetensors")
                return Manifest(blobs={"state": blob}, opened=context.note_opened(outcomes[0].opened))

            stored = context.cached(FITS, self._fit_key(variant), fit)
            if not outcomes:
                tables = ParquetTables({**self._tables.sources, STATE: context.path(stored.blobs["state"])})
                outcomes.append(self._run(replace(task, tables=tables), variant))
            context.note_opened(outcomes[0].opened)
            context.progress(label, 1, 1)
            warnings += [f"{variant.id}: {warning}" for warning in outcomes[0].details["warnings"]]
            with pa.OSFile(str(output)) as file:
                yield from (pa.table(batch) for batch in pa.ipc.open_stream(file))

    def _run(self, task: ExportTask, variant: Variant) -> Outcome:
        """On this machine even where trials go to Dask, since the lists are written to its disk."""
        with closing(LocalPool(self._context.compute)) as pool:
            if not (failure := memory_refusal(task, variant, pool)):
                with pool.lend(variant.model(), task.memory(variant)) as run:
                    outcome = run(task, variant)
                if not (failure := outcome.failure):
                    return outcome
        raise UserError(f"{variant.id} failed on the whole log: {failure.rstrip('.')}. Mend that, or name another.")

    def _fit_key(self, variant: Variant) -> str:
        return fingerprint(self._key, variant, variant.version)

    def _tried(self, fitted: Fitted) -> Fitted:
        """A model that scores nothing but NaN would give every caller the fallback."""
        train = self.fold.train
        try:
            with users_code(fitted.variant):
                if self._split.is_item_page:
                    list(fitted.similar(np.arange(0, train.n_items, max(1, train.n_items // LISTS_TRIED)), 1))
                else:
                    list(fitted.lists(train.user_ids[:: max(1, train.n_users // LISTS_TRIED)], 1))
            fitted.doubts()
            fitted.rule_warnings(1)  # so that these lists are not counted
        except UserError as error:
            raise UserError(f"{fitted.variant} failed on the whole log: {error}") from None
        return fitted

    def _data(self) -> Manifest:
        context, study = self._context, self._context.study
        weeks = context.partitions_before(None, None)
        events = [file for week in weeks for file in context.read(sessions, week).files("events")]
        item_table, user_table = context.find(items), context.find(users)
        listings = [table and table.files(name) for table, name in ((item_table, "items"), (user_table, "users"))]

        positives_only = study.impressions.from_log and not study.rankers and study.split.has_windows

        def cut() -> Manifest:
            with connect() as db:
                rows = parquet([context.path(file) for file in events])
                weights = relevance_columns_sql(study.relevance, self._split)
                db.execute(f"""CREATE VIEW log AS SELECT *, {weights} FROM {rows};
                    CREATE VIEW test_log AS FROM log LIMIT 0""")
                db.register("item_table", item_table.table("items") if item_table else NO_ITEMS)
                db.register("user_features", user_table.table("users") if user_table else NO_USERS)
                define_items(db, end := end_of_log(db))
                manifest = Manifest(details=LatestFacts(end=end).model_dump(mode="json"))
                for table, query in latest_queries(db, self._split, latest_window(self._split, end), positives_only):
                    manifest.add(table, context.write(table, stream(db, query)))
            return manifest

        code = source_version(latest_queries.__module__, define_items.__module__), file_digest(__file__)
        return context.cached(
            DATA, fingerprint(events, listings, study.relevance, self._split, positives_only, code), cut
        )
