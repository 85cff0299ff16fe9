"""The API's page. It loads nothing from elsewhere, so it works without the internet."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from jinja2 import Environment


def api_page(description: Mapping[str, Any], variant: str, example: Mapping[str, Any]) -> str:
    """`description` is the OpenAPI document, and `example` a request to start from."""
    template = Environment(autoescape=True).from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(api=description, variant=variant, example=json.dumps(example, indent=1), kind_of=_kind_of)


def _kind_of(schema: Mapping[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_kind_of, schema["anyOf"]))
    if "items" in schema:
        return f"list of {_kind_of(schema['items'])}"
    return schema["$ref"].rpartition("/")[2] if "$ref" in schema else schema.get("format", schema.get("type", "any"))
