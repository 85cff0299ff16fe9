"""What the Dagster UI shows of a manifest. Dagster keeps it for good, so it holds no user's id, history or cell."""

import os
from collections.abc import Sequence
from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from recsys_pipeline.pipeline.engine import markdown
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.privacy import without_cells
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.store.store import REPORT, Store
from recsys_pipeline.store.tables import read_table

PREVIEW_ROWS = 8
PERSONAL_COLUMNS = {"user_id", "session_id", "query_id", "reason"}  # the reason for a fault can quote anything
REPORT_URL = "RECSYS_REPORT_URL"


def describe(store: Store, stage: AnyStage, manifests: Sequence[Manifest], reason: str | None) -> dict[str, Any]:
    """Row counts, notes and warnings, with the schema and a preview of the first table that has rows."""
    status = f"built, because {without_cells(reason)}" if reason else "already up to date"
    metadata: dict[str, Any] = {"status": status}
    if len(manifests) != 1:
        return metadata | {"partitions in the store": len(manifests)}
    (manifest,) = manifests
    if stage.asset is verdict:
        metadata = {"decision": _decision(store, manifest), **metadata}
    tables = [name for name in manifest.tables if not name.startswith("_")]
    metadata |= {f"rows in {name}": manifest.rows(name) for name in tables}
    if main := next((name for name in tables if manifest.rows(name)), None):
        file = pq.ParquetFile(store.path(next(file for file in manifest.tables[main] if file.rows)))
        columns = [dg.TableColumn(field.name, str(field.type)) for field in file.schema_arrow]
        metadata["dagster/row_count"] = manifest.rows(main)
        if stage.asset is not verdict:  # the UI shows it above all else, and the decision would be off the screen
            metadata["dagster/column_schema"] = dg.TableSchema(columns)
        if PERSONAL_COLUMNS.isdisjoint(file.schema_arrow.names):
            rows = next(file.iter_batches(PREVIEW_ROWS)).to_pylist()
            metadata["preview"] = dg.MetadataValue.md(markdown.table(rows))
    for name, note in manifest.notes.items():
        if not name.startswith("_"):
            metadata[name] = dg.MetadataValue.md(note) if isinstance(note, str) else note
    if manifest.warnings:
        metadata["warnings"] = dg.MetadataValue.text("\n".join(map(without_cells, manifest.warnings)))
    return metadata


def _decision(store: Store, manifest: Manifest) -> str:
    """The verdict's first sentence. As plain text it shows in place, where Markdown lies behind a link."""
    return read_table(store.paths([manifest], "verdict"))["sentence"][0].as_py()


def report_links(store: Store) -> dict[str, Any]:
    """A browser follows no link from the UI to a file, so `recsys ui` serves the report and names its address.

    They belong to the asset's definition. An event would keep the address after the server has moved.
    """
    links: dict[str, Any] = {"path": dg.MetadataValue.path(f"{store.location}/{REPORT}")}
    if url := os.environ.get(REPORT_URL):
        links["open the report"] = dg.MetadataValue.url(url)
    return links


def check_fields(check: Check) -> dict[str, Any]:
    return {
        "check_name": check.name,
        "passed": check.passed,
        "description": without_cells(check.message),
        "severity": dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        "metadata": check.figures,
    }
