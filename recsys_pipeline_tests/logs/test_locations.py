"""Which files a path stands for, and addresses that are no path."""

import pytest

from recsys_pipeline import UserError, evaluate
from recsys_pipeline.locations import matching_files
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline_tests.logs.cases import command
from recsys_pipeline_tests.support import POPULAR, build, planted_log, write_study

DONE = "ev/day=1/part-0.parquet"
UNFINISHED = [
    "ev/_temporary/0/day=1/part-0.parquet",
    "ev/.spark-staging-1f/day=1/part-0.parquet",
    "ev/day=1/.a.parquet",
]


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        *((glob, [DONE]) for glob in ("ev", "ev/*", "ev/**", "ev/**/*.parquet", "./*/*/*.parquet")),
        ("ev/_temp*", UNFINISHED[:1]),
        ("ev/_temporary/**/*.parquet", UNFINISHED[:1]),
    ],
)
def test_a_wildcard_does_not_reach_what_spark_is_writing(tmp_path, monkeypatch, location, expected):
    home = tmp_path / ".hidden"
    for name in (DONE, *UNFINISHED, "ev/_SUCCESS"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("rows")
    monkeypatch.chdir(home)
    assert matching_files(location, ["*"]) == [str(home / name) for name in expected]


def as_log(folder, address):
    study = write_study(folder, planted_log())
    study.write_text(study.read_text().replace("log.csv", address))
    build(study, "log_files")


def as_lists(folder, address):
    build(
        write_study(folder, planted_log(), rest=f'{POPULAR}[[models]]\nfamily = "lists"\npath = "{address}"'),
        "variants",
    )


WAYS = {
    "log": as_log,
    "lists": as_lists,
    "init": lambda folder, address: command("init", address, "--output", str(folder / "new.toml")),
    "evaluate": lambda folder, address: evaluate(address, address),
    "store": lambda folder, address: Project(write_study(folder, planted_log()), address.replace("host=", "a://?")),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:secret%@127.0.0.1/shop",
        "mysql+pymysql://me:secret/word@127.0.0.1/shop",
        "jdbc:postgresql://127.0.0.1/shop?user=me&password=secret",
        "host=127.0.0.1 password=secret",
    ],
)
def test_a_database_address_as_a_path_is_refused_without_its_password(tmp_path, way, address):
    with pytest.raises(UserError, match="url_env") as refusal:
        WAYS[way](tmp_path, address)
    assert "secret" not in str(refusal.value)


def test_a_database_address_without_a_password_gets_the_same_cure(tmp_path):
    with pytest.raises(UserError, match="url_env"):
        as_log(tmp_path, "postgresql://me@127.0.0.1/shop")
