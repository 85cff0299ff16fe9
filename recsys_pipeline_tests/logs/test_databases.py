"""Tables that are queries, on a DuckDB file and on a real PostgreSQL server."""

from contextlib import contextmanager

import duckdb
import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.local_files import local_files, source_versions
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import watched_versions
from recsys_pipeline.store.store import Store
from recsys_pipeline.study.sources import OutsideQuery
from recsys_pipeline_tests.postgres import postgresql
from recsys_pipeline_tests.support import build, day, models, needs_extra, planted_log, results, select, write_study

QUERY = "query = \"SELECT * FROM events WHERE item_id LIKE 'g%' AND user_id::text != ':x' -- a comment\""


def study_of(folder, where):
    """Two studies of one log: as a file, and as a query."""
    from_file = write_study(folder, planted_log(), rest=models("popular", "ease"))
    (folder / "query.toml").write_text(from_file.read_text().replace('path = "log.csv"', f"{where}\n{QUERY}"))
    return from_file, folder / "query.toml"


def fetched(project):
    return set(project.store.root.glob("scratch/downloads/*/rows.parquet"))


@pytest.mark.slow
def test_a_whole_run_from_postgresql(tmp_path, monkeypatch):
    needs_extra("sql")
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


@contextmanager
def server(monkeypatch):
    needs_extra("sql")
    import sqlalchemy

    with postgresql() as address:
        monkeypatch.setenv("SHOP_URL", address)
        url = address.replace("postgresql:", "postgresql+psycopg2:")
        with sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT").connect() as connection:
            yield connection.exec_driver_sql


class Shop:
    """A table of 300 users with an event in each of four weeks, and one store that reads it again and again."""

    def __init__(self, folder, execute, where):
        self.execute, self._store, self._where = execute, folder / "store", where
        execute("""CREATE TYPE kind AS ENUM ('view', 'buy');
            CREATE TABLE events AS SELECT u AS user_id, 'boots' AS q, 'view'::kind AS event, 17850::DECIMAL(38, 10) AS sku,
                TIMESTAMP '2024-01-03 12:00:00' + w * INTERVAL '7 days' AS time
            FROM generate_series(1, 300) users(u), generate_series(0, 3) weeks(w)""")

    def source(self, query="SELECT * FROM events"):
        return OutsideQuery(query=query, time="time", **self._where)

    def rows(self, *query):
        return pd.concat(map(pd.read_parquet, local_files(Store(self._store), self.source(*query)).values()))


@pytest.fixture(params=["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def shop(request, tmp_path, monkeypatch):
    def execute(sql):
        with duckdb.connect(tmp_path / "shop.duckdb") as db:
            db.execute(sql)

    if request.param == "duckdb":
        yield Shop(tmp_path, execute, {"path": str(tmp_path / "shop.duckdb")})
    else:
        with server(monkeypatch) as execute_there:
            yield Shop(tmp_path, execute_there, {"url_env": "SHOP_URL"})


def test_a_query_that_samples_gives_whole_histories(shop):
    """Any sample passes. Two that are mixed pass only if they are the same 50 of 300 users."""
    users = "SELECT user_id FROM events GROUP BY user_id ORDER BY random() LIMIT 50"
    sample = f"SELECT * FROM events WHERE user_id IN ({users})"
    for _ in range(2):
        assert list(shop.rows(sample).groupby("user_id").size()) == [4] * 50
    # The first week is the same each time, so it is stored while the others are fetched.
    mixed = f"SELECT * FROM events WHERE time < '2024-01-08' UNION ALL {sample} AND time >= '2024-01-08'"
    for _ in range(2):
        assert shop.rows(mixed).groupby("user_id").size().value_counts().to_dict() == {1: 250, 4: 50}


def test_every_kind_of_change_is_fetched(shop):
    seen = [source_versions(shop.source())]
    assert shop.rows().time.astype(str).min() == "2024-01-03 12:00:00"
    shop.execute("UPDATE events SET user_id = 999 WHERE user_id = 1")
    assert shop.rows().user_id.astype(int).max() == 999
    seen.append(source_versions(shop.source()))
    shop.execute("""CREATE TYPE relabelled AS ENUM ('buy', 'view');
        ALTER TABLE events ALTER event TYPE relabelled USING 'buy'::relabelled""")
    assert set(shop.rows().event) == {"buy"}
    seen.append(source_versions(shop.source()))
    shop.execute("SET TimeZone = 'UTC'; ALTER TABLE events ALTER time TYPE TIMESTAMPTZ")
    assert pd.to_datetime(shop.rows().time).min() == pd.Timestamp("2024-01-03 12:00:00Z")
    seen.append(source_versions(shop.source()))
    assert len({str(versions) for versions in seen}) == 4


def test_only_the_week_that_changed_is_fetched(shop, tmp_path):
    assert len(shop.rows()) == 1200
    earlier = {path: path.stat().st_ino for path in tmp_path.glob("store/scratch/downloads/*/*")}
    shop.execute("DELETE FROM events WHERE user_id = 7 AND time < '2024-01-08'")
    assert len(shop.rows()) == 1199 and len(list(tmp_path.glob("store/scratch/downloads/*/*"))) == 5
    assert earlier == {path: path.stat().st_ino for path in earlier}


@pytest.mark.slow
def test_a_whole_decimal_from_a_server_is_its_id(tmp_path, monkeypatch):
    with server(monkeypatch) as execute:
        assert set(Shop(tmp_path, execute, {"url_env": "SHOP_URL"}).rows().sku) == {"17850"}
