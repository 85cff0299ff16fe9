"""A trial with a time limit on a Dask worker. A thread cannot be stopped, so it runs in a child process.

Dask's workers are daemons, to which `multiprocessing` refuses children.
"""

import os
import pickle
import subprocess
import sys
from datetime import timedelta

from recsys_pipeline.sweep.tasks import Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.sweep.worker import Outcome, out_of_time, run_trial, warm_up

READY = b"."


def run_timed_trial(task: Task, variant: Variant, threads: int, limit: timedelta) -> Outcome:
    command = [sys.executable, "-P", "-m", __name__, variant.model().runtime]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout
        child.stdout.read(len(READY))  # its imports do not count
        try:
            answer, _ = child.communicate(pickle.dumps((task, variant, threads)), limit.total_seconds())
        except subprocess.TimeoutExpired:
            child.kill()
            return out_of_time(limit)
    return pickle.loads(answer) if answer else Outcome(failure="its process died, most often for lack of memory")


if __name__ == "__main__":
    with open(os.dup(1), "wb") as parent:
        os.dup2(2, 1)  # what a model prints must not mix with the answer
        warm_up(sys.argv[1])
        parent.write(READY)
        parent.flush()
        pickle.dump(run_trial(*pickle.load(sys.stdin.buffer)), parent)
