"""Tables that are queries, on a DuckDB file and on a real PostgreSQL server."""

import duckdb
import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import watched_versions
from recsys_pipeline_tests.postgres import postgresql
from recsys_pipeline_tests.support import build, day, models, planted_log, results, select, write_study

QUERY = "query = \"SELECT * FROM events WHERE item_id LIKE 'g%' AND user_id::text != ':x' -- a comment\""


def study_of(folder, where):
    """Two studies of one log: as a file, and as a query."""
    from_file = write_study(folder, planted_log(), rest=models("popular", "ease"))
    (folder / "query.toml").write_text(from_file.read_text().replace('path = "log.csv"', f"{where}\n{QUERY}"))
    return from_file, folder / "query.toml"


def fetched(project):
    return set(project.store.root.glob("scratch/downloads/*/rows.parquet"))


def test_a_whole_run_from_postgresql(tmp_path, monkeypatch):
    from_file, study = study_of(tmp_path, 'url_env = "SHOP_URL"')
    with postgresql() as address:
        monkeypatch.setenv("SHOP_URL", address.replace("postgres@", "postgres:secret-word@"))
        writer = address.replace("postgresql:", "postgresql+psycopg2:")
        planted_log().to_sql("events", writer, index=False)
        project = build(study)
        assert results(project) == results(build(from_file, until="leaderboard"))
        weeks, seen = fetched(project), watched_versions(project)
        assert len(weeks) == 4 and seen == watched_versions(Project(study))

        late = pd.DataFrame({"user_id": "late", "item_id": "g0-00", "time": [day(9), None]})
        late.to_sql("events", writer, index=False, if_exists="append")
        assert seen != watched_versions(Project(study))
        project = build(study, until="raw_events")
        assert len(fetched(project) - weeks) == 2  # the second week, and the rows without a time
        assert select(project, "SELECT sum(read), sum(rejected) FROM row_counts") == [(1201, 1)]
    with pytest.raises(UserError, match=r"\$SHOP_URL: cannot connect"):
        build(study)
    stored = b"".join(path.read_bytes() for path in project.store.root.rglob("*") if path.is_file())
    assert b"secret-word" not in stored and address.partition("@")[2].encode() not in stored


def test_a_changed_cell_of_a_duckdb_file_is_noticed(tmp_path):
    _, study = study_of(tmp_path, 'path = "shop.duckdb"')
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.from_df(planted_log()).create("events")
    assert select(build(study, until="raw_events"), "SELECT count(*) FROM raw_events") == [(1200,)]
    with duckdb.connect(tmp_path / "shop.duckdb") as db:
        db.execute("UPDATE events SET item_id = 'gone' WHERE rowid = 5")
    assert select(build(study, until="raw_events"), "SELECT count(*) FROM raw_events WHERE item_id = 'gone'") == [(1,)]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ('url_env = "NO_SUCH_VARIABLE"', "the variable is not set"),
        ('url_env = "postgresql://me@host/shop"', "takes the name of an environment variable"),
        ('path = "absent.duckdb"', "Check `path` and `query`"),
        ('path = "shop.duckdb"\nencoding = "cp1252"', "no effect with a `query`"),
    ],
)
def test_mistakes_are_named(tmp_path, where, message):
    with pytest.raises(UserError, match=message):
        build(study_of(tmp_path, where)[1], until="log_files")
