"""What the pools of workers allow. GPUs are stand-ins here: no test needs a real one."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import Size
from recsys_pipeline.models.core.devices import Gpu
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.sweep import cluster, pool
from recsys_pipeline.sweep.tasks import Product, Task
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline_tests.support import needs_extra, wait_for

POPULAR = Variant.of("popular")


@dataclass(frozen=True)
class Probe(Task):
    def run(self, variant):
        if self.key == "hang":
            time.sleep(3600)
        return Product({}, details={"gpu": os.environ.get("CUDA_VISIBLE_DEVICES")})


def probe(key):
    return Probe(key, ParquetTables({}), Size(1, 1, 1, 1))


def test_each_gpu_serves_one_trial_at_a_time_that_fits_it(monkeypatch):
    monkeypatch.setattr(pool, "usable_gpus", lambda model: (Gpu("3", "small", 1000), Gpu("5", "large", 2000)))
    model = POPULAR.model()
    with closing(pool.LocalPool(Compute(workers=3))) as workers, ThreadPoolExecutor(1) as thread:

        def gpu_for(memory):
            with workers.lend(model, memory) as run:
                return run(probe("gpu"), POPULAR).details["gpu"]

        assert workers.shortage(model, 2000) is None and "any GPU" in workers.shortage(model, 2001)
        with workers.lend(model, 1500) as run:
            waiting = thread.submit(gpu_for, 1500)
            assert (run(probe("gpu"), POPULAR).details["gpu"], gpu_for(10)) == ("5", "3")
            assert not waiting.done()
        assert waiting.result() == "5"


@pytest.fixture
def dask():
    needs_extra("dask")
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, memory_limit="10GB", **loopback) as running:
        yield running


@pytest.mark.slow
@pytest.mark.parametrize("memory_gb", [None, 10])
def test_trials_stay_below_where_dask_pauses(dask, memory_gb):
    with closing(cluster.DaskPool(Compute(dask=dask.scheduler_address, memory_gb=memory_gb))) as workers:
        assert 7e9 < workers.memory < 8e9


@pytest.mark.slow
def test_a_paused_cluster_says_so(dask, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.5)
    dask.workers[0].memory_manager.memory_pause_fraction = 1e-6
    wait_for(lambda: not dask.scheduler.running)
    with pytest.raises(UserError, match="paused, because its memory is nearly full"):
        cluster.DaskPool(Compute(dask=dask.scheduler_address))


@pytest.mark.slow
def test_the_time_limit_holds_on_dask(dask):
    compute = Compute(dask=dask.scheduler_address, time_limit="3 seconds")
    with closing(cluster.DaskPool(compute)) as workers, workers.lend(POPULAR.model(), 0) as run:
        assert "stopped after 3 seconds" in run(probe("hang"), POPULAR).failure
        assert run(probe("quick"), POPULAR).failure is None


@dataclass(frozen=True)
class Hungry(Task):
    """Holds 400 MB until the file `key` exists."""

    def run(self, variant):
        held = np.ones(50_000_000)
        wait_for(Path(self.key).exists)
        return Product({}, details={"held": held.nbytes})


@pytest.mark.slow
def test_own_models_that_fit_only_one_at_a_time_take_turns(tmp_path, monkeypatch):
    own = replace(POPULAR, family="recsys_pipeline.models.families.popular:Popular")
    stopped, kill = tmp_path / "stopped", pool._Process._kill
    monkeypatch.setattr(pool._Process, "_kill", lambda process: (kill(process), stopped.touch()))
    with closing(pool.LocalPool(Compute(workers=2, memory_gb=0.7))) as workers, ThreadPoolExecutor(2) as threads:

        def attempt(_):
            with workers.lend(own.model(), 1000) as run:
                return run(Hungry(str(stopped), ParquetTables({}), Size(1, 1, 1, 1)), own)

        assert [outcome.details for outcome in threads.map(attempt, range(2))] == [{"held": 400_000_000}] * 2
