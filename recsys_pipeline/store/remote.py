"""A store on S3. Files never change, so they are cached on this machine. Manifests do, so they come from the bucket."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.locations import filesystem, is_url
from recsys_pipeline.store.lease import Lease
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.store.store import INSPECTOR, MARKER, REPORT, STORED_FILE, Store


def open_store(location: str | Path) -> Store:
    return RemoteStore(str(location)) if is_url(location) else Store(Path(location))


class RemoteStore(Store):
    """Writes go to the bucket, files before their manifest. It is listed when opened, and again when locked."""

    def __init__(self, url: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._url = url.rstrip("/")
        self._lease: Lease | None = None
        self._list()
        super().__init__(cache / "recsys-pipeline" / fingerprint(self._url, os.environ.get("AWS_ENDPOINT_URL")))

    @property
    def location(self) -> str:
        return self._url

    @contextmanager
    def writing(self, on_wait: Callable[[], None]) -> Iterator[bool]:
        with super().writing(on_wait) as is_outermost:
            if not is_outermost:
                yield False
                return
            with filesystem(self._url) as bucket:
                if "s3" in bucket.protocol:  # no other service is asked for conditional writes
                    lease = Lease(bucket, f"{self._url}/writing.lease", self._cache_name())
                    lease.acquire(on_wait)
                    self._lease = lease
            try:
                self._list()
                yield True
            finally:
                with filesystem(self._url):
                    if self._lease:
                        self._lease.release()
                    self._lease = None

    def assets(self) -> list[str]:
        return sorted({name.split("/")[1] for name in self._names if name.startswith("manifests/")})

    def keys(self, asset: str) -> list[str]:
        return sorted(Path(name).stem for name in self._names if name.startswith(f"manifests/{asset}/"))

    def replace(self, path: Path, content: bytes) -> None:
        name = self._name(path)
        with filesystem(self._url) as bucket:
            self._require_lease()
            bucket.pipe_file(f"{self._url}/{name}", content)
        self._names.add(name)
        self._contents[name] = content
        if name in (REPORT, INSPECTOR):  # a browser needs it on this machine
            super().replace(path, content)

    def remove(self, path: Path) -> None:
        if (name := self._name(path)) in self._names:
            with filesystem(self._url) as bucket:
                self._require_lease()
                bucket.rm_file(f"{self._url}/{name}")
        self._names.discard(name)
        super().remove(path)

    def stored_files(self) -> dict[str, int]:
        with filesystem(self._url) as bucket:
            prefix = bucket._strip_protocol(self._url) + "/"
            found = bucket.find(prefix + "files/", detail=True)
        sizes = {path.removeprefix(prefix): info["size"] for path, info in found.items()}
        return super().stored_files() | {name: size for name, size in sizes.items() if STORED_FILE.fullmatch(name)}

    def is_intact(self, file: StoredFile) -> bool:
        if file.name not in self._names and not self._was_written_since(file):
            return False
        if not super().is_intact(file):
            with filesystem(self._url) as bucket, self.scratch() as scratch:
                bucket.get_file(f"{self._url}/{file.name}", str(scratch))
                (self.root / file.name).parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(self.root / file.name)
        return super().is_intact(file)

    def _was_written_since(self, file: StoredFile) -> bool:
        """A reader's manifest may be newer than its listing."""
        with filesystem(self._url) as bucket:
            return bool(bucket.exists(f"{self._url}/{file.name}"))

    def _list(self) -> None:
        with filesystem(self._url) as bucket:
            prefix = bucket._strip_protocol(self._url) + "/"
            paths = [*bucket.find(prefix + "manifests/"), *bucket.find(prefix + "files/")]
            paths += [prefix + name for name in (MARKER, REPORT, INSPECTOR) if bucket.exists(prefix + name)]
        self._names = {path.removeprefix(prefix) for path in paths}
        self._contents: dict[str, bytes] = {}

    def _read(self, path: Path) -> bytes | None:
        if (name := self._name(path)) not in self._names:
            return None
        if name not in self._contents:
            # An asset's manifests are mostly wanted together, and one request for many is much quicker.
            folder = name.rpartition("/")[0]
            wanted = [other for other in list(self._names) if other.startswith(f"{folder}/")] if folder else [name]
            with filesystem(self._url) as bucket:
                prefix = bucket._strip_protocol(self._url) + "/"
                found = bucket.cat_ranges([prefix + other for other in wanted], None, None, on_error="return")
                for other, content in zip(wanted, found, strict=True):
                    if isinstance(content, FileNotFoundError):  # a writer has revoked it since the listing
                        self._names.discard(other)
                    elif isinstance(content, Exception):
                        raise content
                    else:
                        self._contents[other] = content
        return self._contents.get(name)

    def _is_taken(self, name: str) -> bool:
        inside = [other for other in self._names if other.startswith(f"{name}/")]
        return bool(self._read(self.root / name)) or any(not STORED_FILE.fullmatch(other) for other in inside)

    def _keep(self, scratch: Path, kind: str, suffix: str, rows: int) -> StoredFile:
        file = super()._keep(scratch, kind, suffix, rows)
        with filesystem(self._url) as bucket:
            bucket.put_file(str(self.root / file.name), f"{self._url}/{file.name}")
        self._names.add(file.name)
        return file

    def _require_lease(self) -> None:
        if self._lease:
            self._lease.require()

    def _cache_name(self) -> str:
        """Host names repeat among containers, so each cache draws a name of its own."""
        path = self.root / "cache-name"
        with suppress(FileExistsError), path.open("x") as file:
            file.write(uuid.uuid4().hex)
        return path.read_text() or uuid.uuid4().hex

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
