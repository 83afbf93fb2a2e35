"""Tiny runs of each protocol, the runs derived from them, and how each ends when nothing goes wrong."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from driftlab import compiler, runtime
from driftlab.eventlog import Log, RunScore, events, score
from tests.support import clarify, explore, serve
from tests.support.metered import reply_number
from tests.support.specs import write_spec


@dataclass(frozen=True)
class Benchmark:
    write_spec: Callable
    script: Callable
    episodes: int | None
    places: tuple
    """Where to fork, in the order of play."""
    position: Callable
    """Turns a place into a key that sorts in the order of play."""
    options: dict = field(default_factory=dict)
    roles: tuple = ("model",)
    changes: tuple = ()
    """The change of a fork, then that of its own fork, and so on."""
    change_places: tuple = ()


def _first_number(place):
    return int(re.search(r"\d+", place)[0])


def _stream_position(place):
    window, phase, number, *_ = [*place.split("/"), "serve", 0]
    return ("early", "late").index(window), ("serve", "test").index(phase), int(number)


BENCHMARKS = {
    "explore": Benchmark(
        explore.pumps,
        explore.play,
        episodes=2,
        places=("b1", "b2", "b4"),
        position=_first_number,
        options={"branch": ["flip_50", "static_iid"]},
        changes=("reverse flow", "reverse flow"),
        change_places=("b2", "b4"),
    ),
    "serve": Benchmark(
        partial(serve.loans, serve=6, test=2),
        serve.copycat,
        episodes=1,
        places=("early/serve/4", "late", "late/serve/4"),
        position=_stream_position,
        options={"method": "notes"},
        changes=("set held = [fiction]", "set held = [fiction, maps]"),
        change_places=("late",),
    ),
    "clarify": Benchmark(
        partial(write_spec, text=clarify.SPEC.replace("test = 6", "test = 3"), name="sheds.drift"),
        clarify.diligent,
        episodes=None,
        places=("r1", "r2", "r3"),
        position=_first_number,
        roles=("model", "judge", "responder"),
    ),
}


@dataclass(frozen=True)
class Recipe:
    """How a run is made: from the dataset, by forking `parent` at `at`, or with no `at` by rejudging it."""

    parent: "Recipe | None" = None
    at: str | None = None
    change: str | None = None
    model: str | None = None

    @property
    def depth(self):
        return self.parent.depth + 1 if self.parent else 0


@dataclass(frozen=True)
class Outcome:
    """A run as a log has it. Inherited events count in all but `score.usage`."""

    name: str
    score: RunScore
    events: list
    requests: Counter
    """What the server was asked for each recorded reply."""

    def of_type(self, kind):
        return [event for event in self.events if isinstance(event.data, kind)]

    @property
    def own_calls(self):
        return [call for call in self.of_type(events.Called) if call.run == self.name]

    @property
    def judgements(self):
        return {(event.episode, event.task): event.data.judgement for event in self.of_type(events.Judged)}


class Laboratory:
    """One protocol's dataset and models, and an unbroken run for each recipe, in a log that sees no fault."""

    def __init__(self, benchmark, folder, server):
        self.benchmark, self.folder, self.server = benchmark, folder, server
        self._profiles = {name: str(server.profile(folder, name, retries=2)) for name in ("first", "second")}
        self._dataset = folder / "dataset"
        spec = self.benchmark.write_spec(folder)
        compiler.write(compiler.compile(spec, episodes=self.benchmark.episodes), self._dataset)
        self._unbroken = {}

    def command(self, recipe, log, name, parent, concurrency):
        """The call that makes the run `name`, in a form that can be sent to a child process."""
        common = {"name": name, "concurrency": concurrency}
        if recipe.parent is None:
            models = dict.fromkeys(self.benchmark.roles, self._profiles["first"])
            return partial(runtime.run, self._dataset, log, **models, **self.benchmark.options, **common)
        if recipe.at is None:
            return partial(runtime.rejudge, log, parent, judge=self._profiles[recipe.model], **common)
        model = self._profiles.get(recipe.model)
        return partial(runtime.fork, log, parent, at=recipe.at, change=recipe.change, model=model, **common)

    def unbroken(self, recipe):
        if recipe not in self._unbroken:
            parent = recipe.parent and self.unbroken(recipe.parent).name
            log, name = self.folder / "unbroken.db", f"unbroken{len(self._unbroken)}"
            self.server.call(self.command(recipe, log, name, parent, concurrency=2))
            self._unbroken[recipe] = self.read(log, name)
            assert self._unbroken[recipe].score.status == "finished"
        return self._unbroken[recipe]

    def read(self, path, name):
        with Log(path) as log:
            history = list(log.events(name))
            calls = [event for event in history if isinstance(event.data, events.Called)]
            return Outcome(name, score(log, name)[0], history, self.requests(map(reply_number, calls)))

    def requests(self, reply_numbers):
        return Counter(self.server.sales[number].request for number in reply_numbers)

    def is_inherited(self, recipe, event):
        """Whether a derived run takes over this call or turn of its parent."""
        if recipe.at is None:
            return getattr(event.data, "role", None) != "judge"
        return self.benchmark.position(event.place) < self.benchmark.position(recipe.at)
