"""Flaky services, spent quotas and `kill -9`, all at once, end with the scores of a clean run."""

import itertools
import os
import random
import subprocess
import threading

import pytest
import yaml

from driftlab import runtime
from driftlab.eventlog import score
from tests.support.cli import DRIFTLAB
from tests.support.explore import results
from tests.support.players import SCRIPTS, small_run
from tests.support.server import APIS, Answer, ModelServer, Raw

KEY = "sk-test-4f9c2b7e81d3a6f05c"
CONCURRENCY, KILLS = 3, 2
PAIRS = (
    itertools.product(SCRIPTS, APIS)
    if os.environ.get("DRIFTLAB_TEST_ALL")
    else zip(SCRIPTS, APIS, strict=True)
)


def with_awkward_text(script):
    def reply(seen):
        said = script(seen)
        return said if isinstance(said, str) else Answer(f"\ud83d \0 {KEY}", (said,), reasoning="Hmm.")

    return reply


class Countdown:
    """Plays a script for some replies, and then sets `reached` or, with `then`, answers that instead."""

    def __init__(self, script, replies, then=None):
        self.script, self.left, self.then, self.reached = script, replies, then, threading.Event()

    def __call__(self, seen):
        self.left -= 1
        if self.left < 0:
            self.reached.set()
        return self.then if self.left < 0 and self.then else self.script(seen)


@pytest.mark.parametrize(("protocol", "api"), list(PAIRS))
def test_a_run_in_chaos_ends_as_a_clean_one(tmp_path, monkeypatch, protocol, api):
    monkeypatch.setenv("CHAOS_KEY", KEY)
    script, rng, log = (
        with_awkward_text(SCRIPTS[protocol]),
        random.Random(protocol + api),
        tmp_path / "log.db",
    )
    profile = {
        "api": api,
        "stream": rng.random() < 0.5,
        "concurrency": CONCURRENCY,
        "api_key_env": "CHAOS_KEY",
    }
    with ModelServer(script) as server:
        spec, options = small_run(protocol, tmp_path, str(server.profile(tmp_path, **profile)))
        (clean,) = runtime.run(spec, tmp_path / "clean.db", **options)

    (tmp_path / "run.yaml").write_text(yaml.safe_dump(options))
    command = ["run", spec, "--config", tmp_path / "run.yaml", "--log", log]
    with ModelServer(script, faults=0.3, seed=1) as server:
        server.profile(tmp_path, **profile)
        for _ in range(KILLS):
            server.script = countdown = Countdown(script, rng.randrange(2, clean.usage.calls // 4))
            with subprocess.Popen([*DRIFTLAB, *command], stderr=subprocess.DEVNULL) as process:
                assert countdown.reached.wait(60)
                process.kill()
            assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("log.db*"))
            command = ["resume", log]

        spent = Raw(429, {"error": {"type": "insufficient_quota", "message": f"No credit left for {KEY}"}})
        server.script = Countdown(script, 2, then=spent)
        assert "credit" in runtime.resume(log)[0].stopped
        server.script = script
        (after,) = runtime.resume(log)

    assert len(set(server.injected)) >= 4
    assert (after.status, results(after)) == ("finished", results(clean))
    assert after.usage.calls == clean.usage.calls
    assert len(server.answered) <= clean.usage.calls + KILLS * CONCURRENCY
    assert runtime.replay(log)[0].difference is None
    assert score(log)[0].usage.failed_attempts > 0
    assert KEY.encode() not in log.read_bytes()
