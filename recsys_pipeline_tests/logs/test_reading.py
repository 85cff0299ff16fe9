import gzip
import io
from datetime import UTC, datetime

import fsspec
import pandas as pd
import pyarrow as pa
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import matching_files
from recsys_pipeline.logs.times import time_sql
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.sql import reader
from recsys_pipeline_tests.support import build, day, needs_extra, planted_log, recsys, select, write_study

CLEAN = "user_id,item_id,time,rating\nu,007,2024-03-04 10:00:00,4.5\nu,07,2024-03-04 11:00:00,3\nv,7,2024-03-05 12:00:00,5\n"
ROWS = [("u", "007", 1709546400, 4.5), ("u", "07", 1709550000, 3.0), ("v", "7", 1709640000, 5.0)]
EVENTS = "SELECT user_id, item_id, epoch(time)::BIGINT, value FROM raw_events ORDER BY time, item_id"
COLUMNS = 'columns = { user = "user_id", item = "item_id", time = "time", value = "rating" }'


def study_of(folder, content, name="log.csv", keys=""):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (folder / "study.toml").write_text(f'[log]\npath = "{name}"\n{COLUMNS}\n{keys}')
    return folder / "study.toml"


def read(*arguments, **options):
    return select(build(study_of(*arguments, **options), until="raw_events"), EVENTS)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "a quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header case and spaces": CLEAN.replace("user_id,item_id,time", "User ID, ITEM_ID ,Time"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "a title": "Export of 2024, by shop\n\n" + CLEAN,
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "all quoted": "\n".join(",".join(f'"{own}"' for own in line.split(",")) for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(tmp_path, way):
    assert read(tmp_path, SAVED_AS[way]) == ROWS


@pytest.mark.parametrize("cell", ["-1,234,567.5", "-1.234.567,5", "-1\u00a0234\u00a0567,50", "-1'234'567.5"])
def test_marks_between_thousands_are_read_where_decimals_tell_them_apart(tmp_path, cell):
    assert read(tmp_path, CLEAN.replace("4.5", f'"{cell}"'))[0][-1] == -1234567.5


def test_other_formats(tmp_path):
    rows = pd.DataFrame(ROWS, columns=["user_id", "item_id", "time", "rating"])
    lines = rows.to_json(orient="records", lines=True).encode()
    for name, content in {
        "log.parquet": rows.assign(time=pd.to_datetime(rows.time, unit="s")).to_parquet(),
        "log.jsonl": lines,
        "log.jsonl.gz": gzip.compress(lines),
        "log [1].csv.gz": gzip.compress(CLEAN.encode()),
    }.items():
        assert read(tmp_path, content, name) == ROWS
    assert read(tmp_path, CLEAN.encode("utf-16"), keys='encoding = "utf-16"') == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("2024-03-0", "3/4/202"), "day first or month first"),
        (CLEAN.replace("2024-03-04 10:00:00", "20240304"), "no epoch time"),
        (CLEAN.replace("2024-03-04 10:00:00", "1.70955E+09"), "no epoch time"),
        (CLEAN.replace("2024-03-04 10:00:00", "45355.4167"), "a spreadsheet's count of days"),
        (CLEAN.replace("4.5", '"1,23,4.5"'), "is not a plain number"),
        (CLEAN.replace("4.5", '"1,234"'), "line 2: 1,234 is not a plain number"),
        (CLEAN.replace("u,", "é,").encode("latin-1"), "not utf-8 text"),
        (CLEAN.replace("rating", "time"), "two columns are named 'time'"),
        ("", "empty"),
        ("x" * 3_000_000, "longer than the limit"),
    ],
    ids=lambda own: str(own)[-20:],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_time_format_settles_day_and_month(tmp_path):
    content = CLEAN.replace("2024-03-04", "04/03/2024").replace("2024-03-05", "05/03/2024")
    assert read(tmp_path, content, keys='time_format = "%d/%m/%Y %H:%M:%S"') == ROWS


def test_epoch_seconds_and_milliseconds_are_never_1970(tmp_path):
    rows = read(tmp_path, "user_id,item_id,time,rating\nu,a,978300760,1\nu,b,978300760000,1\n")
    assert {datetime.fromtimestamp(row[2], UTC).date().isoformat() for row in rows} == {"2000-12-31"}


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_the_machines_time_zone_moves_no_event(tmp_path, zone):
    study = study_of(tmp_path, "user_id,item_id,time,rating\nu,a,2024-03-03T23:30-05:00,1\n")
    recsys("run", study, TZ=zone)
    assert list(Project(study).weeks()) == ["2024-03-04"]


def test_rejected_rows_keep_their_lines_even_when_the_check_fails(tmp_path):
    bad = 'w,"two\nlines",2024-03-06,1\n\nw,a,never,1\n,a,2024-03-06,1\nw,a,2024-03-06,1,extra\nw,a\n'
    expected = [
        (8, "never is not a time"),
        (9, "no user or session"),
        (10, "more than 4 fields"),
        (11, "fewer than 4 fields"),
    ]
    with pytest.raises(UserError, match="4 of 8 rows were rejected"):
        build(study := study_of(tmp_path, CLEAN + bad))
    found = select(Project(study), "SELECT line, reason FROM rejected ORDER BY line")
    assert [
        (line, reason[: len(start)]) for (line, reason), (_, start) in zip(found, expected, strict=True)
    ] == expected
    assert len(read(tmp_path, CLEAN + bad, keys="max_rejected_share = 0.5")) == 4


def test_a_folder_is_read_without_its_hidden_files(tmp_path):
    (tmp_path / "log").mkdir()
    header, *lines = CLEAN.splitlines()
    for name, line in zip(["a.csv", "b.csv", "c.csv", "_SUCCESS", ".a.csv.tmp"], [*lines, "x", "x"], strict=True):
        (tmp_path / "log" / name).write_text(f"{header}\n{line}\n")
    for path in ("log", "log/[abc]*.csv"):
        (tmp_path / "study.toml").write_text(f'[log]\npath = "{path}"\n{COLUMNS}')
        assert select(build(tmp_path / "study.toml", until="raw_events"), EVENTS) == ROWS


@pytest.mark.parametrize(
    "time",
    [
        *("2024-03-04 12:00:00 +0200", "2024-03-04 12:00 +02:00", "2024-03-04T10:00Z", "2024-03-04 10:00:00.000 UTC"),
        *("2024-03-04 05:00:00 EST", "2024-03-04 19:00:00 Asia/Tokyo", "2024-03-04T11:00:00+01:00[Europe/Paris]"),
        *("2024/03/04 10:00:00", "2024-03-04 12:00:00 GMT+0200", "2024-03-04 12:00:00 +0200 EET", "2024-3-4 10:00"),
    ],
)
def test_offsets_and_zones(time):
    with reader() as db:
        assert db.execute(f"SELECT epoch({time_sql('$1', None)})", [time]).fetchall() == [(1709546400,)]


@pytest.mark.parametrize(
    ("time", "reason"),
    [("9999-12-31 23:59:59", "not within the years"), ("2024-03-04 10:00:00 IST", "ambiguous time zone")],
)
def test_an_impossible_time_costs_its_row(tmp_path, time, reason):
    project = build(study_of(tmp_path, f"{CLEAN}w,a,{time},1\n", keys="max_rejected_share = 0.5"), until="raw_events")
    assert select(project, EVENTS) == ROWS and reason in " ".join(project.warnings())


def test_every_row_is_read_rejected_or_left_out(tmp_path):
    content = CLEAN + "0,a,2024-03-06,1\nw,a,never,1\nw,b,2024-03-06,1\n"
    keys = "max_rejected_share = 0.5\nmissing = { user = 0 }\nwhere = \"item_id != 'b'\""
    project = build(study_of(tmp_path, content, keys=keys), until="raw_events")
    assert select(project, "SELECT read, rejected, left_out FROM row_counts") == [(3, 1, 2)]


@pytest.mark.parametrize("cell", ["['a', 'b']", '["a","b"]', "['a' 'b']", "{a,b}", "[a, b]"])
def test_a_list_in_a_cell_is_no_id(tmp_path, cell):
    content = pd.DataFrame({"user_id": "[deleted]", "item_id": [cell], "time": 1709546400, "rating": 1}).to_csv()
    with pytest.raises(UserError, match="is a list or an object"):
        read(tmp_path, content)
    assert [row[:2] for row in read(tmp_path, content, keys='unnest = "item_id"')] == [
        ("[deleted]", item) for item in "ab"
    ]


def test_one_stray_row_does_not_pass_a_thin_week_off_as_whole(tmp_path):
    log = planted_log(weeks=5)
    assert not build(write_study(tmp_path / "whole", log), until="folds").warnings()
    log = pd.concat([log[log.time < day(30)], log[:1].assign(time=day(35))])
    kept = write_study(tmp_path, log, log_keys="end = 2024-03-01")  # or the row would be rejected
    assert "where those before it hold about" in build(kept, until="folds").warnings()[0]


def test_a_partitioned_delta_table_is_read_as_it_stands_now(tmp_path):
    needs_extra("delta")
    from deltalake import DeltaTable, write_deltalake

    rows = pd.read_csv(io.StringIO(CLEAN), dtype=str)
    write_deltalake(tmp_path / "log", pa.table(rows), partition_by="user_id")
    (tmp_path / "study.toml").write_text(f'[log]\npath = "log"\n{COLUMNS}')
    assert select(build(tmp_path / "study.toml", until="raw_events"), EVENTS) == ROWS
    DeltaTable(tmp_path / "log").delete("item_id = '007'")
    assert select(build(tmp_path / "study.toml", until="raw_events"), EVENTS) == ROWS[1:]


def test_the_markers_of_a_bucket_are_no_files():
    bucket = fsspec.filesystem("memory")
    for name in ("day=1_$folder$", "day=1/a.csv", "_day=2/b.csv", "_SUCCESS"):
        bucket.pipe(f"/markers/{name}", b"")
    assert matching_files("memory://markers", ["*"]) == [
        "memory:///markers/_day=2/b.csv",
        "memory:///markers/day=1/a.csv",
    ]


def test_many_small_files_give_the_events_of_one_and_keep_their_own_line_numbers(tmp_path):
    header, *_ = CLEAN.splitlines(keepends=True)
    rows = [f"u{number % 7},i{number},{day(number)},1\n" for number in range(45)]
    (tmp_path / "days").mkdir()
    for number, text in enumerate(rows):
        (tmp_path / "days" / f"{number:02}.csv").write_text(header + text + ("u,i,never,1\n" if number == 30 else ""))
    (tmp_path / "many.toml").write_text(f'[log]\npath = "days"\n{COLUMNS}\nmax_rejected_share = 0.1')
    project = build(tmp_path / "many.toml", until="raw_events")
    assert select(project, EVENTS) == read(tmp_path, header + "".join(rows))
    assert select(project, "SELECT parse_filename(file), line FROM rejected") == [("30.csv", 3)]


def test_files_that_are_read_together_keep_their_own_dialects_and_counts(tmp_path):
    files = {
        "a.csv": f'user_id,item_id,time,rating\nu1,i1,{day(0)},"1,250"\nu1,i2,{day(8)},2\n',
        "b.csv": "user_id,item_id,time,rating\n",
        "c.csv": f"rating;time;item_id;user_id\n1,250;{day(1)};i3;u2\n",
        "d.jsonl": f'{{"user_id": "u3", "item_id": [1, 2], "time": "{day(2)}", "rating": 1}}\n',
    }
    (tmp_path / "days").mkdir()
    for name, text in files.items():
        (tmp_path / "days" / name).write_text(text)
    (tmp_path / "many.toml").write_text(f'[log]\npath = "days"\n{COLUMNS}\nmax_rejected_share = 0.5')
    project = build(tmp_path / "many.toml", until="raw_events")
    assert select(project, "SELECT item_id, value FROM raw_events ORDER BY ALL") == [("i2", 2.0), ("i3", 1.25)]
    assert select(project, "SELECT parse_filename(file), read, rejected FROM row_counts ORDER BY ALL") == [
        ("a.csv", 1, 1),
        ("b.csv", 0, 0),
        ("c.csv", 1, 0),
        ("d.jsonl", 0, 1),
    ]


def test_the_file_whose_ids_join_worst_is_named_among_many(tmp_path):
    header, *_ = CLEAN.splitlines(keepends=True)
    (tmp_path / "days").mkdir()
    for number in range(9):
        items = {1: [], 2: [], 5: ["007", "008"]}.get(number, ["7", "8"])
        rows = "".join(f"u,{item},{day(number)},1\n" for item in items)
        (tmp_path / "days" / f"{number}.csv").write_text(header + rows)
    (tmp_path / "many.toml").write_text(f'[log]\npath = "days"\n{COLUMNS}')
    project = build(tmp_path / "many.toml", until="id_joins")
    assert select(project, "SELECT source, ids, share FROM id_joins WHERE role = 'item'") == [("5.csv", 2, 0.0)]


@pytest.mark.parametrize("other", ["note", "file_row_number"])
def test_a_parquet_file_s_rejected_row_has_its_number(tmp_path, other):
    rows = pd.read_csv(io.StringIO(CLEAN + "v,8,never,1\n"), dtype=str).assign(**{other: 99})
    study = study_of(tmp_path, rows.to_parquet(), "log.parquet", "max_rejected_share = 0.5")
    assert select(build(study, until="raw_events"), "SELECT line FROM rejected") == [(4,)]


def test_an_item_with_several_rows_takes_each_column_s_most_frequent_value(tmp_path):
    (tmp_path / "items.csv").write_text("id,title,kind\n7,b,y\n7,b,x\n7,a,\n7,,\n7,,\n07,,\n07,,\n007,c,z\n")
    keys = '[items]\npath = "items.csv"\ncolumns = { item = "id", title = "title", categories = "kind" }'
    found = select(
        build(study_of(tmp_path, CLEAN, keys=keys), until="items"), "SELECT item_id, title, categories FROM items"
    )
    assert found == [("007", "c", ["z"]), ("07", None, None), ("7", "b", ["x"])]
