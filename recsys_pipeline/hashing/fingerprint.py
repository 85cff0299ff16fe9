"""Hashes of settings and of files."""

import hashlib
import json
import os
from pathlib import Path

from pydantic_core import to_jsonable_python

PACKAGE = Path(__file__).parent.parent
DIGEST_LENGTH = 32

_digests: dict[tuple[object, ...], str] = {}


def fingerprint(*parts: object) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def file_digest(path: str | Path) -> str:
    """The hash of a file's content. A process reads each version of a file once."""
    if (version := _version(path)) not in _digests:
        with open(path, "rb") as file:
            _digests[version] = hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    return _digests[version]


def move_with_digest(source: Path, target: Path) -> None:
    """Rename a file that nobody else writes, without having to read it again."""
    digest = file_digest(source)
    del _digests[_version(source)]
    source.replace(target)
    _digests[_version(target)] = digest


def _version(path: str | Path) -> tuple[object, ...]:
    status = os.stat(path)
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
