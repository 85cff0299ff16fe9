"""Small studies for tests."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from recsys_pipeline.models.registry import FAMILIES
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.database import database
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.sweep.variants import Variant

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("RECSYS_TEST_DATA", ROOT.parent / "shared" / "data"))
MONDAY = datetime(2024, 1, 1)

COLUMNS = {"user": "user_id", "item": "item_id", "time": "time"}
ONE_FOLD = "folds = 1\nholdout = false\nmin_known_queries = 1\n"
POPULAR = '[[models]]\nfamily = "popular"\n'
SLOW_FAMILIES = {"bert4rec", "hstu", "sasrec", "semantic_id", "two_stage", "two_tower"}
EXTRAS = {  # the module that each brings
    "dask": "distributed",
    "delta": "deltalake",
    "mlflow": "mlflow",
    "postgres": "dagster_postgres",
    "s3": "s3fs",
    "sql": "psycopg2",
    "text": "sentence_transformers",
}


def real_study(name):
    """A study of the public data sets, which are not part of the project."""
    path = DATA.parent / "studies" / f"{name}.toml"
    if not path.exists():
        if os.environ.get("RECSYS_REQUIRE_DATA"):
            pytest.fail(f"{path} is missing")
        pytest.skip(f"needs the public data sets: set RECSYS_TEST_DATA ({path} is missing)")
    return path


def day(number, **more):
    return MONDAY + timedelta(days=number, **more)


def planted_log(users=120, groups=4, items_per_group=12, weeks=4, seed=0):
    """Each user takes items of one group alone, two or three a week, up to the last week's Sunday."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"g{user % groups}-{item:02}", day(7 * weeks * (place + rng.random()) / 10))
        for user in range(users)
        for place, item in enumerate(rng.permutation(items_per_group)[:10])
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "time"])


def write_study(folder, log, *, split=ONE_FOLD, rest=POPULAR, log_keys="", columns=COLUMNS):
    """`log` is a frame, or rows in the order of `columns`."""
    folder.mkdir(parents=True, exist_ok=True)
    frame = log if isinstance(log, pd.DataFrame) else pd.DataFrame(log, columns=list(columns.values()))
    frame.to_csv(folder / "log.csv", index=False)
    mapping = ", ".join(f'{role} = "{name}"' for role, name in columns.items())
    text = f'[log]\npath = "log.csv"\ncolumns = {{ {mapping} }}\n{log_keys}\n[split]\n{split}\n{rest}'
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


def build(study, until=None, store=None):
    """Update a study, up to the stage `until`, with the product's scheduler and without Dagster's record of it."""
    with Project(study, store) as project:
        names = list(Planner(project, GRAPH).stages)
        failures = Planner(project, GRAPH, skip=names[names.index(until) + 1 :] if until else ()).update()
    if failures:
        raise failures[0]
    return project


def build_fold(folder, log, **options):
    """The last fold of a study of this log."""
    project = build(write_study(folder, log, **options), until="folds")
    return load_fold(Context(project), project.windows()[-1].fold)


def fit(fold, family, **params):
    model = Variant.of(family, params).model()
    model.fit(fold.train)
    return model


def select(project, sql):
    with database(project) as db:
        return db.execute(sql).fetchall()


def recsys(*arguments, **environment):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "recsys_pipeline", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment)


def needs(found, what):
    """A program that CI installs, and that a developer's machine may lack."""
    if not found:
        (pytest.fail if os.environ.get("RECSYS_REQUIRE_DATA") else pytest.skip)(f"needs {what}")
    return found


def families_to_test():
    """Every recommender that learns. Those that train a network or trees are slow."""
    names = [name for name in FAMILIES["recommender"] if name != "lists"]
    return [pytest.param(name, marks=pytest.mark.slow if name in SLOW_FAMILIES else ()) for name in names]


def needs_extra(name):
    needs(find_spec(EXTRAS[name]), f"the {name} extra")


def models(*families, **params):
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in params.items())
    return f"[[models]]\nfamily = {json.dumps(families)}\n{keys}"


def frame(project, sql):
    with database(project) as db:
        return db.execute(sql).to_arrow_table().to_pandas()


def results(project):
    """What two runs must agree on."""
    tables = ("events", "folds", "recommendations", "metrics", "leaderboard")
    return {table: select(project, f"FROM {table} ORDER BY ALL") for table in tables}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=180, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, **options):
    """A process that ends with the block, with all that it has started."""
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
    try:
        yield process
    finally:
        family = [process]
        with suppress(psutil.NoSuchProcess):
            family += psutil.Process(process.pid).children(recursive=True)
        for own in family:
            with suppress(psutil.NoSuchProcess):
                own.kill()
        process.wait()
