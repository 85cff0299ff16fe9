"""The user's files as local paths."""

from pathlib import PurePosixPath

from recsys_pipeline.locations import filesystem, is_url, version_of
from recsys_pipeline.logs.reader import find_files, without_empty_parts
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.store import DOWNLOADS, Store
from recsys_pipeline.study.sources import Source


def local_files(store: Store, source: Source) -> dict[str, str]:
    """Each of a source's files, and where to read it. A remote file is downloaded once for each version."""
    files = {location: _download(store, location) if is_url(location) else location for location in find_files(source)}
    return without_empty_parts(files)


def _download(store: Store, url: str) -> str:
    path = store.root / DOWNLOADS / fingerprint(url, version_of(url)) / PurePosixPath(url).name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(".partial")
        with filesystem(url) as files:
            files.get_file(url, str(partial))
        partial.replace(path)
    return str(path)
