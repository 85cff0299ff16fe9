"""A store on S3, with a local mirror. Files never change, so the mirror of one is never out of date."""

import os
from pathlib import Path

from recsys_pipeline.locations import filesystem, is_url
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.store.store import Store


def open_store(location: str | Path) -> Store:
    return RemoteStore(str(location)) if is_url(location) else Store(Path(location))


class RemoteStore(Store):
    """Writes go to the bucket first, files before their manifest. Files are fetched when first needed."""

    def __init__(self, url: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._url = url.rstrip("/")
        self.root = cache / "recsys-pipeline" / fingerprint(self._url, os.environ.get("AWS_ENDPOINT_URL"))
        self.refresh()
        super().__init__(self.root)

    @property
    def location(self) -> str:
        return self._url

    def refresh(self) -> None:
        with filesystem(self._url) as bucket:
            prefix = bucket._strip_protocol(self._url) + "/"
            paths = [*bucket.find(prefix + "manifests/"), *bucket.glob(prefix + "store.json")]
            contents = bucket.cat(paths) if paths else {}
            self._uploaded = {path.removeprefix(prefix) for path in bucket.find(prefix + "files/")}
        wanted = {self.root / path.removeprefix(prefix): content for path, content in contents.items()}
        for path in {*self.root.glob("manifests/*/*.json"), self.root / "store.json"} - set(wanted):
            super().remove(path)
        for path, content in wanted.items():
            if not path.exists() or path.read_bytes() != content:
                super().replace(path, content)

    def replace(self, path: Path, content: bytes) -> None:
        with filesystem(self._url) as bucket:
            bucket.pipe_file(self._remote(path), content)
        super().replace(path, content)

    def remove(self, path: Path) -> None:
        name = path.relative_to(self.root).as_posix()
        if path.exists() or name in self._uploaded:
            with filesystem(self._url) as bucket:
                bucket.rm_file(self._remote(path))
        self._uploaded.discard(name)
        super().remove(path)

    def stored_files(self) -> dict[str, int]:
        with filesystem(self._url) as bucket:
            prefix = bucket._strip_protocol(self._url) + "/"
            found = bucket.find(prefix + "files/", detail=True)
        return super().stored_files() | {path.removeprefix(prefix): info["size"] for path, info in found.items()}

    def is_intact(self, file: StoredFile) -> bool:
        if file.name not in self._uploaded:
            return False
        if not super().is_intact(file):
            with filesystem(self._url) as bucket, self._scratch() as scratch:
                bucket.get_file(f"{self._url}/{file.name}", str(scratch))
                (self.root / file.name).parent.mkdir(parents=True, exist_ok=True)
                scratch.replace(self.root / file.name)
        return super().is_intact(file)

    def _keep(self, scratch: Path, kind: str, suffix: str, rows: int) -> StoredFile:
        file = super()._keep(scratch, kind, suffix, rows)
        with filesystem(self._url) as bucket:
            bucket.put_file(str(self.root / file.name), f"{self._url}/{file.name}")
        self._uploaded.add(file.name)
        return file

    def _remote(self, path: Path) -> str:
        return f"{self._url}/{path.relative_to(self.root).as_posix()}"
