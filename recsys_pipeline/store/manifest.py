"""The record that makes a result exist."""

from typing import Any, Literal, TypeAlias

from pydantic import BaseModel

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.hashing.opened import Opened, have_changed

Scope: TypeAlias = Literal["study", "week", "fold"]  # what an asset is partitioned by


class StoredFile(BaseModel, frozen=True):
    name: str  # relative to the store; its stem is the hash of its content
    rows: int = 0


class Check(BaseModel, frozen=True):
    name: str
    passed: bool
    message: str
    blocking: bool = True  # otherwise a failure is a warning
    figures: dict[str, float] = {}  # for the Dagster UI to plot


class OpenedFiles(BaseModel):
    """What a user's code opened for a piece of cached work. That is known only afterwards, so no key can hold it."""

    digests: Opened = {}
    beside: str = ""  # the study's folder. In a copy of that, the same code would open the copied files

    def are_unchanged(self, folder: str) -> bool:
        return not self.digests or (self.beside == folder and not have_changed(self.digests))


class Manifest(BaseModel):
    """One asset partition, or one cached piece of work. Tables named `_...` are internal."""

    reads: dict[str, str] = {}  # each question that its stage asked, with the hash of the answer
    fingerprint: str = ""  # of all those
    cached_work: dict[str, list[str]] = {}  # the keys of the trials and parsed files behind it
    scope: Scope = "study"
    tables: dict[str, list[StoredFile]] = {}
    blobs: dict[str, StoredFile] = {}
    details: dict[str, Any] = {}  # small results that later stages read
    notes: dict[str, Any] = {}  # for people only, such as timings: no later stage depends on them
    checks: list[Check] = []
    warnings: list[str] = []
    complete: bool = True  # if not, the next run tries again
    opened: OpenedFiles = OpenedFiles()

    @property
    def files(self) -> list[StoredFile]:
        return [*(file for files in self.tables.values() for file in files), *self.blobs.values()]

    @property
    def digest(self) -> str:
        """The hash of the content, which is all that later stages depend on."""
        files = self.model_dump(include={"tables", "blobs"})  # much quicker than one file at a time
        return fingerprint(files["tables"], files["blobs"], self.details, self.warnings)

    def rows(self, table: str) -> int:
        return sum(file.rows for file in self.tables.get(table, []))

    def add(self, table: str, *files: StoredFile) -> None:
        self.tables.setdefault(table, []).extend(files)
