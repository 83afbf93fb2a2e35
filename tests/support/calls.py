"""Making model calls from a test, and watching what they do on the way."""

import anyio

from driftlab.eventlog.messages import Message, Request, Tool
from driftlab.runtime.config.model_profile import ModelProfile
from driftlab.runtime.errors import Paused
from driftlab.runtime.models.client import ModelClient
from tests.support.server import APIS

FORMATS = [{"api": api, "stream": stream} for api in APIS for stream in (False, True)]
HELLO = Message("user", "Hello")
LOOK = Tool("look", {"type": "object", "properties": {"at": {"type": "string"}}}, "Look at something.")


def format_id(settings):
    return settings["api"] + ("-stream" if settings["stream"] else "")


class Recorder:
    """A watcher that keeps what it is told. An impatient one stops the run as soon as a wait is shown."""

    def __init__(self, *, impatient=False):
        self.impatient, self.waits, self.failures = impatient, [], []
        self.unknown_costs, self.statuses = 0, []

    def check(self):
        if self.impatient and self.waits:
            raise Paused("stopped")

    def waiting(self, seconds, why):
        self.waits.append((seconds, why))

    async def retrying(self):
        pass

    async def failed(self, error, tokens, cost, cost_unknown, status):
        self.statuses.append(status)
        self.failures.append((error, tokens, cost))
        self.unknown_costs += cost_unknown


def client_of(server, **settings):
    return ModelClient(ModelProfile(**{"model": "m", "base_url": server.url, **settings}))


def ask(server, *messages, tools=(), watcher=None, **settings):
    """The reply to one request, from a client of its own."""

    async def call():
        async with client_of(server, **settings) as client:
            return await client.complete(Request(messages or (HELLO,), tuple(tools)), watcher or Recorder())

    return anyio.run(call)
