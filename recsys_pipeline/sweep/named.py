"""The built-in sweeps, which an entry such as `sweep = "media"` stands for."""

import tomllib
from importlib.resources import files
from typing import Any

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.study.study import Study

SWEEPS = ("classic", "quick", "repeat-purchases", "sessions", "media", "untimed-ratings", "item-page", "rules")
DEFAULT_SWEEPS = ({"sweep": "classic"}, {"sweep": "rules"})


def model_grids(study: Study) -> list[dict[str, Any]]:
    """The study's [[models]], with each named sweep spelled out. With no models and no rankers, the default ones."""
    grids: list[dict[str, Any]] = []
    for entry in study.models or (() if study.rankers else DEFAULT_SWEEPS):
        is_sweep = "sweep" in entry and "family" not in entry  # a user's model may have a parameter of that name
        grids += _sweep(entry, study) if is_sweep else [entry]
    return grids


def sweep_warnings(study: Study) -> list[str]:
    if {"sweep": "repeat-purchases"} not in study.models or study.split.allows_repeats:
        return []
    return [
        'The sweep "repeat-purchases" runs without its habit models, as the split forbids repeats. '
        "Set split.repeats = true to try them."
    ]


def _sweep(entry: dict[str, Any], study: Study) -> list[dict[str, Any]]:
    name = entry["sweep"]
    if name not in SWEEPS:
        raise UserError(f"[[models]] unknown sweep {name!r}. {suggest(str(name), SWEEPS)}")
    if others := sorted(set(entry) - {"sweep"}):
        raise UserError(f"[[models]] an entry with a sweep takes no `{others[0]}`. Give that an entry of its own.")
    sweep = tomllib.loads(files(__package__).joinpath("sweeps", f"{name}.toml").read_text())
    roles = study.items.roles if study.items else {}
    has = {
        "times": study.log.columns.time is not None,
        "repeats": study.split.allows_repeats,
        "content": any(roles.get(role) for role in ("title", "text", "categories", "vector")),
    }
    if name == "item-page" and not study.split.is_item_page:
        raise UserError('[[models]] the sweep "item-page" is for that protocol. Set split.protocol = "item-page".')
    if "times" in sweep.get("needs", ()) and not has["times"]:
        raise UserError(
            f'[[models]] the sweep "{name}" learns from the order of events, but this log has no times. '
            'Name a `time` column in log.columns, or write sweep = "untimed-ratings".'
        )
    # An entry's own `needs` leaves it out of a study that it does not suit.
    return [grid for grid in sweep["models"] if all(has[need] for need in grid.pop("needs", ()))]
