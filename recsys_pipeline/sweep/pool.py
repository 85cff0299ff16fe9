"""Worker processes on this machine."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias

import psutil

from recsys_pipeline.models.core.base import Model, usable_gpus
from recsys_pipeline.models.core.devices import Gpu
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.template import without_script, worker_context
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, out_of_time, run_trial, start_worker, warm_up

RunTrial: TypeAlias = Callable[[Task, Variant], Outcome]

GB = 1e9
MOST_KEPT = GB  # by an idle worker, where a new one takes a moment
POLL_SECONDS = 0.05
CROWDED = Outcome(failure="it and other trials together took more memory than there is")

_STARTING = threading.Lock()


class _Process:
    """One process to an executor, so that its death fails one trial and no other."""

    def __init__(self, runtime: str, gpu: Gpu | None = None) -> None:
        self.runtime, self.gpu, self._stopped = runtime, gpu, False
        self._memory_before: int | None = None
        self._start()

    def _start(self) -> None:
        # Even a model that asks for cuda:0 gets the GPU that it was lent.
        gpu = {"CUDA_VISIBLE_DEVICES": self.gpu.id} if self.gpu else {}
        with _STARTING, without_script():
            self._executor = ProcessPoolExecutor(1, worker_context(), start_worker, ({**os.environ, **gpu},))
            others = set(multiprocessing.active_children())
            self._ready = self._executor.submit(warm_up, self.runtime)
            self._children = set(multiprocessing.active_children()) - others

    def run(self, task: Task, variant: Variant, threads: int, overrun: Callable[[float], Outcome | None]) -> Outcome:
        """`overrun` is told again and again how many seconds the trial has taken, and stops it with an outcome."""
        try:
            wait([self._ready])  # its imports do not count
            started, self._memory_before = time.monotonic(), self.memory
            trial = self._executor.submit(run_trial, task, variant, threads)
            while not wait([trial], POLL_SECONDS).done:
                if outcome := overrun(time.monotonic() - started):
                    break
            else:
                return trial.result()
            self._kill()
        except BrokenProcessPool:
            outcome = Outcome(failure="its worker process died, most often for lack of memory")
        finally:
            self._memory_before = None
        if not self._stopped:
            self._start()
        return outcome

    @property
    def trial_memory(self) -> int:
        """What the running trial has added to the worker's memory."""
        before = self._memory_before
        return 0 if before is None else self.memory - before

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

        def run(task: Task, variant: Variant) -> Outcome:
            outcome = process.run(task, variant, threads, partial(self._overrun, process, variant, memory))
            if outcome is CROWDED:  # what else happened to run must not decide whether a trial fails
                with self._all_memory(held=memory):
                    return process.run(task, variant, threads, partial(self._overrun, process, variant, self.memory))
            return outcome

        try:
            yield run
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

    def _overrun(self, process: _Process, variant: Variant, lent: int, seconds: float) -> Outcome | None:
        """Our families say beforehand how much memory they need. A user's model need not, so it is watched."""
        if self._time_limit and seconds > self._time_limit.total_seconds():
            return out_of_time(self._time_limit)
        if not variant.users_families:
            return None
        if (used := process.trial_memory) > self.memory:
            return Outcome(
                failure=f"it was stopped at more than {self.memory / GB:.3g} GB, the limit in compute.memory_gb"
            )
        if used > lent and sum(other.trial_memory for other in list(self._all)) > self.memory:
            return CROWDED
        return None

    @contextmanager
    def _all_memory(self, held: int) -> Iterator[None]:
        """Trades a worker's share for the whole, once the others have given theirs back."""
        with self._changed:
            self._free_memory += held
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._free_memory == self.memory)
            self._free_memory = 0
        try:
            yield
        finally:
            with self._changed:
                self._free_memory += self.memory - held
                self._changed.notify_all()

    def _take(self, runtime: str, gpu: Gpu | None) -> _Process:
        if self.closed:
            raise RuntimeError("the pool is closed")
        for process in self._idle:
            if (process.runtime, process.gpu) == (runtime, gpu):
                self._idle.remove(process)
                return process
        # One more may wait while it holds little, so that a fold need not load what the last one had loaded.
        has_room_to_wait = not gpu and all(not idle.gpu and idle.memory <= MOST_KEPT for idle in self._idle)
        while self._idle and len(self._all) >= self.workers + has_room_to_wait:
            retired = self._idle.pop()
            self._all.remove(retired)
            retired.stop()
        self._all.append(_Process(runtime, gpu))
        return self._all[-1]
