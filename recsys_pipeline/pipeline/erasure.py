"""Erasing users from a store, once their rows have left the study's files."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.cleaning import clean_store
from recsys_pipeline.pipeline.engine.ownership import require_own_store
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.launches import LAUNCHES, Launch
from recsys_pipeline.store.manifest import Manifest, StoredFile
from recsys_pipeline.store.store import Store


def erase_users(project: Project, user_ids: Collection[str]) -> tuple[int, int]:
    """As `clean_store` with the history. It ends with an error unless no stored table has these users any more."""
    store, erased = project.store, pa.array(sorted(user_ids), pa.string())
    owner = "user_id" if project.study.log.columns.user else "session_id"
    with project.locked():
        require_own_store(project)
        for key in store.keys(LAUNCHES):
            _erase_from_launch(store, key, erased)
        freed = clean_store(project, history=True, dry_run=False)
        tables = [StoredFile(name=name) for name in store.stored_files() if name.endswith(".parquet")]
        holders = {file.name.split("/")[1] for file in tables if _holds(store.path(file), owner, erased)}
    if holders:
        raise UserError(
            f"{store.location} still has such a user, in {', '.join(sorted(holders))}. Remove their rows from every "
            "file that the study names, `recsys run`, and then erase them again."
        )
    return freed


def _erase_from_launch(store: Store, key: str, erased: pa.Array) -> None:
    """No run can make the interleaved lists again, so the other users' are copied."""
    if not (record := store.manifest(LAUNCHES, key)):
        return
    launch = Launch.model_validate(record.details["launch"])
    for since, file in launch.drafts.items():
        if _holds(path := store.path(file), "user_id", erased):
            rows = pq.ParquetFile(path)
            kept = (batch.filter(pc.invert(pc.is_in(batch["user_id"], erased))) for batch in rows.iter_batches())
            launch.drafts[since] = store.write("drafts", pa.RecordBatchReader.from_batches(rows.schema_arrow, kept))
    details = record.details | {"launch": launch.model_dump(mode="json")}
    store.publish(LAUNCHES, key, Manifest(details=details, blobs={file.name: file for file in launch.drafts.values()}))


def _holds(path: str, column: str, ids: pa.Array) -> bool:
    rows = pq.ParquetFile(path)
    batches = rows.iter_batches(columns=[column]) if column in rows.schema_arrow.names else ()
    return any(pc.any(pc.is_in(batch[0].cast(pa.string()), ids)).as_py() for batch in batches)
