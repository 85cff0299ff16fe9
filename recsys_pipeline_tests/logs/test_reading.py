import gzip
from datetime import UTC, datetime

import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline_tests.support import build, recsys, select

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
