"""Writes the fixtures of a release, once, when its version is raised:

    python -m tests.support.release_fixtures tests/fixtures/VERSION

Each has a `dataset`, a `log.db` and that log's `scores.json`. Those that are named after a protocol also have
a fork and an unfinished run. The others hold what the small runs never store.
"""

import contextlib
import hashlib
import json
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from driftlab import compiler, runtime
from driftlab.eventlog import score
from tests.runtime.serve import test_customer
from tests.support.billing import Billing
from tests.support.cli import driftlab
from tests.support.explore import play, pumps, sql
from tests.support.players import SCRIPTS, small_run
from tests.support.serve import loans
from tests.support.server import Answer, Call, ModelServer, Raw
from tests.support.specs import ROOT

FORK_AT = {"explore": "after", "serve": "late", "clarify": "r2"}

HERE = Path()  # relative, so that no log says anything of this machine
NAMED_FENCE = re.compile(r"^```\w+ (\S+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def protocol_runs(protocol):
    script, budget = SCRIPTS[protocol], iter(range(7))
    with ModelServer(script) as server:
        spec, options = small_run(protocol, HERE, server.profile(HERE, concurrency=1))
        compiler.write(compiler.compile(spec, episodes=options.pop("episodes", None)), "dataset")
        runtime.run("dataset", "log.db", name="finished", **options)
        runtime.fork("log.db", at=FORK_AT[protocol], name="fork", seed=1)
        server.script = lambda seen: Raw(401, "") if next(budget, None) is None else script(seen)
        runtime.run("dataset", "log.db", name="unfinished", **options)


def reasoning():
    """Later requests quote each reply without its second call, so they borrow its reasoning."""

    def script(seen):
        thought = hashlib.shake_128(seen.text.encode()).hexdigest(600)
        return Answer(calls=[play(seen), Call("calculate", {"expression": "1"})], reasoning=thought)

    compiler.write(compiler.compile(pumps(HERE), episodes=1), "dataset")
    with ModelServer(script) as server:
        runtime.run("dataset", "log.db", model=server.profile(HERE))
    assert sql("log.db", "SELECT * FROM variants")


def program():
    """A program's output, and snapshots of its memory."""
    compiler.write(compiler.compile(loans(HERE, serve=4, test=2)), "dataset")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "finish", "arguments": {}}}
    finish = f"curl -s --noproxy '*' --json '{json.dumps(call)}' $DRIFTLAB_MCP_URL"
    command = ["sh", "-c", f'echo noted >> "$DRIFTLAB_MEMORY/notes"; echo begun; {finish}; echo done']
    runtime.run("dataset", "log.db", agent_command=command, sandbox="none")


def conversations():
    """Briefs, facts to tell, a customer's replies, and what `rules` wrote."""
    compiler.write(compiler.compile(test_customer.desk(HERE, test_customer.LIMIT)), "dataset")
    with ModelServer(test_customer.both) as server:
        runtime.run("dataset", "log.db", method="rules", **test_customer.profiles(server, HERE))


def verdict():
    """Runs that `--until` stopped, a secret seed, listed prices, and a request that was retried."""
    compiler.write(compiler.compile(pumps(HERE), episodes=24), "dataset")
    runtime.run("dataset", "log.db", agent=["oracle", "random"], until="verdict")
    with ModelServer(Billing(play, "anthropic"), faults=0.1) as server:
        model = server.profile(HERE, "claude-sonnet-4-5", api="anthropic")
        runtime.run(pumps(HERE), "log.db", model=model, episodes=1, seed="secret")


def labels():
    days = (
        f"2026-01-{day:02},{day * 37 % 100},{'yes' if day * 37 % 100 < 50 else 'no'}" for day in range(1, 25)
    )
    Path("log.csv").write_text("\n".join(("day,amount,paid", *days)), "utf-8")
    driftlab("new", "log", "--from", "log.csv", "--label", "paid", "--time", "day")
    compiler.write(compiler.compile("log.drift"), "dataset")
    runtime.run("dataset", "log.db", agent=["oracle", "docs"])


def example(page, spec, **options):
    """A spec of the manual, with the files that its page shows."""
    for name, text in NAMED_FENCE.findall((ROOT / "docs" / page).read_text("utf-8")):
        Path(name).write_text(text, "utf-8")
    compiler.write(compiler.compile(spec, episodes=1, **options), "dataset")
    runtime.run("dataset", "log.db", agent="oracle")


FIXTURES = {
    **{protocol: partial(protocol_runs, protocol) for protocol in SCRIPTS},
    "reasoning": reasoning,
    "program": program,
    "conversations": conversations,
    "verdict": verdict,
    "labels": labels,
    "actions": partial(example, "serve.md", "airline.drift", set=["feedback.noise=10%"]),
    "file_rows": partial(example, "guides/bring-your-data.md", "returns.drift"),
    "given_tasks": partial(example, "serve.md", "invoices.drift"),
}


def store(make, target):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        make()
        sql("log.db", "VACUUM")
        shutil.copytree("dataset", target / "dataset")
        shutil.copy("log.db", target)
        scores = {run.name: run.as_dict() for run in score("log.db")}
    (target / "scores.json").write_text(json.dumps(scores) + "\n", "utf-8")


if __name__ == "__main__":
    for name, make in FIXTURES.items():
        store(make, Path(sys.argv[1]).resolve() / name)
