"""Random tables with awkward text, as three programs write them, whole and with one byte damaged."""

import csv
import gzip
import io
import random
from collections import Counter

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs import text
from recsys_pipeline.logs.reader import open_table
from recsys_pipeline.sql import connect
from recsys_pipeline.study.sources import Source

NAMES = ["key", "left", "right"]
PIECES = [*'ab7,;\t|""\'\\é€# ', "\n", "\r\n", "0", "NA", "日本"]


@pytest.fixture(scope="module")
def db():
    with connect() as connection:
        yield connection


def by_csv(rows, path, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([NAMES, *rows])


def by_pandas(rows, path, **dialect):
    pd.DataFrame(rows, columns=NAMES).to_csv(path, index=False, **dialect)


def by_duckdb(rows, path, **dialect):
    duckdb.from_arrow(pa.table(list(zip(*rows, strict=True)), names=NAMES)).write_csv(str(path), **dialect)


# Each way of writing, and the keys that a study needs for it.
DIALECTS = {
    "csv": (by_csv, {}, {}),
    "csv with tabs": (by_csv, {"dialect": "excel-tab"}, {}),
    "csv, all quoted": (by_csv, {"dialect": "unix"}, {}),
    "csv with apostrophes": (by_csv, {"quotechar": "'"}, {"quote": "'"}),
    "csv with backslashes": (by_csv, {"doublequote": False, "escapechar": "\\"}, {"escape": "\\"}),
    "csv, never quoted": (by_csv, {"quoting": csv.QUOTE_NONE, "escapechar": "\\"}, {"quote": "", "escape": "\\"}),
    "pandas": (by_pandas, {}, {}),
    "pandas with semicolons": (by_pandas, {"sep": ";", "encoding": "utf-8-sig"}, {}),
    "pandas in UTF-16": (by_pandas, {"sep": "\t", "encoding": "utf-16"}, {"encoding": "utf-16"}),
    "duckdb": (by_duckdb, {}, {}),
    "duckdb with bars": (by_duckdb, {"sep": "|"}, {}),
    "duckdb with backslashes": (by_duckdb, {"escapechar": "\\", "quoting": "all"}, {"escape": "\\"}),
}


def random_rows(rng):
    def cell():
        return "".join(rng.choices(PIECES, k=rng.randint(1, 5))) if rng.random() < 0.4 else f"i{rng.randint(0, 99)}"

    return [(f"r{number}", cell(), cell()) for number in range(rng.randint(5, 25))]


def read(db, path, **keys):
    """The rows that were read, and the lines that were rejected."""
    with open_table(db, str(path), Source(path=(str(path),), **keys), NAMES) as table:
        for name in NAMES:
            table.column(name)
        rows = db.execute("SELECT * EXCLUDE (_wanted) FROM source ORDER BY _row").fetchall()
    return [row[:-2] for row in rows if not row[-1]], [row[-2] for row in rows if row[-1]]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_rows_never_go_missing_in_silence(db, tmp_path, monkeypatch, dialect):
    write, options, keys = DIALECTS[dialect]
    rng, path, outcomes = random.Random(dialect), tmp_path / "table.csv", Counter()
    for _ in range(4):
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", rng.choice([60, 10_000]))
        write(rows := random_rows(rng), path, **options)
        assert read(db, path, **keys) == (rows, [])
        whole = path.read_bytes()
        for _ in range(6):
            at = rng.randrange(len(whole))
            path.write_bytes(whole[:at] + rng.choice([b'"', b'"', b"", b",", b"\n", b"\\", b"\xff"]) + whole[at + 1 :])
            try:
                found, rejected = read(db, path, **keys)
            except UserError:
                outcomes["refused"] += 1
                continue
            # The damaged row may change. A lost line break joins two rows, and then one must be rejected.
            lost = set(rows) - set(found)
            assert len(lost) <= 1 + bool(rejected), (path.read_bytes(), lost)
            assert len(found) >= len(rows) or rejected, path.read_bytes()
            outcomes["read"] += 1
    assert outcomes["read"] > outcomes["refused"]


def many_rows(count=200):
    return [f"r{number},i{number % 7},Title {number}" for number in range(count)]


def write_lines(path, lines):
    path.write_text("\n".join([",".join(NAMES), *lines]) + "\n")
    return path


def test_an_unclosed_quote_costs_its_own_row(db, tmp_path):
    lines = many_rows()
    lines[10], lines[90] = 'r10,i1,"Blue Hour', 'r90,i1,"Mug, large"'
    found, rejected = read(db, write_lines(tmp_path / "a.csv", lines))
    assert (len(found), rejected) == (199, [12])


def test_two_stray_quotes_do_not_make_one_cell_of_the_rows_between(db, tmp_path):
    lines = many_rows()
    lines[10], lines[90] = 'r10,i1,"Blue Hour', 'r90,i1,Mix 12"'
    path = write_lines(tmp_path / "a.csv", lines)
    with pytest.raises(UserError, match="line 12: a quote opens a cell that runs to line 92"):
        read(db, path)
    assert [len(read(db, path, **keys)[0]) for keys in ({"multiline": False}, {"quote": ""}, {"multiline": True})] == [
        *(199, 200, 120)
    ]


def test_prose_over_several_lines_is_one_cell(db, tmp_path):
    path = write_lines(tmp_path / "a.csv", ['r1,i1,"Good.\nCheap, sturdy, and here in 2 days"'])
    assert read(db, path) == ([("r1", "i1", "Good.\nCheap, sturdy, and here in 2 days")], [])


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zst", "a.jsonl.gz", "a.jsonl.zst"])
def test_a_compressed_file_that_ends_early_is_refused(db, tmp_path, name):
    frame = pd.read_csv(io.StringIO("\n".join(many_rows(20_000))), names=NAMES)
    content = (frame.to_csv(index=False) if "csv" in name else frame.to_json(orient="records", lines=True)).encode()
    packed = gzip.compress(content) if name.endswith("gz") else pa.compress(content, "zstd", asbytes=True)
    (tmp_path / name).write_bytes(packed)
    assert len(read(db, tmp_path / name)[0]) == 20_000
    for kept in (len(packed) * 3 // 4, len(packed) - 3):
        (tmp_path / name).write_bytes(packed[:kept])
        with pytest.raises(UserError, match="cut short"):
            read(db, tmp_path / name)


def test_a_json_key_that_first_appears_late_is_found(db, tmp_path):
    lines = ['{"key": 1, "left": "2024-01-01"}'] * 30_000 + ["", "[1]", '{"key": 2, "right": "007"}']
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    found, rejected = read(db, tmp_path / "a.jsonl")
    assert (found[0], found[-1], rejected) == (("1", "2024-01-01", None), ("2", None, "007"), [30_002])
