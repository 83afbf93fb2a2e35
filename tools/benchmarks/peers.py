"""driftlab, Inspect AI and the bare HTTP client, one after the other on the same traffic.

The model agent on bundled episodes has traffic of its own, which is held against Inspect's on Long.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from . import episodes
from .bench import DRIFTLAB, Bench, Cost, Measurement
from .traffic import LONG, WIDE, Traffic

INSPECT_VERSION = "0.3.298"

_CLIENTS = Path(__file__).with_name("clients")
_TRIES = 3


def install_inspect(cache: Path) -> Path:
    """The `inspect` command, from a virtual environment of its own. It is made the first time."""
    venv = cache.resolve() / f"inspect-{INSPECT_VERSION}"
    done = venv / "installed"
    if not done.exists():
        click.echo(f"Installing Inspect AI into {venv} ...", err=True)
        install = [venv / "bin" / "pip", "install", "--quiet", f"inspect-ai=={INSPECT_VERSION}", "openai"]
        if subprocess.call([sys.executable, "-m", "venv", "--clear", venv]) or subprocess.call(install):
            raise click.ClickException("Inspect AI could not be installed. --no-inspect goes without it.")
        done.touch()
    return venv / "bin" / "inspect"


def rows(
    bench: Bench, inspect: Path | None, long: Traffic = LONG, wide: Traffic = WIDE
) -> Iterator[Measurement]:
    """Without `inspect`, only the rows that need no Inspect AI."""
    for traffic in (long, wide):
        talk = Talk(bench, traffic)
        ours, bare = talk.driftlab(), talk.bare()
        peer = inspect and talk.inspect(inspect)
        cpu = f"CPU a call, {traffic.name}"
        yield Measurement(cpu, "ms", _cpu_a_call(ours), "bare client", _cpu_a_call(bare))
        if peer:
            yield Measurement(cpu, "ms", _cpu_a_call(ours), "Inspect", _cpu_a_call(peer), 0.1)
        if traffic is wide:
            yield Measurement(
                "wall time, Wide", "s", ours.wall_seconds, "bare client", bare.wall_seconds, 1.6
            )
            continue
        forwarded = _cpu_a_call(talk.endpoint())
        yield Measurement(
            "CPU a call, Long by the endpoint", "ms", forwarded, "bare client", _cpu_a_call(bare), 4
        )
        if peer:
            yield from _model_agent(bench, "Inspect, Long", peer, target=1 / 12)
        else:
            yield from _model_agent(bench, "bare client, Long", bare)
        size = talk.log.stat().st_size
        yield Measurement(
            "log size, Long", "MB", size / 1e6, "distinct text", traffic.distinct_bytes / 1e6, 2.5
        )
        if inspect and peer:
            yield Measurement(
                "peak memory, Long", "MB", ours.peak_megabytes, "Inspect", peer.peak_megabytes, 0.5
            )
            yield from _commands(bench, talk, inspect)


def _model_agent(
    bench: Bench, against: str, theirs: Cost, target: float | None = None
) -> Iterator[Measurement]:
    for workload in (episodes.EXPLORE, episodes.SERVE):
        name, ours = workload.name, episodes.cost(bench, workload)
        yield Measurement(
            f"CPU a call, {name}", "ms", _cpu_a_call(ours), against, _cpu_a_call(theirs), target
        )
        our_request, their_request = (cost.request_bytes / cost.calls / 1000 for cost in (ours, theirs))
        yield Measurement(f"mean request, {name}", "kB", our_request, against, their_request)
        our_reply, their_reply = (cost.reply_bytes / cost.calls / 1000 for cost in (ours, theirs))
        yield Measurement(f"mean reply, {name}", "kB", our_reply, against, their_reply)


def _commands(bench: Bench, talk: Talk, inspect: Path) -> Iterator[Measurement]:
    def quickest(*command: object) -> float:
        return min(bench.measure(*command, variables=talk.variables).wall_seconds for _ in range(_TRIES))

    (peer_log,) = talk.peer_logs.glob("*.eval")
    theirs = quickest(inspect, "score", peer_log, "--action", "overwrite", "--overwrite", "--display", "none")
    yield Measurement(
        "`score` on the Long log", "s", quickest(*DRIFTLAB, "score", talk.log), "Inspect", theirs, 0.1
    )
    yield Measurement(
        "`--help`", "s", quickest(*DRIFTLAB, "--help"), "Inspect", quickest(inspect, "--help"), 0.1
    )


def _cpu_a_call(cost: Cost) -> float:
    return 1000 * cost.cpu_seconds / cost.calls


class Talk:
    """One workload, ready for each client."""

    def __init__(self, bench: Bench, traffic: Traffic) -> None:
        self._bench, self._traffic = bench, traffic
        self._route = f"talk/{traffic.latency_seconds}"
        self._stem = bench.folder / traffic.name
        self.log, self.peer_logs = self._stem.with_suffix(".db"), self._stem.with_suffix(".inspect")
        self.endpoint_log = self._stem.with_suffix(".endpoint.db")
        messages = self._stem.with_suffix(".json")
        messages.write_text(json.dumps(traffic.user_messages()), encoding="utf-8")
        self.variables = {
            "BENCHMARK_TALK": str(messages),
            "MOCK_BASE_URL": bench.url(self._route),
            "MOCK_API_KEY": "none",
            "NO_PROXY": "127.0.0.1",
        }

    def driftlab(self) -> Cost:
        return self._play("talker.py:Talker", self.log)

    def endpoint(self) -> Cost:
        """The agent's own client runs in driftlab's process, so its CPU is counted too."""
        return self._play("endpoint_talker.py:EndpointTalker", self.endpoint_log)

    def _play(self, plugin: str, log: Path) -> Cost:
        bench, traffic = self._bench, self._traffic
        if not self._stem.exists():
            size = ("--episodes", traffic.conversations)
            bench.measure(*DRIFTLAB, "compile", _CLIENTS / "talk.drift", *size, "-o", self._stem)
        agent, model = _CLIENTS / plugin, bench.profile(self._route, traffic.connections)
        return self._measure(*DRIFTLAB, "run", self._stem, "--agent", agent, "--model", model, "--log", log)

    def bare(self) -> Cost:
        url = self._bench.url(self._route)
        return self._measure(sys.executable, _CLIENTS / "bare.py", url, self._traffic.connections)

    def inspect(self, program: Path) -> Cost:
        task = self._bench.folder / "inspect_task.py"  # Inspect takes no absolute path
        task.write_bytes((_CLIENTS / task.name).read_bytes())
        return self._measure(
            *(program, "eval", task.name, "--model", "openai-api/mock/mock", "--display", "none"),
            *("--max-connections", self._traffic.connections, "--log-dir", self.peer_logs),
        )

    def _measure(self, *command: object) -> Cost:
        cost = self._bench.measure(*command, variables=self.variables)
        if cost.calls < self._traffic.calls:  # a retry would be one more, and is counted as a call
            raise click.ClickException(f"{command[:3]} made {cost.calls} calls, not {self._traffic.calls}.")
        return cost
