"""What the Dagster UI shows of a manifest."""

import os
from collections.abc import Sequence
from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from recsys_pipeline.pipeline import markdown
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.stages.report import report
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.store.store import REPORT, Store

PREVIEW_ROWS = 8
REPORT_URL = "RECSYS_REPORT_URL"


def describe(store: Store, stage: AnyStage, manifests: Sequence[Manifest], reason: str | None) -> dict[str, Any]:
    """Row counts, notes and warnings, with the schema and a preview of the first table that has rows."""
    metadata: dict[str, Any] = {"status": f"built, because {reason}" if reason else "already up to date"}
    if len(manifests) != 1:
        return metadata | {"partitions in the store": len(manifests)}
    (manifest,) = manifests
    tables = [name for name in manifest.tables if not name.startswith("_")]
    metadata |= {f"rows in {name}": manifest.rows(name) for name in tables}
    if main := next((name for name in tables if manifest.rows(name)), None):
        file = pq.ParquetFile(store.path(next(file for file in manifest.tables[main] if file.rows)))
        columns = [dg.TableColumn(field.name, str(field.type)) for field in file.schema_arrow]
        metadata["dagster/row_count"] = manifest.rows(main)
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
        metadata["preview"] = dg.MetadataValue.md(markdown.table(next(file.iter_batches(PREVIEW_ROWS)).to_pylist()))
    for name, note in manifest.notes.items():
        if not name.startswith("_"):
            metadata[name] = dg.MetadataValue.md(note) if isinstance(note, str) else note
    if manifest.warnings:
        metadata["warnings"] = dg.MetadataValue.text("\n".join(manifest.warnings))
    return metadata | (report_links(store) if stage is report else {})


def report_links(store: Store) -> dict[str, Any]:
    """A browser follows no link from the UI to a file, so `recsys ui` serves the report and names its address."""
    links: dict[str, Any] = {"path": dg.MetadataValue.path(f"{store.location}/{REPORT}")}
    if url := os.environ.get(REPORT_URL):
        links["open the report"] = dg.MetadataValue.url(url)
    return links


def check_fields(check: Check) -> dict[str, Any]:
    return {
        "check_name": check.name,
        "passed": check.passed,
        "description": check.message,
        "severity": dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
        "metadata": check.figures,
    }
