"""Worker processes on this machine."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeAlias

import psutil

from recsys_pipeline.models.base import Model, usable_gpus
from recsys_pipeline.models.devices import Gpu
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.template import worker_context
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, out_of_time, run_trial, start_worker, warm_up

RunTrial: TypeAlias = Callable[[Task, Variant], Outcome]

GB = 1e9
MOST_KEPT = GB  # by an idle worker, where a new one takes a moment

_STARTING = threading.Lock()


class _Process:
    """One process to an executor, so that its death fails one trial and no other."""

    def __init__(self, runtime: str, gpu: Gpu | None = None) -> None:
        self.runtime, self.gpu, self._stopped = runtime, gpu, False
        self._start()

    def _start(self) -> None:
        # Even a model that asks for cuda:0 gets the GPU that it was lent.
        gpu = {"CUDA_VISIBLE_DEVICES": self.gpu.id} if self.gpu else {}
        with _STARTING:
            self._executor = ProcessPoolExecutor(1, worker_context(), start_worker, ({**os.environ, **gpu},))
            others = set(multiprocessing.active_children())
            self._ready = self._executor.submit(warm_up, self.runtime)
            self._children = set(multiprocessing.active_children()) - others

    def run(self, task: Task, variant: Variant, threads: int, limit: timedelta | None) -> Outcome:
        try:
            wait([self._ready])  # its imports do not count
            trial = self._executor.submit(run_trial, task, variant, threads)
            return trial.result(limit.total_seconds() if limit else None)
        except BrokenProcessPool:
            outcome = Outcome(failure="its worker process died, most often for lack of memory")
        except TimeoutError:
            assert limit
            self._kill()
            outcome = out_of_time(limit)
        if not self._stopped:
            self._start()
        return outcome

    @property
    def memory(self) -> int:
        with suppress(psutil.Error):
            return sum(psutil.Process(child.pid).memory_info().rss for child in self._children)
        return 0

    def stop(self) -> None:
        self._stopped = True
        self._kill()

    def _kill(self) -> None:
        for child in self._children:
            child.kill()
        self._executor.shutdown(cancel_futures=True)


class LocalPool:
    """Lends workers while cores, memory and GPUs last. They stay warm from one fold to the next.

    A GPU serves one trial at a time, since no estimate of a network's activations is good enough to share it by.
    """

    def __init__(self, compute: Compute) -> None:
        self._cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = compute.workers or self._cores
        self.memory = int(compute.memory_gb * GB if compute.memory_gb else 0.8 * psutil.virtual_memory().available)
        self._free_slots, self._free_memory = self.workers, self.memory
        self._time_limit, self._busy_gpus = compute.time_limit, set[Gpu | None]()
        self._changed = threading.Condition()
        self._all: list[_Process] = []
        self._idle: list[_Process] = []
        self.closed = False

    def warm(self) -> None:
        """Have the workers' libraries loaded while the log is read."""
        with _STARTING:
            worker_context()

    def shortage(self, model: Model[Any], memory: int) -> str | None:
        """Why a trial that needs this much can never run, if so."""
        if memory > self.memory:
            return "more than there is"
        if (gpus := usable_gpus(model)) and memory > max(gpu.free_memory for gpu in gpus):
            return 'more than any GPU has free. Write device = "cpu"'
        return None

    @contextmanager
    def lend(self, model: Model[Any], memory: int) -> Iterator[RunTrial]:
        """One worker, for trials in a row."""
        threads = min(model.threads, self._cores)
        slots, gpus = min(threads, self.workers), [gpu for gpu in usable_gpus(model) if gpu.free_memory >= memory]

        def has_room() -> bool:
            has_gpu = not gpus or not self._busy_gpus.issuperset(gpus)
            return self._free_slots >= slots and self._free_memory >= memory and has_gpu

        with self._changed:
            self._changed.wait_for(has_room)
            gpu = next((gpu for gpu in gpus if gpu not in self._busy_gpus), None)
            if gpu:
                self._busy_gpus.add(gpu)
            self._free_slots -= slots
            self._free_memory -= memory
            process = self._take(model.runtime, gpu)
        try:
            yield lambda task, variant: process.run(task, variant, threads, self._time_limit)
        finally:
            with self._changed:
                self._idle.append(process)
                self._busy_gpus.discard(gpu)
                self._free_slots += slots
                self._free_memory += memory
                self._changed.notify_all()

    def shed(self) -> None:
        """After a sweep: end the idle workers that hold much memory, which later stages need."""
        with self._changed:
            for process in [idle for idle in self._idle if idle.memory > MOST_KEPT]:
                self._idle.remove(process)
                self._all.remove(process)
                process.stop()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            for process in self._all:
                process.stop()

    def _take(self, runtime: str, gpu: Gpu | None) -> _Process:
        if self.closed:
            raise RuntimeError("the pool is closed")
        for process in self._idle:
            if (process.runtime, process.gpu) == (runtime, gpu):
                self._idle.remove(process)
                return process
        if len(self._all) >= self.workers:
            retired = self._idle.pop()
            self._all.remove(retired)
            retired.stop()
        self._all.append(_Process(runtime, gpu))
        return self._all[-1]
