"""Presets: parts of a study for well-known formats. Each is a TOML file here, and the study's own keys win."""

import os
import tomllib
from fnmatch import fnmatch
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.locations import matching_files, resolve
from recsys_pipeline.study.section import as_list

PRESETS = sorted(file.name.removesuffix(".toml") for file in files(__package__).iterdir() if ".toml" in file.name)
COMPANIONS = ("items", "users", "tests")  # optional files that lie beside the log


def load_preset(name: str) -> dict[str, Any]:
    if name not in PRESETS:
        raise UserError(f"there is no preset '{name}'. {suggest(name, PRESETS)}")
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def apply_preset(content: dict[str, Any], folder: str) -> dict[str, Any]:
    """The study's content on top of its preset, if it names one."""
    log = content.get("log")
    if not isinstance(log, dict) or "preset" not in log or not log.get("path"):
        return content
    preset = load_preset(str(log["preset"]))
    first = resolve(str(as_list(log["path"])[0]), folder)
    beside, nested = _home_of(first, as_list(log.get("files", preset["log"].get("files", "*"))))
    for pattern, keys in preset.pop("edition", {}).items():
        if any(PurePath(file).match(pattern) for file in matching_files(beside, ["*"], nested)):
            preset = _override(preset, keys)
    for name in set(COMPANIONS) & set(preset):
        given = content.get(name)
        if isinstance(given, dict) and "columns" in given:  # the user's own table, in a format of its own
            del preset[name]
            continue
        found = [
            source | {"path": paths}
            for source in as_list(preset.pop(name))
            if (paths := matching_files(beside, as_list(source["files"]), nested)) or given
        ]
        if found:
            preset[name] = found if name == "tests" else found[0]
    return _override(preset, content)


def _home_of(location: str, names: list[str]) -> tuple[str, bool]:
    """The folder in which a log's companions lie, and whether they may lie in its subfolders."""
    files = matching_files(location, names)
    names_the_files = (
        not files or files == [location] or any(fnmatch(PurePath(file).name, PurePath(location).name) for file in files)
    )
    return (os.path.dirname(location), False) if names_the_files else (location, True)


def _override(preset: dict[str, Any], content: dict[str, Any]) -> dict[str, Any]:
    """A stated encoding or quoting holds for all of a table's files, whatever the preset says of some."""
    for name, keys in content.items():
        if isinstance(keys, dict) and isinstance(preset.get(name), dict):
            for file_keys in preset[name].get("by_file", {}).values():
                for key in {"encoding", "quote", "escape"} & set(keys):
                    file_keys.pop(key, None)
    return _merge(preset, content)


def _merge(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merge(under.get(key), value) for key, value in over.items()}
    return over
