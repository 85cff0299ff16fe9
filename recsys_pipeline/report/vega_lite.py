"""Vega-Lite specifications as plain dictionaries. A library for them would be most of a small report's time."""

import json
from collections.abc import Sequence
from typing import Any, TypeAlias

import pandas as pd

Spec: TypeAlias = dict[str, Any]
Channel: TypeAlias = str | Spec | list[str | Spec]

TYPES = {"Q": "quantitative", "N": "nominal", "O": "ordinal", "T": "temporal"}


def field(typed_name: str, **settings: object) -> Spec:
    """A column, as in `low:Q`. Without a type it is the far end of a range, which has the near end's."""
    name, _, kind = typed_name.partition(":")
    return {"field": name} | ({"type": TYPES[kind]} if kind else {}) | settings


def mark(kind: str, look: Spec | None = None, /, **channels: Channel) -> Spec:
    """One layer of a chart. Text in place of a channel is a `field` with no settings."""
    return {"mark": {"type": kind, **(look or {})}, "encoding": {name: _spelled(to) for name, to in channels.items()}}


def _spelled(channel: Channel) -> object:
    if isinstance(channel, list):
        return [_spelled(part) for part in channel]
    return field(channel) if isinstance(channel, str) else channel


def draw(rows: pd.DataFrame, *layers: Spec) -> Spec:
    """Layers that share these rows, the last on top."""
    values = json.loads(rows.to_json(orient="records", double_precision=6))
    return {"data": {"values": values}} | layered(*layers)


def layered(*layers: Spec) -> Spec:
    return {"layer": list(layers)}


def only(condition: str, layer: Spec) -> Spec:
    """The layer, for the rows that meet a Vega expression."""
    return layer | {"transform": [{"filter": condition}, *layer.get("transform", [])]}


def menu(name: str, label: str, options: Sequence[object], first: object) -> Spec:
    """A parameter that the reader sets, and that expressions know by its name."""
    return {"name": name, "value": first, "bind": {"input": "select", "options": list(options), "name": label}}
