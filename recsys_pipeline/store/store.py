"""The store on disk.

    store.json                      the format version
    files/<table>/<hash>.parquet    never changed once written
    manifests/<asset>/<key>.json    written last, by rename

A reader goes through a manifest, so it sees a whole result or none, whatever writers do meanwhile.
"""

import json
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import DIGEST_LENGTH, file_digest, move_with_digest
from recsys_pipeline.store.manifest import Manifest, StoredFile

FORMAT_VERSION = 1
MARKER, REPORT, INSPECTOR = "store.json", "report.html", "inspector.html"
PARSED = "_parsed_files"  # the cache of the user's files
SCRATCH = "partial-"
DOWNLOADS = "scratch/downloads"
ROWS_WORTH_A_THREAD = 100_000
DIGEST = f"[0-9a-f]{{{DIGEST_LENGTH}}}"
STORED_FILE = re.compile(rf"files/[^/]+/{DIGEST}\.\w+")


class Store:
    """It may share its folder with the user's files, so it deletes and overwrites only what it can tell is its own."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        if (version := self._format()) and version > FORMAT_VERSION:
            raise UserError(
                f"{self.location}: this store has format {version}, newer than this release's {FORMAT_VERSION}. "
                "Upgrade recsys-pipeline, or pass another --store."
            )

    @property
    def location(self) -> str:
        """What `--store` takes to open this store."""
        return str(self.root)

    def create(self) -> None:
        """Make the store, or give it back its marker. A folder in which it would need the user's names is refused."""
        try:
            if self._format():
                return
            has_results = any(self.manifest(asset, key) for asset in self.assets() for key in self.keys(asset))
            taken = None if has_results else next(filter(self._is_taken, [MARKER, REPORT, "files", "manifests"]), None)
            if taken and not self._format():  # another process may just have made the store
                raise UserError(f"{self.location} is no store, but has `{taken}`. Pass an empty --store.")
            self.replace(self.root / MARKER, json.dumps({"format": FORMAT_VERSION}).encode())
        except OSError as error:
            raise UserError(f"{self.root}: cannot write the store ({error.strerror}). Pass --store DIR.") from None

    @contextmanager
    def writing(self, on_wait: Callable[[], None]) -> Iterator[bool]:
        """One writer at a time, so a second waits. Gives whether this is the outermost block.

        The system frees the lock of a process that is killed.
        """
        self.create()
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "writing.lock", is_singleton=True)
        is_outermost = not lock.is_locked
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            yield is_outermost
        finally:
            lock.release()

    def write(self, table: str, rows: pa.Table | pa.RecordBatchReader) -> StoredFile:
        """Store a table. It stays invisible until a manifest names it."""
        batches = rows.combine_chunks().to_batches() if isinstance(rows, pa.Table) else rows
        count, schema = 0, rows.schema.remove_metadata()
        text = [field.name for field in schema if not pa.types.is_primitive(field.type)]
        with self.scratch() as scratch:
            writer = pq.ParquetWriter(scratch, schema, compression="zstd", use_dictionary=text)
            with writer, ThreadPoolExecutor(1) as aside:
                writing: Future[None] | None = None
                for batch in batches:
                    if writing:
                        writing.result()
                    if batch.num_rows < ROWS_WORTH_A_THREAD:
                        writer.write_batch(batch)
                    else:  # it is written while the next is made
                        writing = aside.submit(writer.write_batch, batch)
                    count += batch.num_rows
                if writing:
                    writing.result()
            return self._keep(scratch, table, ".parquet", count)

    def write_bytes(self, kind: str, content: bytes, suffix: str, rows: int = 0) -> StoredFile:
        with self.scratch() as scratch:
            scratch.write_bytes(content)
            return self._keep(scratch, kind, suffix, rows)

    def replace(self, path: Path, content: bytes) -> None:
        """Write a file under the store's root in one step."""
        with self.scratch() as scratch:
            scratch.write_bytes(content)
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.replace(path)

    def publish(self, asset: str, key: str, manifest: Manifest) -> None:
        self.replace(self._manifest_path(asset, key), manifest.model_dump_json(indent=1).encode())

    def revoke(self, asset: str, key: str) -> None:
        """A file that is no manifest may be the user's, and stays."""
        if self.manifest(asset, key):
            self.remove(self._manifest_path(asset, key))

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def stored_files(self) -> dict[str, int]:
        """The size of every file that the store has written, whether or not a manifest names it."""
        names = {path.relative_to(self.root).as_posix(): path for path in self.root.glob("files/*/*")}
        return {name: path.stat().st_size for name, path in names.items() if STORED_FILE.fullmatch(name)}

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A path for a working file. What a killed run leaves there goes with `recsys clean`."""
        path = self.root / "scratch" / f"{SCRATCH}{uuid.uuid4().hex}"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def clear_scratch(self) -> None:
        for path in self.root.glob(f"scratch/{SCRATCH}*"):
            if re.fullmatch(SCRATCH + DIGEST, path.name):
                path.unlink(missing_ok=True)
        for folder in self.root.glob(f"{DOWNLOADS}/*"):
            if re.fullmatch(DIGEST, folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    def manifest(self, asset: str, key: str) -> Manifest | None:
        """None where it is missing or damaged. Callers share it, so none may change it."""
        return _parse_manifest(self._read(self._manifest_path(asset, key)) or b"")

    def reusable(self, asset: str, key: str) -> Manifest | None:
        """The manifest, provided that all its files are intact."""
        manifest = self.manifest(asset, key)
        return manifest if manifest and all(map(self.is_intact, manifest.files)) else None

    def assets(self) -> list[str]:
        return sorted(path.name for path in self.root.joinpath("manifests").glob("*"))

    def keys(self, asset: str) -> list[str]:
        return sorted(path.stem for path in self.root.joinpath("manifests", asset).glob("*.json"))

    def is_intact(self, file: StoredFile) -> bool:
        path = self.root / file.name
        return path.is_file() and file_digest(path) == path.stem

    def path(self, file: StoredFile) -> str:
        """A local path from which the file can be read."""
        if not self.is_intact(file):
            raise UserError(f"{self.root / file.name} is damaged or missing. `recsys run` rebuilds it.")
        return str(self.root / file.name)

    def paths(self, manifests: Iterable[Manifest], table: str) -> list[str]:
        return [self.path(file) for manifest in manifests for file in manifest.tables.get(table, [])]

    def _read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def _format(self) -> int | None:
        """None where the marker is missing or damaged."""
        try:
            return int(json.loads(self._read(self.root / MARKER) or b"")["format"])
        except (ValueError, KeyError, TypeError):
            return None

    def _is_taken(self, name: str) -> bool:
        """Whether something under this name, in a folder with no marker and no results, is someone else's."""
        path = self.root / name
        if not path.is_dir():
            return bool(self._read(path))
        leaves = (entry for entry in path.rglob("*") if entry.is_file() or not any(entry.iterdir()))
        return any(not STORED_FILE.fullmatch(leaf.relative_to(self.root).as_posix()) for leaf in leaves)

    def _manifest_path(self, asset: str, key: str) -> Path:
        return self.root / "manifests" / asset / f"{key}.json"

    def _keep(self, scratch: Path, kind: str, suffix: str, rows: int) -> StoredFile:
        name = f"files/{kind.lstrip('_')}/{file_digest(scratch)}{suffix}"
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        move_with_digest(scratch, self.root / name)
        return StoredFile(name=name, rows=rows)


@lru_cache(maxsize=64)
def _parse_manifest(content: bytes) -> Manifest | None:
    """That of a log with many files is long, and every week reads it."""
    try:
        manifest = Manifest.model_validate_json(content)
    except ValidationError:
        return None
    return manifest if {"fingerprint", "tables", "blobs"} <= manifest.model_fields_set else None
