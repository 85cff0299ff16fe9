"""Variants under their short labels, and with their part in the verdict."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from recsys_pipeline.report.blocks import Chart
from recsys_pipeline.report.charts import rows_height
from recsys_pipeline.report.vega_lite import Spec, field
from recsys_pipeline.verdict.wording.labels import Labels


class Naming:
    """Sections work with ids. The template passes what they yield through this."""

    def __init__(self, labels: Labels, roles: Mapping[str, str]) -> None:
        self._labels, self.roles = labels, roles
        self.pieces, self.short = labels.pieces, labels.short

    def marked(self, text: str) -> str:
        return self.short(text) + (f" ({self.roles[text]})" if text in self.roles else "")

    def spec(self, chart: Chart) -> Spec:
        height = {"height": rows_height(pd.Series([*map(self.marked, chart.rows)]))} if chart.rows else {}
        return dict(self._parts(chart.spec)) | height

    def _parts(self, part: Spec) -> Iterator[tuple[str, Any]]:
        """A tooltip that names a variant gets its id as well."""
        for key, value in part.items():
            if key == "data":
                yield key, {"values": [self._row(row) for row in value["values"]]}
            elif key == "tooltip" and field("variant:N") in value:
                yield key, [*value, field("variant_id:N", title="id")]
            elif key == "layer":
                yield key, [dict(self._parts(layer)) for layer in value]
            elif key == "title" and value:
                yield key, self.short(value)
            else:
                yield key, dict(self._parts(value)) if isinstance(value, dict) else value

    def _row(self, row: Spec) -> Spec:
        shown = {key: self.short(value) if isinstance(value, str) else value for key, value in row.items()}
        return shown | ({"variant": self.marked(name), "variant_id": name} if (name := row.get("variant")) else {})
