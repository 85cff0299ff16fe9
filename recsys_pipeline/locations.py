"""Paths and URLs alike, through fsspec."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from glob import has_magic
from pathlib import PurePosixPath
from typing import Any

from recsys_pipeline.errors import UserError


def is_url(location: object) -> bool:
    return "://" in str(location)


def resolve(location: str, folder: str) -> str:
    return location if is_url(location) else os.path.abspath(os.path.join(folder, os.path.expanduser(location)))


@contextmanager
def filesystem(location: str) -> Iterator[Any]:
    """Inside the block, a remote service's failure becomes a message that names the location."""
    from fsspec.core import url_to_fs

    try:
        yield url_to_fs(location if is_url(location) else "/", use_listings_cache=False)[0]
    except ImportError:
        raise UserError(f"{location}: S3 needs an extra. Install 'recsys-pipeline[s3]'.") from None
    except Exception as error:  # each service's client has errors of its own
        if isinstance(error, UserError) or not is_url(location):
            raise
        raise UserError(f"{location}: {error}. Check the address and your credentials.") from None


def matching_files(location: str, names: Sequence[str], nested: bool = True) -> list[str]:
    """A file, a glob's files, or those of a folder whose names match. A folder's hidden files are not its data."""
    with filesystem(location) as files:
        if files.exists(location) or not has_magic(location):
            tops = [location] if files.exists(location) else []
        else:
            tops = files.glob(location)
        found = []
        for top in tops:
            if not files.isdir(top):
                found.append(top)
                continue
            depth = len(PurePosixPath(files.info(top)["name"]).parts)
            for path in files.find(top, maxdepth=None if nested else 1):
                parts = PurePosixPath(path).parts[depth:]
                if not any(part[0] in "._" for part in parts) and any(fnmatch(parts[-1], name) for name in names):
                    found.append(path)
        return sorted(files.unstrip_protocol(path) if is_url(location) else path for path in found)


def version_of(location: str) -> str:
    """Changes whenever the file is written, and costs no read."""
    with filesystem(location) as files:
        info = files.info(location)
    return f"{info['size']}/{info.get('ETag') or info.get('mtime')}"
