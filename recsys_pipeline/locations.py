"""Paths and URLs alike, through fsspec."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any

from recsys_pipeline.errors import UserError

DELTA_LOG = "_delta_log"
FOLDER_MARKERS = ("/", "_$folder$")  # the empty objects by which S3's tools show a folder
FOLDERS_PROBED = 20
PASSWORD = r"://[^/]*:.*@|(?i:(^|[?&; ])(password|pwd)=)"
DATABASE_CURE = "For a database, put its address in an environment variable, name that in `url_env`, and add a `query`."


def is_url(location: object) -> bool:
    return "://" in str(location)


def refuse_a_password(location: str) -> None:
    """Locations are quoted in messages, tables and the report, so this comes before any of them."""
    if re.search(PASSWORD, location):
        scheme = f"{location.partition('://')[0]}://..." if re.match(r"[\w+:]+://", location) else "an address"
        raise UserError(f"{scheme} with a password is given as a path. {DATABASE_CURE}")


def resolve(location: str, folder: str) -> str:
    refuse_a_password(location)
    return location if is_url(location) else os.path.abspath(os.path.join(folder, os.path.expanduser(location)))


@contextmanager
def filesystem(location: str) -> Iterator[Any]:
    """Inside the block, a remote service's failure becomes a message that names the location."""
    from fsspec import available_protocols
    from fsspec.core import url_to_fs

    refuse_a_password(location)
    if is_url(location) and (scheme := location.partition("://")[0]).rpartition("::")[2] not in available_protocols():
        raise UserError(f"{scheme}://... is no place for files. {DATABASE_CURE}")
    try:
        yield url_to_fs(location if is_url(location) else "/", use_listings_cache=False)[0]
    except ImportError:
        raise UserError(f"{location}: S3 needs an extra. Install 'recsys-pipeline[s3]'.") from None
    except Exception as error:  # each service's client has errors of its own
        if isinstance(error, UserError) or not is_url(location):
            raise
        raise UserError(f"{location}: {error}. Check the address and your credentials.") from None


def download(url: str, path: str) -> str:
    with filesystem(url) as files:
        files.get_file(url, path)
    return path


def matching_files(location: str, names: Sequence[str], nested: bool = True) -> list[str]:
    """A file, a glob's files, or those of a folder whose names match. A folder's hidden files are not its data.

    A Delta table counts as one file, the latest commit of its log, which changes whenever the table does.
    """
    return list(matching_versions(location, names, nested))


def matching_versions(location: str, names: Sequence[str], nested: bool = True) -> dict[str, str]:
    """The `matching_files` in order, each with its `version_of`, which the listing gives without a request each."""
    with filesystem(location) as files:
        if files.exists(location):
            tops = {location: files.info(location)}
        else:
            tops = files.glob(location, detail=True) if has_magic(location) else {}
            tops = {path: info for path, info in tops.items() if not _is_hidden_from(location, path)}
        found: dict[str, dict[str, Any]] = {}
        for top, info in tops.items():
            if info["type"] == "directory" or (not is_url(location) and files.isdir(top)):
                found |= _folder_files(files, info["name"], names, nested)
            elif not top.endswith(FOLDER_MARKERS):
                found[top] = info
        _refuse_loose_parts(files, location, found)
        full_name = files.unstrip_protocol if is_url(location) else str
        return {full_name(path): _version(found[path]) for path in sorted(found)}


def _folder_files(files: Any, folder: str, names: Sequence[str], nested: bool) -> dict[str, dict[str, Any]]:
    listing = files.find(folder, maxdepth=None if nested else 1, detail=True)
    commits = {root: path for path in sorted(listing) if (root := delta_root(path))}
    found = {commit: listing[commit] for commit in commits.values()}
    for path, info in listing.items():
        parts = PurePosixPath(path).parts[len(PurePosixPath(folder).parts) :]
        if not parts or path.endswith(FOLDER_MARKERS) or path.startswith(tuple(f"{root}/" for root in commits)):
            continue
        if _is_data(parts, names):
            found[path] = info
    return found


def would_match(location: str, names: Sequence[str], file: str) -> bool:
    """Whether a file that is written there would be among the `matching_files`. Links are followed."""
    from fsspec.utils import glob_translate

    if is_url(location) != is_url(file):
        return False
    spellings = [(location, file)]
    if not is_url(file):
        spellings.append((os.path.realpath(location), os.path.realpath(file)))
    for top, path in spellings:
        pattern, parts = re.compile(glob_translate(top.rstrip("/"))), path.split("/")
        for depth in range(1, len(parts) + 1):
            start, below = "/".join(parts[:depth]), parts[depth:]
            if (start == top.rstrip("/") or pattern.match(start)) and (not below or _is_data(below, names)):
                return True
    return not is_url(file) and any(is_same_file(found, file) for found in matching_files(location, names))


def is_same_file(first: str, second: str) -> bool:
    """By whatever names. A file that does not exist is the same as none."""
    if is_url(first) or is_url(second):
        return first == second
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _is_data(parts: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a folder's file counts. `parts` is its path below that folder."""
    return not any(map(_is_hidden, parts)) and any(fnmatch(parts[-1], name) for name in names)


def _is_hidden_from(glob: str, path: str) -> bool:
    """A wildcard does not reach what Spark is still writing in `_temporary`. A pattern such as `_old*` does."""
    spelled = [part for part in resolve(glob, ".").split("/") if part.startswith((".", "_"))]
    return any(_is_hidden(name) and not any(fnmatch(name, part) for part in spelled) for name in path.split("/"))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def delta_root(path: str) -> str | None:
    """The Delta table of whose log this file is a commit."""
    commit = re.fullmatch(rf"(.*)/{DELTA_LOG}/\d{{20}}\.json", path)
    return commit[1] if commit else None


def _refuse_loose_parts(files: Any, location: str, paths: Iterable[str]) -> None:
    """Such a table keeps the files that it has replaced, and only its log says which ones count."""
    folders = {re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", path) for path in paths if path.endswith(".parquet")}
    for folder in sorted(folders)[:FOLDERS_PROBED]:
        if files.exists(f"{folder}/{DELTA_LOG}"):
            raise UserError(f"{location}: these files are parts of a Delta table. Name its folder, {folder}.")
        if files.exists(f"{folder}/.hoodie"):
            raise UserError(f"{location}: these files are parts of a Hudi table. Export it as Parquet.")


def version_of(location: str) -> str:
    """Changes whenever the file is written, and costs no read."""
    with filesystem(location) as files:
        return _version(files.info(location))


def _version(info: dict[str, Any]) -> str:
    if info.get("islink"):  # a listing describes the link, and not the file that it points to
        status = os.stat(info["name"])
        return f"{status.st_size}/{status.st_mtime}"
    return f"{info['size']}/{info.get('ETag') or info.get('mtime')}"
