"""Worker processes on this machine."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeAlias

import psutil

from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, run_trial, start_worker, warm_up

RunTrial: TypeAlias = Callable[[Task, Variant], Outcome]

GB = 1e9

_STARTING = threading.Lock()


class _Process:
    """One process to an executor, so that its death fails one trial and no other."""

    def __init__(self, runtime: str) -> None:
        self.runtime, self._stopped = runtime, False
        self._start()

    def _start(self) -> None:
        # After a fork, LightGBM hangs and numba aborts.
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker)
        with _STARTING:
            others = set(multiprocessing.active_children())
            self._executor.submit(warm_up)
            self._children = set(multiprocessing.active_children()) - others

    def run(self, task: Task, variant: Variant, threads: int) -> Outcome:
        try:
            return self._executor.submit(run_trial, task, variant, threads).result()
        except BrokenProcessPool:
            if not self._stopped:
                self._start()
            return Outcome(failure="its worker process died, most often for lack of memory")

    def stop(self) -> None:
        self._stopped = True
        for child in self._children:
            child.kill()
        self._executor.shutdown(cancel_futures=True)


class LocalPool:
    """Lends workers while cores and memory last. They stay warm from one fold to the next."""

    def __init__(self, compute: Compute) -> None:
        self._cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = compute.workers or self._cores
        self.memory = int(compute.memory_gb * GB if compute.memory_gb else 0.8 * psutil.virtual_memory().available)
        self._free_slots, self._free_memory = self.workers, self.memory
        self._changed = threading.Condition()
        self._all: list[_Process] = []
        self._idle: list[_Process] = []
        self.closed = False

    def warm(self) -> None:
        """Start the workers now, so that their imports overlap with reading the log."""
        with self._changed:
            started = [_Process("numpy") for _ in range(self.workers - len(self._all))]
            self._all += started
            self._idle += started

    @contextmanager
    def lend(self, runtime: str, threads: int, memory: int) -> Iterator[RunTrial]:
        """One worker, for trials in a row."""
        threads = min(threads, self._cores)
        slots = min(threads, self.workers)
        with self._changed:
            self._changed.wait_for(lambda: self._free_slots >= slots and self._free_memory >= memory)
            self._free_slots -= slots
            self._free_memory -= memory
            process = self._take(runtime)
        try:
            yield lambda task, variant: process.run(task, variant, threads)
        finally:
            with self._changed:
                self._idle.append(process)
                self._free_slots += slots
                self._free_memory += memory
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            for process in self._all:
                process.stop()

    def _take(self, runtime: str) -> _Process:
        if self.closed:
            raise RuntimeError("the pool is closed")
        for process in self._idle:
            if process.runtime == runtime:
                self._idle.remove(process)
                return process
        if len(self._all) >= self.workers:
            retired = self._idle.pop()
            self._all.remove(retired)
            retired.stop()
        self._all.append(_Process(runtime))
        return self._all[-1]
