"""The worker's side of a trial. It returns bytes and never touches the store, so it can run on any machine."""

import gc
import multiprocessing
import os
import random
import signal
import threading
import time
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import scipy.linalg  # noqa: F401  (loaded first, so that its BLAS is among the limited ones)
from threadpoolctl import ThreadpoolController

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.hashing.opened import Opened
from recsys_pipeline.models.kernels.selection import select_best
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.user_code import files_opened_by

_latest: dict[tuple[str, ...], Task] = {}
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    tables: dict[str, tuple[bytes, int]] = field(default_factory=dict)  # Parquet, and its rows
    state: bytes = b""  # safetensors
    details: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    failure: str | None = None
    opened: Opened = field(default_factory=dict)  # by a user's model


def out_of_time(limit: timedelta) -> Outcome:
    return Outcome(failure=f"it was stopped after {limit.total_seconds():g} seconds, the limit in compute.time_limit")


def release_fold() -> None:
    _latest.clear()
    gc.collect()


def run_trial(task: Task, variant: Variant, threads: int) -> Outcome:
    with _one_at_a_time:  # a Dask worker may have several threads, which would share the task's caches
        if task.identity not in _latest:
            _latest.clear()
            _latest[task.identity] = task
        with files_opened_by(variant.users_families, all_threads=True) as opened:
            outcome = _run(_latest[task.identity], variant, threads)
    stored = {source for source in task.tables.sources.values() if isinstance(source, str)}
    return replace(outcome, opened={path: digest for path, digest in opened.items() if path not in stored})


def _run(task: Task, variant: Variant, threads: int) -> Outcome:
    started = time.perf_counter()
    try:
        # Users' models may draw from the global generators or change numpy's error handling.
        seed = int(fingerprint(variant.params.get("seed"))[:8], 16)
        random.seed(seed)
        np.random.seed(seed)
        with _thread_pools(variant.model().runtime).limit(limits=threads), np.errstate():
            product = task.run(variant)
        arrays = {name: np.ascontiguousarray(array) for name, array in product.state.items()}
        return Outcome(
            {name: (_to_parquet(table), table.num_rows) for name, table in product.tables.items()},
            safetensors.numpy.save(arrays) if arrays else b"",
            product.details,
            time.perf_counter() - started,
        )
    except SystemExit as error:
        return Outcome(failure=f"the model called sys.exit({'' if error.code is None else repr(error.code)})")
    except BaseException as error:  # whatever a model raises is that variant's failure, not the sweep's
        return Outcome(failure=str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")


@cache
def _thread_pools(runtime: str) -> ThreadpoolController:
    __import__(runtime)
    return ThreadpoolController()


def _to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, sink, use_dictionary=text, write_statistics=["fold", "variant"], store_schema=False)
    return sink.getvalue().to_pybytes()


def warm_up(runtime: str) -> None:
    """Load the runtime, numba's compiler state and pandas, which take most of a first trial's time."""
    _thread_pools(runtime)
    select_best(np.zeros(1, np.float32), np.ones(1, bool), 0.0, np.zeros(1, np.int32))
    pa.array([0])


def start_worker(environment: dict[str, str]) -> None:
    """Leave Ctrl-C and stdout to the parent, and never outlive it."""
    os.environ.clear()  # a fork has the variables of the template's start
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    parent = multiprocessing.parent_process()
    assert parent

    def follow_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
