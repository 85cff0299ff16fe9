"""What the Dagster UI shows of a manifest."""

from typing import Any

import dagster as dg
import pyarrow.parquet as pq

from recsys_pipeline.pipeline import markdown
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.store.store import Store

PREVIEW_ROWS = 8


def describe(store: Store, manifest: Manifest, built: bool) -> dict[str, Any]:
    """Row counts, notes and warnings, with the schema and a preview of the first table that has rows."""
    tables = [name for name in manifest.tables if not name.startswith("_")]
    metadata: dict[str, Any] = {"status": "built" if built else "already up to date"}
    metadata |= {f"rows in {name}": manifest.rows(name) for name in tables}
    if main := next((name for name in tables if manifest.rows(name)), None):
        file = pq.ParquetFile(store.path(next(file for file in manifest.tables[main] if file.rows)))
        columns = [dg.TableColumn(field.name, str(field.type)) for field in file.schema_arrow]
        metadata["dagster/row_count"] = manifest.rows(main)
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
        metadata["preview"] = dg.MetadataValue.md(markdown.table(next(file.iter_batches(PREVIEW_ROWS)).to_pylist()))
    notes = {name: note for name, note in manifest.notes.items() if not name.startswith("_")}
    metadata |= {name: dg.MetadataValue.md(n) if isinstance(n, str) else n for name, n in notes.items()}
    if manifest.warnings:
        metadata["warnings"] = dg.MetadataValue.text("\n".join(manifest.warnings))
    return metadata


def check_result(asset: str, check: Check) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        asset_key=asset, check_name=check.name, passed=check.passed, description=check.message, severity=severity
    )
