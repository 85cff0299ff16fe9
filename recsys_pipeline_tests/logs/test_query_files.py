"""What a query on a DuckDB file reads beside that file."""

from pathlib import Path

import duckdb
import pytest

from recsys_pipeline.api.launch import check_export
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.query_files import outside_paths, path_versions
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.study.sources import Source

SHOP = """
CREATE TABLE stored AS SELECT 1 AS age;
COPY stored TO 'a.csv'; COPY stored TO 'b.csv'; COPY stored TO 'c.parquet'; COPY stored TO 'unread.csv';
CREATE VIEW "rows AS such" (years) AS FROM read_csv(['a.csv', 'b*.csv'], header = true);
CREATE SCHEMA mart;
CREATE VIEW mart.Joined AS FROM "rows AS such" WHERE years IN (FROM 'c.parquet');
CREATE VIEW unread AS FROM 'unread.csv' WHERE now() > DATE '2020-01-01';
CREATE MACRO oldest() AS (SELECT max(age) FROM 'a.csv');
CREATE MACRO fixed() AS TABLE FROM read_parquet('c.parquet');
CREATE MACRO given(path) AS TABLE FROM read_csv(path);
"""


@pytest.mark.parametrize(
    "query, paths",
    [
        ("WITH few AS (SELECT age FROM stored, range(3)) FROM few; -- of its own", []),
        ("FROM a.csv", ["a.csv"]),
        ("FROM joined", ["a.csv", "b*.csv", "c.parquet"]),
        ("SELECT oldest() FROM FIXED()", ["a.csv", "c.parquet"]),
        ("FROM given('a.csv')", None),
        ("FROM read_csv('a' || '.csv')", None),
        ("FROM 's3://bucket/a.csv'", None),
        ("FROM sqlite_scan('shop.db', 'events')", None),
        ("FROM stored WHERE CURRENT_DATE > DATE '2020-01-01'", None),
        ("FROM unread", None),
        ("PIVOT stored ON age", None),
    ],
)
def test_the_paths_are_all_found_or_else_called_unknown(tmp_path, monkeypatch, query, paths):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("shop.duckdb") as db:
        db.execute(SHOP)
    assert outside_paths(Source(path=[str(tmp_path / "shop.duckdb")], query=query)) == paths


def test_the_files_are_those_that_duckdb_reads(tmp_path):
    for name in ("days/_late.csv", "days/notes.txt", "lake/day=1/rows.parquet", "one.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = path_versions([f"{tmp_path}/{path}" for path in ("days/*.csv", "lake", "one.csv", "gone.csv")])
    assert [Path(file).name for file in found] == ["_late.csv", "rows.parquet", "one.csv"]


def test_an_export_spares_the_files_that_only_a_view_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("shop.duckdb") as db:
        db.execute(SHOP)
    log = (
        'path = "shop.duckdb"\nquery = "SELECT *, now() FROM joined"\ncolumns = { user = "u", item = "i", time = "t" }'
    )
    Path("study.toml").write_text(f"[log]\n{log}")
    project = Project(Path("study.toml"))
    check_export(project, "unread.csv")
    for output in ("c.parquet", "best.csv"):
        with pytest.raises(UserError, match="the study reads"):
            check_export(project, output)
