"""The store on disk.

    store.json                      the format version
    files/<table>/<hash>.parquet    never changed once written
    manifests/<asset>/<key>.json    written last, by rename

A reader goes through a manifest, so it sees a whole result or none, whatever writers do meanwhile.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.store.fingerprint import file_digest
from recsys_pipeline.store.manifest import Manifest, StoredFile

FORMAT_VERSION = 1
SCRATCH = "partial-"
OWN_FOLDERS = ("files", "scratch")  # `recsys clean` deletes in them, so they must not be the user's


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self._marker = self.root / "store.json"
        if self._marker.is_file():
            version = json.loads(self._marker.read_bytes())["format"]
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{self.root}: this store has format {version}, newer than this release's {FORMAT_VERSION}. "
                    "Upgrade recsys-pipeline, or pass another --store."
                )

    @property
    def location(self) -> str:
        """What `--store` takes to open this store."""
        return str(self.root)

    def refresh(self) -> None:
        """Take in what other machines have published."""

    def create(self) -> None:
        try:
            if not self._marker.exists():
                for name in OWN_FOLDERS:
                    theirs = [own for own in self.root.glob(f"{name}/*") if not own.name.startswith(SCRATCH)]
                    if theirs and not self._marker.exists():  # another process may just have made the store
                        raise UserError(f"{self.root} is no store, but has a folder `{name}`. Pass an empty --store.")
                self.replace(self._marker, json.dumps({"format": FORMAT_VERSION}).encode())
        except OSError as error:
            raise UserError(f"{self.root}: cannot write the store ({error.strerror}). Pass --store DIR.") from None

    def write(self, table: str, rows: pa.Table | pa.RecordBatchReader) -> StoredFile:
        """Store a table. It stays invisible until a manifest names it."""
        batches = rows.combine_chunks().to_batches() if isinstance(rows, pa.Table) else rows
        count = 0
        with self._scratch() as scratch:
            with pq.ParquetWriter(scratch, rows.schema.remove_metadata(), compression="zstd") as writer:
                for batch in batches:
                    writer.write_batch(batch)
                    count += batch.num_rows
            return self._keep(scratch, table, ".parquet", count)

    def write_bytes(self, kind: str, content: bytes, suffix: str, rows: int = 0) -> StoredFile:
        with self._scratch() as scratch:
            scratch.write_bytes(content)
            return self._keep(scratch, kind, suffix, rows)

    def replace(self, path: Path, content: bytes) -> None:
        """Write a file under the store's root in one step."""
        with self._scratch() as scratch:
            scratch.write_bytes(content)
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch.replace(path)

    def publish(self, asset: str, key: str, manifest: Manifest) -> None:
        self.replace(self._manifest_path(asset, key), manifest.model_dump_json(indent=1).encode())

    def revoke(self, asset: str, key: str) -> None:
        self.remove(self._manifest_path(asset, key))

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def stored_files(self) -> dict[str, int]:
        """The size of every file, whether or not a manifest names it."""
        return {path.relative_to(self.root).as_posix(): path.stat().st_size for path in self.root.glob("files/*/*")}

    def manifest(self, asset: str, key: str) -> Manifest | None:
        try:
            return Manifest.model_validate_json(self._manifest_path(asset, key).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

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

    def _manifest_path(self, asset: str, key: str) -> Path:
        return self.root / "manifests" / asset / f"{key}.json"

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        path = self.root / "scratch" / f"{SCRATCH}{uuid.uuid4().hex}"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def _keep(self, scratch: Path, kind: str, suffix: str, rows: int) -> StoredFile:
        name = f"files/{kind.lstrip('_')}/{file_digest(scratch)}{suffix}"
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        scratch.replace(self.root / name)
        return StoredFile(name=name, rows=rows)
