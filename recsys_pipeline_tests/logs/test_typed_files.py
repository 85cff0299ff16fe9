"""Parquet's types and a workbook's cells give the ids and times that a CSV export would."""

from datetime import datetime
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys_pipeline import UserError
from recsys_pipeline_tests.logs.cases import counts, init
from recsys_pipeline_tests.support import build, select

NOON = datetime(2024, 3, 4, 12)
NOON_IN_UTC, NOON_IN_TOKYO = 1709553600, 1709553600 - 9 * 3600
EVENTS = "SELECT user_id, item_id, epoch(time)::BIGINT FROM raw_events ORDER BY ALL"


def project_of(file, keys="", prefix=""):
    columns = f'columns = {{ user = "user_id", item = "{prefix}item_id", time = "time" }}'
    study = file.with_name("study.toml")
    study.write_text(f'[log]\npath = "{file.name}"\n{columns}\ntimezone = "Asia/Tokyo"\n{keys}')
    return build(study, "raw_events")


def as_an_old_writer_would(path):
    """Today's writers add a logical type to the legacy one. Under a number that no field has, it is skipped."""
    micros_without_zone = b"\x4c\x8c\x12\x1c\x2c"  # field 10 after field 6, in Thrift's compact form
    assert path.read_bytes().count(micros_without_zone) == 1
    path.write_bytes(path.read_bytes().replace(micros_without_zone, b"\xec" + micros_without_zone[1:]))
    types = duckdb.sql(f"SELECT converted_type, logical_type FROM parquet_schema('{path}') WHERE name = 'time'")
    assert types.fetchall() == [("TIMESTAMP_MICROS", None)]


def test_a_legacy_timestamp_is_in_utc_and_a_local_one_is_not(tmp_path):
    pq.write_table(
        pa.table({"user_id": ["u"], "item_id": ["i"], "time": [NOON]}),
        file := tmp_path / "log.parquet",
        store_schema=False,
    )
    assert select(project_of(file), EVENTS) == [("u", "i", NOON_IN_TOKYO)]
    as_an_old_writer_would(file)
    assert select(project_of(file), EVENTS) == [("u", "i", NOON_IN_UTC)]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (pa.decimal128(38, 10), Decimal(17850), "17850"),
        (pa.binary(), "café".encode(), "café"),
        (pa.binary(), b"\xff\x01", "\\xFF\\x01"),
        (pa.float64(), 17850.0, "17850"),
    ],
)
def test_an_id_is_spelled_alike_in_a_column_a_list_and_a_struct(tmp_path, kind, value, text):
    file, ids = tmp_path / "log.parquet", pa.array([value], kind)
    pq.write_table(pa.table({"user_id": ids, "item_id": pa.array([[value]], pa.list_(kind)), "time": [NOON]}), file)
    assert select(project_of(file, 'unnest = "item_id"'), EVENTS) == [(text, text, NOON_IN_TOKYO)]
    pq.write_table(
        pa.table({"user_id": ids, "in": pa.StructArray.from_arrays([ids], ["item_id"]), "time": [NOON]}), file
    )
    assert select(project_of(file, prefix="in."), EVENTS) == [(text, text, NOON_IN_TOKYO)]


def test_init_reads_a_workbook(case):
    case("workbook")
    assert counts(init("orders.xlsx")[0]) == (600, 0, 0)


def test_a_workbooks_numbers_dates_and_sheets(tmp_path):
    workbook, file = openpyxl.Workbook(), tmp_path / "log.xlsx"
    workbook.active.title = "Notes"
    orders = workbook.create_sheet("Orders")
    for row in (["Orders, March"], [], ["user_id", "item_id", "time", "note"], [17850.0, 4009000000017, NOON, "a\nb"]):
        orders.append(row)
    orders.append(["007", 'a,"b', NOON])
    orders.append([1, 1234567890123456789, NOON])  # more digits than Excel keeps
    workbook.save(file)
    project = project_of(file, "max_rejected_share = 0.5")
    assert select(project, EVENTS) == [("007", 'a,"b', NOON_IN_TOKYO), ("17850", "4009000000017", NOON_IN_TOKYO)]
    assert select(project, "SELECT line FROM rejected WHERE reason LIKE '%rounded%'") == [(6,)]
    workbook["Notes"].append(["Exported by the shop"])
    workbook.save(file)
    with pytest.raises(UserError, match=r"the sheets Notes, Orders. Name one with `sheet`"):
        project_of(file)
    assert counts(project_of(file, 'sheet = "Orders"\nmax_rejected_share = 0.5')) == (2, 1, 0)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(UserError, match=r"log.xlsx: it is no workbook that can be read"):
        project_of(file)
