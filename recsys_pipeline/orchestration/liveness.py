"""Closing runs whose process is gone. Dagster would wait for them for ever, and they would hold up its queue."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import time as now

import dagster as dg
import psutil

PROCESS, HEARTBEAT = "recsys/process", "recsys/heartbeat"
BEAT_SECONDS = 30
SILENT_SECONDS = 300  # after which a run is taken for dead
Status = dg.DagsterRunStatus
UNDER_WAY = [Status.NOT_STARTED, Status.STARTING, Status.STARTED, Status.CANCELING]


def process_tag() -> dict[str, str]:
    return {PROCESS: f"{socket.gethostname()}:{os.getpid()}"}


@contextmanager
def heartbeat(instance: dg.DagsterInstance | None, run_id: str | None) -> Iterator[None]:
    """While the block lasts, the run's record shows signs of life."""
    if instance is None or run_id is None:
        yield
        return
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(BEAT_SECONDS):
            instance.add_run_tags(run_id, {HEARTBEAT: str(int(now()))})

    if instance.get_run_by_id(run_id):
        instance.add_run_tags(run_id, process_tag())
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def close_abandoned_runs(instance: dg.DagsterInstance, is_ours: Callable[[dg.DagsterRun], bool] = bool) -> None:
    """A process on this machine can be looked for. Of one elsewhere, or that never started, only silence tells."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=UNDER_WAY)):
        run = record.dagster_run
        host, _, pid = run.tags.get(PROCESS, "").rpartition(":")
        is_gone = host == socket.gethostname() and not psutil.pid_exists(int(pid))
        last_sign = max(record.update_timestamp.timestamp(), int(run.tags.get(HEARTBEAT, 0)))
        if is_ours(run) and (is_gone or now() - last_sign > SILENT_SECONDS):
            if run.status is Status.CANCELING:
                instance.report_run_canceled(run)
            else:
                instance.report_run_failed(run, "Its process ended before the run did.")
