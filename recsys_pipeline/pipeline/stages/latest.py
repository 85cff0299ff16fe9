"""Variants fitted on every event up to the log's end. The export, Python and the server share these fits."""

from collections.abc import Sequence
from datetime import datetime

import psutil
import safetensors.numpy
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Ids
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.items import NO_ITEMS, NO_USERS
from recsys_pipeline.models.base import Recommender, Size
from recsys_pipeline.models.user_models import users_code
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stages.folds import CHOOSE_FOLDS
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.pipeline.stages.sources import items, users
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.pipeline.stages.weeks import sessions
from recsys_pipeline.serving.fitted import Fitted
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.latest import end_of_log, latest_queries, latest_window
from recsys_pipeline.splits.relevance import relevance_columns_sql
from recsys_pipeline.splits.rules import define_items
from recsys_pipeline.sql import connect, parquet, stream
from recsys_pipeline.store.code import source_version
from recsys_pipeline.store.fingerprint import file_digest, fingerprint
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.pool import GB
from recsys_pipeline.sweep.tasks import trial_memory
from recsys_pipeline.sweep.variants import Variant, variant_id

DATA, FITS = "_latest_data", "_latest_fits"
MADE_ELSEWHERE = "lists"  # the family that has nothing to fit


class LatestFacts(BaseModel):
    end: datetime | None


class Latest:
    """The data are cut once for each state of the log, and a family that stores arrays is fitted once on them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._split = Split.model_validate(context.study.split.model_dump(exclude=CHOOSE_FOLDS))
        stored = self._data()
        self.end = LatestFacts.model_validate(stored.details).end
        paths = {name: context.path(files[0]) for name, files in stored.tables.items()}
        self.fold = Fold(latest_window(self._split, self.end), self._split, ParquetTables(paths))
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
        context, train, model = self._context, self.fold.train, variant.model()
        assert isinstance(model, Recommender)
        context.model_versions()
        if (needed := trial_memory(variant, self._size)) > psutil.virtual_memory().total:
            raise UserError(f"{variant.id} needs about {needed / GB:,.1f} GB of memory on the whole log. Name another.")
        is_fitted = False

        def fit() -> Manifest:
            nonlocal is_fitted
            model.fit(train)
            is_fitted, arrays = True, {name: array.copy("C") for name, array in model.state().items()}
            blob = context.write_bytes("models", safetensors.numpy.save(arrays), ".safetensors")
            return Manifest(blobs={"state": blob})

        context.progress(f"Fitting {variant.id} on the whole log", 0, 1)
        with threadpool_limits(model.threads), users_code(variant.id):
            stored = context.cached(FITS, fingerprint(self._key, variant, model.version), fit)
            if not is_fitted:
                model.restore(train, safetensors.numpy.load_file(context.path(stored.blobs["state"])))
        context.progress(f"Fitting {variant.id} on the whole log", 1, 1)
        return Fitted(variant.id, model, self.fold)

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


def variants_to_launch(context: Context, names: Sequence[str]) -> tuple[list[Variant], list[str]]:
    """The named variants or else the shortlist's, and a warning for each of those that cannot be fitted here."""
    known = load_variants(context, "recommender")
    if not known:
        raise UserError(f"{context.study_path}: only recommenders make lists, and it has none. Add [[models]].")
    decided = None if names else context.find(verdict)
    if not (wanted := names or (decided and decided.table("shortlist")["variant"].to_pylist())):
        raise UserError(f"{context.store_location} holds no shortlist. Run `recsys run` first, or name a --variant.")
    by_id = {variant.id: variant for variant in known}
    chosen = [by_id[found] for found in dict.fromkeys(variant_id(name, known) for name in wanted)]
    fittable = [variant for variant in chosen if variant.family != MADE_ELSEWHERE]
    warnings = [
        f"{variant.id} is a file of lists that were made elsewhere, so it cannot be fitted on the whole log."
        for variant in chosen
        if variant not in fittable
    ]
    if warnings and (names or not fittable):
        raise UserError(f"{warnings[0]} Name another --variant.")
    return fittable, warnings
