"""A model service that numbers its replies, and disturbs a command at a chosen call.

Each reply carries its number as its count of cached input tokens, which changes neither its cost nor any
later request. So every call in a log can be traced to the request that the server answered.
Each command has an API key of its own, so a late request from a killed process is not charged to the next.
"""

import json
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from unittest.mock import patch

from tests.support.server import Answer, Fault, ModelServer, Raw, Usage

KEY_VARIABLE = "METERED_KEY"
PRICE = {"input": 1, "output": 2}
BASE_TOKENS = 1_000_000
"""Input tokens on top of a request's length: more than there will ever be replies."""

QUOTA_SPENT = Raw(429, {"error": {"type": "insufficient_quota", "message": "No credit left."}})
REJECTED = Raw(400, {"error": {"type": "invalid_request_error", "message": "Rejected."}})


@dataclass(frozen=True)
class Sale:
    """A request that was answered, as canonical JSON, and what the reply cost in USD."""

    request: str
    cost: float


@dataclass
class Bill:
    """One command's traffic. `disturb(attempt, seen)` returns what to send in place of a reply, or None."""

    key: str
    disturb: Callable
    attempts: int = 0
    replies: list = field(default_factory=list)
    """The numbers of the replies that were sent."""
    failures: list = field(default_factory=list)


class MeteredServer(ModelServer):
    """`sales` holds every reply's `Sale`, by number."""

    def __init__(self, script):
        super().__init__(self._meter)
        self.sales, self._commands = [], 0
        self._play, self._open_bill, self._metering = script, None, threading.Lock()

    def profile(self, folder, name="m", **settings):
        return super().profile(folder, name, api_key_env=KEY_VARIABLE, price=PRICE, **settings)

    def call(self, command, disturb=lambda attempt, seen: None):
        """Run `command` in this process, and return its bill."""
        bill = self._open(disturb)
        try:
            _with_key(bill.key, command)
        finally:
            self._close()
        return bill

    def crash(self, command, at):
        """Run `command` in a child, and SIGKILL it when its attempt number `at` arrives. Return its bill."""

        def kill(attempt, seen):
            if attempt == at:
                child.kill()
            return Fault.DROPPED if attempt >= at else None

        bill = self._open(kill)
        child = _forkserver().Process(target=_with_key, args=(bill.key, command))
        with self._metering:  # no attempt is handled until the child's id is known
            child.start()
        try:
            child.join(60)
            assert bill.failures, f"the command ended with status {child.exitcode} before attempt {at}"
        finally:
            child.kill()
            child.join()
            self._close()
        return bill

    def _open(self, disturb):
        self._open_bill = Bill(f"sk-metered-{self._commands:08}", disturb)
        self._commands += 1
        return self._open_bill

    def _close(self):
        with self._metering:
            self._open_bill = None

    def _meter(self, seen):
        key = seen.headers.get("authorization", "").removeprefix("Bearer ")
        with self._metering:
            bill = self._open_bill
            if bill is None or key != bill.key:
                return Fault.DROPPED
            bill.attempts += 1
            if failure := bill.disturb(bill.attempts - 1, seen):
                bill.failures.append(failure)
                return failure
            bill.replies.append(len(self.sales))
            return self._sell(seen)

    def _sell(self, seen):
        number, prompt_tokens, output_tokens = len(self.sales), BASE_TOKENS + len(seen.text), 10
        cost = (prompt_tokens * PRICE["input"] + output_tokens * PRICE["output"]) / 1e6
        self.sales.append(Sale(json.dumps(seen.body, sort_keys=True), cost))
        usage = Usage(prompt_tokens - number, output_tokens, cached_input=number)
        said = self._play(seen)
        return Answer(said, usage=usage) if isinstance(said, str) else Answer(calls=(said,), usage=usage)


def reply_number(called):
    """The number of the reply that a `called` event records."""
    return called.data.tokens.cached_input


def _with_key(key, command):
    with patch.dict(os.environ, {KEY_VARIABLE: key}):
        command()


def _forkserver():
    """Children start with what this process has imported of driftlab, which saves each a second."""
    context = multiprocessing.get_context("forkserver")
    packages = ("driftlab.runtime", "driftlab.compiler", "httpx", "httpcore", "anyio", "sqlite_utils")
    context.set_forkserver_preload([name for name in list(sys.modules) if name.startswith(packages)])
    return context
