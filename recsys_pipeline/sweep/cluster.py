"""Workers of a dask.distributed cluster."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import own_sources
from recsys_pipeline.models.core.base import Model
from recsys_pipeline.models.registry import family_modules
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep.pool import GB, RunTrial
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.timed import run_timed_trial
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, release_fold, run_trial

ATTEMPTS = 3
WAIT_SECONDS = 60  # for a worker, where there is none
LIBRARIES = 0.3 * GB  # what a worker holds before any trial


class DaskPool:
    """As `LocalPool`. A fold's data goes to each worker once, and a trial whose worker is lost runs on another."""

    def __init__(self, compute: Compute) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UserError("compute.dask needs an extra. Install 'recsys-pipeline[dask]'.") from None
        self._address, self.closed = compute.dask, False
        try:
            self._client = Client(compute.dask, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise UserError(
                f"no Dask scheduler answers at {compute.dask}. Start one, or remove compute.dask."
            ) from None
        workers = self._workers()
        if any(theirs != _fitting_code() for theirs in self._client.run(_fitting_code).values()):
            raise UserError(f"the workers of {compute.dask} have another version of recsys-pipeline. Install this one.")
        self.workers = compute.workers or len(workers)
        self._time_limit = compute.time_limit
        budgets = [*self._client.run(_budget).values(), compute.memory_gb and compute.memory_gb * GB]
        self.memory = int(min((budget for budget in budgets if budget is not None), default=2**62))
        self._shipping = threading.Lock()
        self._shipped: dict[object, Any] = {}

    def warm(self) -> None:
        """The workers are running already."""

    def shortage(self, model: Model[Any], memory: int) -> str | None:
        if memory > self.memory:
            return "more than there is: a Dask worker pauses near its --memory-limit"
        return None

    @contextmanager
    def lend(self, model: Model[Any], memory: int) -> Iterator[RunTrial]:
        yield lambda task, variant: self._run(task, variant, model.threads)

    def close(self) -> None:
        self.closed = True
        self._client.close()

    def _run(self, task: Task, variant: Variant, threads: int) -> Outcome:
        from distributed import KilledWorker

        run = partial(run_timed_trial, limit=self._time_limit) if self._time_limit else run_trial
        for _ in range(ATTEMPTS):
            try:
                future = self._client.submit(run, self._ship(task), variant, threads, pure=False)
                while True:
                    try:
                        return future.result(WAIT_SECONDS)
                    except TimeoutError:
                        self._workers()
            except (KilledWorker, CancelledError, OSError):
                continue
        return Outcome(failure=f"its Dask worker was lost {ATTEMPTS} times, most often for lack of memory")

    def _ship(self, task: Task) -> Any:
        with self._shipping:
            if task.identity not in self._shipped or self._shipped[task.identity].status != "finished":
                self._workers()
                whole = replace(task, tables=task.tables.in_memory())
                self._shipped = {task.identity: self._client.scatter([whole], broadcast=True, hash=False)[0]}
            return self._shipped[task.identity]

    def _workers(self) -> dict[str, Any]:
        """Waits until one of them takes work."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if paused := [address for address, worker in workers.items() if worker["status"] == "paused"]:
            self._client.run(release_fold, workers=paused, on_error="ignore")  # it may be all that fills their memory
        try:
            self._client.wait_for_workers(1, WAIT_SECONDS)
        except TimeoutError:
            if paused:
                raise UserError(
                    f"every worker of {self._address} is paused, because its memory is nearly full. "
                    "Restart them with a higher --memory-limit."
                ) from None
            raise UserError(f"{self._address} has no workers. Start one with `dask worker {self._address}`.") from None
        return self._client.scheduler_info(n_workers=-1)["workers"]


def _fitting_code() -> dict[str, str]:
    tasks = [f"{__package__}.{module}" for module in ("timed", "ranking", "diagnosis")]
    return own_sources(*tasks, *family_modules())


def _budget(dask_worker: Any) -> float | None:
    """What a trial may use. Dask pauses a worker at a share of its limit, 80% unless it is configured otherwise."""
    manager = dask_worker.memory_manager
    if not manager.memory_limit:
        return None
    return max(0, manager.memory_limit * (manager.memory_pause_fraction or 1) - LIBRARIES)
