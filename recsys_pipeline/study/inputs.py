"""What a study reads, found by walking its sections, so that a new section is never forgotten."""

import os
import re
from collections.abc import Iterator
from typing import Any

from recsys_pipeline.locations import is_same_file, would_match
from recsys_pipeline.study.section import Section, as_list
from recsys_pipeline.study.sources import Source
from recsys_pipeline.study.study import SIDE_FILES, Study


def sources_of(study: Study, folder: str) -> Iterator[Source]:
    """Every table and file that the study names, at any depth. `folder` is that of the study's file."""
    for part in _parts(study):
        if isinstance(part, Source):
            yield part
        elif isinstance(part, Section | dict):
            if paths := [path for path in as_list(dict(part).get("path")) if isinstance(path, str)]:
                yield Source.model_validate({"path": paths}, context={"folder": folder})
            if side_files := dict(part).get(SIDE_FILES):  # a model may read any kind of file
                yield Source.model_validate({"path": side_files, "files": ["*"]}, context={"folder": folder})


def input_at(study: Study, folder: str, file: str) -> str | None:
    """The study's input that would change if this file were written, whether or not it exists yet."""
    for source in sources_of(study, folder):
        for path in source.path:
            if would_match(path, source.files, file):
                return path
    # SQL and the parameters of users' models can name a file too.
    for text in (part for part in _parts(study) if isinstance(part, str)):
        for name in (text, *re.findall("'([^']+)'", text)):
            if any(is_same_file(os.path.join(start, os.path.expanduser(name)), file) for start in (folder, ".")):
                return name
    return None


def _parts(value: Any) -> Iterator[Any]:
    """The value, and all that it holds."""
    yield value
    if isinstance(value, Section | dict):
        value = list(dict(value).values())
    if isinstance(value, list | tuple):
        for inner in value:
            yield from _parts(inner)
