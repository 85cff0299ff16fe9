"""How `evaluate` is told to read each of its tables."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import refuse_a_password
from recsys_pipeline.study.section import explain
from recsys_pipeline.study.sources import OutsideTable

TABLES = ("recommendations", "test", "train", "items")


def options_of(table: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The keys for all tables, under those that stand below this table's name."""
    shared = {key: value for key, value in options.items() if key not in TABLES}
    specific = dict(options.get(table, {}))
    return shared | specific | {"columns": {**shared.get("columns", {}), **specific.get("columns", {})}}


def outside_table(path: str | os.PathLike[str], keys: Mapping[str, Any]) -> OutsideTable:
    refuse_a_password(os.fspath(path))
    if keys.get("separator") and not keys.get("unnest"):
        keys = {**keys, "unnest": keys["columns"].get("item", "item_id")}
    try:
        return OutsideTable.model_validate({**keys, "path": os.fspath(path)})
    except ValidationError as error:
        raise UserError(f"{os.fspath(path)}: {explain(error)}") from None
