"""Hashes of content, settings and code. A result is reused only while all three stay the same."""

import hashlib
import json
from functools import cache
from pathlib import Path

from pydantic_core import to_jsonable_python

PACKAGE = Path(__file__).parent.parent
DIGEST_LENGTH = 32


def fingerprint(*parts: object) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def file_digest(path: str | Path) -> str:
    """The hash of a file's content. A process reads each version of a file once."""
    status = Path(path).stat()
    return _digest(str(path), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _digest(path: str, version: tuple[int, ...]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


@cache
def code_version(*parts: str) -> str:
    """The hash of these sub-packages' source, or of the whole package's."""
    files = [file for part in parts or (".",) for file in sorted((PACKAGE / part).rglob("*.*"))]
    return fingerprint([file_digest(file) for file in files if file.is_file() and "__pycache__" not in file.parts])
