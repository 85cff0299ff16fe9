"""A Delta table as one Parquet file."""

import re
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import delta_root, filesystem, is_url

AMAZON = r"https://s3(\.[\w-]+)?\.amazonaws\.com"


def copy_delta_table(commit: str, output: str) -> None:
    """The table as it stood at a commit of its log."""
    root = delta_root(commit)
    try:
        from deltalake import DeltaTable, QueryBuilder
    except ImportError:
        raise UserError(f"{root}: a Delta table needs an extra. Install 'recsys-pipeline[delta]'.") from None
    assert root
    options = _s3_options(root) if root.startswith("s3://") else None
    try:
        table = DeltaTable(root, version=int(PurePath(commit).stem), storage_options=options)
        rows = pa.RecordBatchReader.from_stream(QueryBuilder().register("t", table).execute("SELECT * FROM t"))
        with pq.ParquetWriter(output, rows.schema) as writer:
            for batch in rows:
                writer.write_batch(batch)
    except Exception as error:  # deltalake raises bare exceptions too
        cure = "Check that you may read all its files, or export" if is_url(root) else "Export"
        raise UserError(f"{root}: this Delta table cannot be read ({error}). {cure} it as Parquet.") from None


def _s3_options(root: str) -> dict[str, str]:
    """deltalake has an S3 client of its own. It gets the login and the address that all other reads use."""
    from fsspec.asyn import sync

    async def login() -> Any:
        found = await files.session.get_credentials()
        return found and await found.get_frozen_credentials()

    with filesystem(root) as files:
        headers = files.call_s3("head_bucket", Bucket=files.split_path(root)[0])["ResponseMetadata"]["HTTPHeaders"]
        client, keys = files.s3.meta, None if files.anon or files.key else sync(files.loop, login)
    key, secret, token = keys[:3] if keys else (files.key, files.secret, files.token)
    options = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_SESSION_TOKEN": token,
        "AWS_SKIP_SIGNATURE": None if key else "true",
        "AWS_REGION": headers.get("x-amz-bucket-region") or client.region_name,
        # Amazon's own address depends on the bucket's region, from which deltalake works it out.
        "AWS_ENDPOINT_URL": None if re.fullmatch(AMAZON, client.endpoint_url) else client.endpoint_url,
        "AWS_ALLOW_HTTP": "true" if client.endpoint_url.startswith("http:") else None,
    }
    return {name: value for name, value in options.items() if value}
