"""A real Dask scheduler, and worker processes that join it on loopback."""

import logging
import os
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

WORKER_ENVIRONMENT = {"WORKERS_KEY": "sk-only-the-workers-have-this"}
_OPTIONS = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"


class Cluster:
    def __init__(self, scheduler, client, folder):
        self.address, self.scheduler, self.client = scheduler.scheduler_address, scheduler, client
        self.key = WORKER_ENVIRONMENT["WORKERS_KEY"]
        self.processes = []
        self._folder = folder

    def staff(self, count):
        """Start workers until there are this many, and return their processes by address."""
        while len(self.client.nthreads()) > sum(process.poll() is None for process in self.processes):
            pass  # the scheduler has yet to notice a death
        for _ in range(count - len(self.client.nthreads())):
            command = [sys.executable, "-m", "dask", "worker", self.address, *_OPTIONS.split()]
            environment = os.environ | WORKER_ENVIRONMENT
            self.processes.append(
                subprocess.Popen(command, env=environment, cwd=self._folder, stderr=subprocess.DEVNULL)
            )
        self.client.wait_for_workers(count, 120)
        by_id = {process.pid: process for process in self.processes}
        return {worker: by_id[pid] for worker, pid in self.client.run(os.getpid).items()}


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as scheduler,
        Client(scheduler, set_as_default=False) as client,
    ):
        cluster = Cluster(scheduler, client, tmp_path_factory.mktemp("workers"))
        try:
            yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()


@pytest.fixture
def cluster(_cluster):
    """It has two workers."""
    _cluster.workers = _cluster.staff(2)
    return _cluster
