"""A study with its store: what every stage and command starts from."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.choices import CHOICES
from recsys_pipeline.splits.calendar import ALL, Window, week_partitions, window_of, windows
from recsys_pipeline.sql import limit_memory
from recsys_pipeline.store.manifest import Manifest, Scope, StoredFile
from recsys_pipeline.store.remote import open_store
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.study.study import load_study
from recsys_pipeline.user_code import look_beside

if TYPE_CHECKING:
    from recsys_pipeline.sweep.cluster import DaskPool
    from recsys_pipeline.sweep.pool import LocalPool

Progress: TypeAlias = Callable[[str, int, int], None]  # what is being done, how much of it is, and of how many


CALENDAR = "log_files"  # the asset whose facts hold a `LogCalendar`


class LogCalendar(BaseModel):
    """The facts of the log that decide which weeks and folds there are."""

    weeks: list[str]
    last_day: date | None


class Project:
    def __init__(self, study_path: Path, store: str | Path | None = None) -> None:
        self.study_path = Path(os.path.abspath(study_path))
        self.study = load_study(study_path, CHOICES)
        self.store = open_store(store or self.study_path.parent / ".recsys" / study_path.stem)
        look_beside(str(self.study_path.parent))
        limit_memory(self.study.compute.memory_gb)
        self.progress: Progress = lambda label, done, total: None
        self.fitted: set[str] = set()  # the keys of the trials that this process has run
        self._pool: LocalPool | DaskPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    @property
    def pool(self) -> "LocalPool | DaskPool":
        from recsys_pipeline.sweep.cluster import DaskPool
        from recsys_pipeline.sweep.pool import LocalPool

        if self._pool is None or self._pool.closed:
            compute = self.study.compute
            self._pool = DaskPool(compute) if compute.dask else LocalPool(compute)
        return self._pool

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.store.writing(lambda: self.progress("Waiting for another run on this store", 0, 1)) as is_outermost:
            if is_outermost:
                look_beside(str(self.study_path.parent))
            yield

    def weeks(self) -> dict[str, list[str]]:
        """Each weekly partition's weeks. There are none until the log has been read."""
        calendar = self._calendar()
        return week_partitions(calendar.weeks) if calendar else {}

    def windows(self) -> list[Window]:
        """The study's current folds, oldest first."""
        calendar = self._calendar()
        return windows(self.study, calendar.last_day) if calendar else []

    def window(self, fold: str) -> Window:
        """Any fold's window. One that a backfill adds, outside the study's last few, never counts in a verdict."""
        current = {window.fold: window for window in self.windows()}
        return current.get(fold) or window_of(self.study, fold, "backfill")

    def keys(self, scope: Scope) -> list[str]:
        """The current partitions of an asset."""
        if scope == "week":
            return list(self.weeks())
        return [window.fold for window in self.windows()] if scope == "fold" else [ALL]

    def require(self, asset: str, key: str = ALL) -> Manifest:
        if manifest := self.store.manifest(asset, key):
            return manifest
        raise self.missing(asset, key)

    def missing(self, asset: str, key: str) -> UserError:
        where = asset if key == ALL else f"{asset} for {key}"
        return UserError(
            f"{self.store.root}: {where} is missing or failed its checks. Materialize it, or `recsys run`."
        )

    def table(self, asset: str, table: str, key: str = ALL) -> pa.Table:
        """One table of one asset partition."""
        return read_table(self.store.paths([self.require(asset, key)], table))

    def manifests(self, history: bool = False) -> dict[tuple[str, str], Manifest]:
        """By asset and key, all that is current. With `history`, the folds that no longer are as well."""
        scopes: tuple[Scope, ...] = ("study", "week", "fold")
        current = {scope: set(self.keys(scope)) for scope in scopes}
        return {
            (asset, key): manifest
            for asset in self.store.assets()
            if not asset.startswith("_")
            for key in self.store.keys(asset)
            if (manifest := self.store.manifest(asset, key))
            and (key in current[manifest.scope] or (history and manifest.scope == "fold"))
        }

    def table_files(self, history: bool = False, assets: Collection[str] | None = None) -> dict[str, list[StoredFile]]:
        """Each table that users can query, with its files from every asset (or from these) that adds to it."""
        tables: dict[str, list[StoredFile]] = {}
        for (asset, _), manifest in self.manifests(history).items():
            for table, files in manifest.tables.items():
                if files and not table.startswith("_") and (assets is None or asset in assets):
                    tables.setdefault(table, []).extend(files)
        return dict(sorted(tables.items()))

    def warnings(self) -> list[str]:
        """Every warning of the current results, once, with the folds that it concerns."""
        folds: dict[str, list[str]] = {}
        for (_, key), manifest in self.manifests().items():
            # A check may repeat the result's warnings, a line for each.
            said = {line for warning in manifest.warnings for line in warning.splitlines()}
            failed = [check.message for check in manifest.checks if not check.passed]
            for warning in [*manifest.warnings, *(text for text in failed if not said.issuperset(text.splitlines()))]:
                folds.setdefault(warning, []).extend([key] if key != ALL else [])
        return [f"{', '.join(keys)}: {warning}" if keys else warning for warning, keys in folds.items()]

    def _calendar(self) -> LogCalendar | None:
        log = self.store.manifest(CALENDAR, ALL)
        return LogCalendar.model_validate(log.details) if log else None
