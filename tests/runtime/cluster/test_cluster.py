"""On a cluster a run ends as it would on one machine, whatever becomes of the workers."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import LocalCluster

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import score
from driftlab.runtime import cluster as cluster_package
from driftlab.runtime.cluster import coordinator, executor
from driftlab.runtime.engine.scheduler import Monitor
from tests.support.cli import DRIFTLAB, driftlab, driftlab_json
from tests.support.explore import play, pumps, results, sql
from tests.support.server import ModelServer, Raw

posix_only = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
slow = pytest.mark.skipif(not os.environ.get("DRIFTLAB_TEST_ALL"), reason="slow: set DRIFTLAB_TEST_ALL=1")
PRICE = {"input": 1000, "output": 1000}


class Gate:
    """Plays, and holds every reply after the first few until it is opened."""

    def __init__(self, after):
        self.held, self.opened = [], threading.Event()
        self._left, self._changed = after, threading.Condition()

    def __call__(self, seen):
        with self._changed:
            self._left -= 1
            waits = self._left < 0 and not self.opened.is_set()
            if waits:
                self.held.append(json.dumps(seen.body))
                self._changed.notify_all()
        if waits:
            self.opened.wait(120)
        return play(seen)

    def wait_until_it_holds(self, count):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.held) >= count, 120)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Four episodes, played without a cluster."""
    folder = tmp_path_factory.mktemp("alone")
    with ModelServer(play) as server:
        return runtime.run(pumps(folder), folder / "runs.db", model=server.profile(folder), episodes=4)[0]


def start(folder, cluster, profile, **options):
    source, log = pumps(folder), folder / "runs.db"
    return runtime.run(source, log, model=profile, episodes=4, cluster=cluster.address, **options)[0]


def kill(cluster, worker):
    cluster.workers[worker].kill()
    cluster.workers[worker].wait()


def presume_dead(cluster, worker):
    cluster.workers[worker].send_signal(signal.SIGSTOP)
    scheduler = cluster.scheduler
    scheduler.sync(scheduler.scheduler.remove_worker, worker, stimulus_id="test", close=False)


@pytest.mark.parametrize("lose", [kill, pytest.param(presume_dead, marks=posix_only)])
def test_losing_a_worker_loses_and_repeats_no_committed_call(tmp_path, cluster, alone, lose):
    gate, lost = Gate(after=14), next(iter(cluster.workers))
    with ModelServer(gate) as server, ThreadPoolExecutor() as background:
        running = background.submit(start, tmp_path, cluster, server.profile(tmp_path))
        try:
            gate.wait_until_it_holds(4)  # a call of each episode
            assert sql(tmp_path / "runs.db", "SELECT count(*) FROM events WHERE type = 'called'") == [(14,)]
            lose(cluster, lost)
            gate.wait_until_it_holds(6)  # its two episodes have come as far on the other worker
            if lose is presume_dead:
                cluster.workers[lost].send_signal(
                    signal.SIGCONT
                )  # it gets its replies, and commits them late
        finally:
            gate.opened.set()
        result = running.result()
    kill(cluster, lost)

    asked = Counter(json.dumps(seen.body) for seen in server.requests)
    assert {body for body, times in asked.items() if times > 1} == set(gate.held[4:])
    assert asked.total() == alone.usage.calls + 2
    assert (results(result), result.usage) == (results(alone), alone.usage)
    assert runtime.replay(tmp_path / "runs.db")[0].difference is None


def test_an_error_that_is_mended_on_the_next_worker_is_not_reported(tmp_path, cluster):
    gate, log = Gate(after=1), tmp_path / "runs.db"
    first_reply = iter([Raw(400, {})])
    with (
        ModelServer(lambda seen: next(first_reply, None) or gate(seen)) as server,
        ThreadPoolExecutor() as pool,
    ):
        options = {"limit": 1, "branch": ["flip_50", "flip_25"]}
        running = pool.submit(start, tmp_path, cluster, server.profile(tmp_path), **options)
        try:
            gate.wait_until_it_holds(1)  # the first branch has errored, and the second has begun
            assert len(score(log)[0].errors) == 1
            for worker in cluster.workers:
                kill(cluster, worker)
            cluster.staff(2)
        finally:
            gate.opened.set()
        result = running.result()
    assert (result.status, result.errors) == ("finished", [])


def test_only_workers_need_the_key_and_the_log_never_gets_it(tmp_path, cluster):
    with ModelServer(play, faults=0.2) as server:
        profile = server.profile(tmp_path, api_key_env="WORKERS_KEY")
        parent = start(tmp_path, cluster, profile, limit=2)
        fork = runtime.fork(tmp_path / "runs.db", at="b3", name="f", model=profile, cluster=cluster.address)

    assert {seen.headers["authorization"] for seen in server.requests} == {f"Bearer {cluster.key}"}
    assert cluster.key.encode() not in (tmp_path / "runs.db").read_bytes()
    assert results(fork) == results(parent)
    assert parent.usage.failed_attempts + fork.usage.failed_attempts == len(server.injected) > 0


def test_max_cost_pauses_all_workers_and_resume_pays_for_nothing_twice(tmp_path, cluster, alone):
    with ModelServer(play) as server:
        profile = server.profile(tmp_path, price=PRICE, concurrency=2)
        paused = start(tmp_path, cluster, profile, max_cost=0.01, concurrency=4)
        assert "--max-cost" in paused.stopped
        assert paused.usage.calls == len(server.requests) <= 4

        (result,) = runtime.resume(tmp_path / "runs.db", max_cost=10**6, cluster=cluster.address)
    assert results(result) == results(alone)
    assert len(server.requests) == alone.usage.calls


def test_a_profiles_concurrency_holds_across_workers(tmp_path, cluster):
    in_flight, most = [], []

    def count(seen):
        in_flight.append(seen)
        most.append(len(in_flight))
        time.sleep(0.01)
        in_flight.pop()
        return play(seen)

    with ModelServer(count) as server:
        result = start(tmp_path, cluster, server.profile(tmp_path, concurrency=1), concurrency=4)
    assert (result.status, max(most)) == ("finished", 1)


class StopOnceCalled(Monitor):
    """Stops the run some ticks after its first attempt is committed."""

    ticks = 0

    def update(self, controls):
        usage = controls[0].meter.usage()
        self.ticks += bool(usage.calls + usage.failed_attempts)
        if self.ticks == 5:
            controls[0].stop("enough")


@pytest.mark.parametrize(
    ("script", "limits"),
    [
        (play, {"requests_per_minute": 0.1}),
        (lambda seen: Raw(429, {}, {"retry-after": "600"}), {"concurrency": 1}),
    ],
    ids=["requests_per_minute", "back-off"],
)
def test_when_one_worker_must_wait_so_must_the_other(tmp_path, cluster, script, limits):
    with ModelServer(script) as server:
        profile = server.profile(tmp_path, **limits)
        result = start(tmp_path, cluster, profile, concurrency=4, monitor=StopOnceCalled())
    assert (result.stopped, len(server.requests)) == ("enough", 1)


def test_a_bad_key_on_one_worker_pauses_the_run(tmp_path, cluster):
    with ModelServer(lambda seen: Raw(401, {"error": {"message": "no"}})) as server:
        result = start(tmp_path, cluster, server.profile(tmp_path, concurrency=1), concurrency=4)
    assert "the key is missing" in result.stopped
    assert len(server.requests) == 1


def test_a_key_that_workers_lack_is_refused_before_the_log_is_made(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "sk-only-the-coordinator-has-this")
    with ModelServer(play) as server, pytest.raises(InputError, match=r"On the worker tcp://.*OUR_KEY"):
        start(tmp_path, cluster, server.profile(tmp_path, api_key_env="OUR_KEY"))
    assert not (tmp_path / "runs.db").exists()


def test_a_plug_in_file_is_played_and_a_python_object_is_refused(tmp_path, cluster, alone):
    plug_in = tmp_path / "mine.py"
    plug_in.write_text("class Mine:\n    async def act(self, turn):\n        return await turn.decide()\n")

    class Local(runtime.Agent):
        def act(self, turn):
            return turn.decide()

    with ModelServer(play) as server:
        profile = server.profile(tmp_path)
        assert results(start(tmp_path, cluster, profile, agent=f"{plug_in}:Mine")) == results(alone)
        with pytest.raises(InputError, match="`Local` is a Python object"):
            start(tmp_path, cluster, profile, agent=Local)


@pytest.mark.parametrize(("protocol", "agent"), [("serve", "docs"), ("clarify", "scientist")])
def test_the_other_protocols_score_as_on_one_machine(tmp_path, cluster, protocol, agent):
    driftlab("new", tmp_path / "world", "--protocol", protocol)
    command = ("run", tmp_path / "world.drift", "--agent", agent, "--limit", 2, "--log")
    here = driftlab_json(*command, tmp_path / "here.db")
    assert driftlab_json(*command, tmp_path / "there.db", "--cluster", cluster.address) == here


def test_compile_writes_the_same_bytes(tmp_path, cluster):
    for name, where in (("here", ()), ("there", ("--cluster", cluster.address))):
        driftlab("compile", pumps(tmp_path), "--episodes", 12, "-o", tmp_path / name, *where)
    here, there = (
        {f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("here", "there")
    )
    assert here == there


@posix_only
def test_ctrl_c_lets_local_workers_commit_their_calls_in_flight(tmp_path):
    gate, log = Gate(after=3), tmp_path / "runs.db"
    with ModelServer(gate) as server:
        options = (
            "--model",
            server.profile(tmp_path),
            "--episodes",
            "2",
            "--log",
            log,
            "--cluster",
            "local:2",
        )
        with subprocess.Popen(
            [*DRIFTLAB, "run", pumps(tmp_path), *options], stderr=subprocess.PIPE, start_new_session=True
        ) as process:
            try:
                gate.wait_until_it_holds(2)
                os.killpg(process.pid, signal.SIGINT)  # as a terminal does
                assert any(b"Stopping" in line for line in process.stderr)
            finally:
                gate.opened.set()
            assert process.stderr.read().endswith(b"--run m --cluster local:2\n")
    assert process.returncode == 1
    assert score(log)[0].usage.calls == len(server.requests) == 5


@slow
def test_an_episode_that_kills_its_workers_pauses_the_run(tmp_path, cluster):
    fatal = tmp_path / "fatal.py"
    fatal.write_text("import os\n\nclass Fatal:\n    def act(self, turn):\n        os._exit(1)\n")
    cluster.staff(5)
    options = {"agent": f"{fatal}:Fatal", "episodes": 1, "cluster": cluster.address}
    (result,) = runtime.run(pumps(tmp_path), tmp_path / "runs.db", **options)
    assert "3 workers in a row died at the same place in pumps-0000" in result.stopped


@pytest.mark.parametrize(
    ("lose", "reason"),
    [
        (lambda local: local.scale(0), "the cluster has had no worker"),
        pytest.param(lambda local: local.sync(local.scheduler.close), "the scheduler was lost", marks=slow),
    ],
    ids=["every worker", "the scheduler"],
)
def test_a_run_that_loses_its_cluster_pauses_and_resumes_without_one(
    tmp_path, monkeypatch, alone, lose, reason
):
    monkeypatch.setattr(coordinator, "WORKER_WAIT_SECONDS", 0)
    gate, log = Gate(after=2), tmp_path / "runs.db"
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        ModelServer(gate) as server,
        LocalCluster(
            n_workers=1, processes=False, scheduler_kwargs={"dashboard": False}, **loopback
        ) as local,
        ThreadPoolExecutor() as background,
    ):
        options = {"model": server.profile(tmp_path), "episodes": 4, "cluster": local.scheduler_address}
        running = background.submit(runtime.run, pumps(tmp_path), log, **options)
        try:
            gate.wait_until_it_holds(4)
            lose(local)
            (paused,) = running.result()
        finally:
            gate.opened.set()
        (resumed,) = runtime.resume(log)
    assert reason in paused.stopped
    assert results(resumed) == results(alone)


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = driftlab("compile", pumps(tmp_path), "-o", tmp_path / "out", "--cluster", address, status=2)
    assert f"No Dask scheduler answers at {address}" in result.stderr


@pytest.mark.parametrize("address", ["local", "local:0", "local:many", "", "somewhere", "http://"])
def test_an_address_that_is_none(tmp_path, address):
    with pytest.raises(InputError, match="--cluster"):
        runtime.run(pumps(tmp_path), tmp_path / "runs.db", agent="random", cluster=address)


def test_without_dask_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_package, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'driftlab\[cluster\]'"):
        runtime.run(pumps(tmp_path), tmp_path / "runs.db", agent="random", cluster="local:2")


def test_runs_with_a_secret_seed_stop_at_the_same_verdict_as_on_one_machine(cluster, tmp_path):
    options = {"agent": ["oracle", "random"], "episodes": 32, "seed": 2**128 + 1, "until": "verdict"}
    alone = runtime.run(pumps(tmp_path), tmp_path / "alone.db", **options)
    spread = runtime.run(pumps(tmp_path), tmp_path / "spread.db", cluster=cluster.address, **options)
    assert spread == alone
    assert spread[0].coverage.scored < 32
