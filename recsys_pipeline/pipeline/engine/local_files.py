"""The user's files and queries as local paths."""

from pathlib import Path, PurePosixPath
from weakref import WeakKeyDictionary

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.locations import download, is_url, matching_versions, version_of
from recsys_pipeline.logs.fetching import Part, fetch_query, query_versions
from recsys_pipeline.logs.reader import find_files, without_empty_parts
from recsys_pipeline.store.store import DOWNLOADS, Store
from recsys_pipeline.study.sources import Source

# A live table changes while a run reads it. So a run, which opens its store once, keeps what it first fetched.
_fetched: WeakKeyDictionary[Store, dict[str, dict[str, str]]] = WeakKeyDictionary()


def local_files(store: Store, source: Source) -> dict[str, str]:
    """Each of a source's files, and where to read it. A remote file is downloaded once for each version."""
    if source.query:
        return _fetch(store, source)
    files = {location: _download(store, location) if is_url(location) else location for location in find_files(source)}
    return without_empty_parts(files)


def source_versions(source: Source) -> dict[str, str]:
    """What changes whenever the source's rows do. No file is read for it."""
    if source.query:
        return query_versions(source, source.roles.get("time"))
    return {file: version for path in source.path for file, version in matching_versions(path, source.files).items()}


def _fetch(store: Store, source: Source) -> dict[str, str]:
    def path_of(part: Part) -> Path:
        return store.root / DOWNLOADS / fingerprint(part) / "rows.parquet"

    time, fetched = source.roles.get("time"), _fetched.setdefault(store, {})
    if (key := fingerprint(source.path, source.url_env, source.query, time)) not in fetched:
        store.create()
        fetched[key] = fetch_query(source, time, store.root / DOWNLOADS, path_of)
    return fetched[key]


def _download(store: Store, url: str) -> str:
    path = store.root / DOWNLOADS / fingerprint(url, version_of(url)) / PurePosixPath(url).name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        Path(download(url, str(path.with_name(".partial")))).replace(path)
    return str(path)
