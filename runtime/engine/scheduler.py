"""Playing runs until each is finished or must stop."""

from __future__ import annotations

import signal
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import anyio

from ...eventlog import LogError
from ...eventlog.events import Called, Errored, Event, Failed, Judged, Planned, Searched, Stopped
from ...eventlog.store.reader import Log
from ...eventlog.store.writer import Writer
from ..core import plugin_thread
from ..errors import first_cause
from .budget import Budget
from .executor import Committer, Executor, PlayEpisode
from .rounds import play_rounds, rules_of
from .run_state import RunState
from .runner import RunContext

INTERRUPTED = "it was interrupted"

_STOPPING = "Stopping once the calls in flight are saved. Ctrl-C again gives them up."
_TICK_SECONDS = 0.1
_BYTES_PER_REPLY = 64 * 1024
_MOST_REPLIES_RESERVED = 1024


class Monitor:
    """Shows a person how runs are going. This one shows nothing."""

    def announce(self, text: str) -> None:
        """Something to know before any call is made, a warning, or news while stopping."""

    def update(self, states: Sequence[RunState]) -> None:
        """Called ten times a second while runs play."""

    def count(self, stage: str, done: int, total: int) -> None:
        """How far some work has come that is not a run. A stage begins with `done` at 0."""


def unfinished(log: Log, run: str) -> Iterator[Event[Planned]]:
    """The episodes and repeats that have a task with no judgement."""
    return (plan for plan in log.plan(run) if not log.is_played(plan))


def play(writer: Writer, contexts: Sequence[RunContext], executor: Executor, monitor: Monitor) -> None:
    """Play runs concurrently. One Ctrl-C lets the calls in flight commit; a second gives them up."""
    states = {context.config.run: context.state for context in contexts}
    _share_budgets(writer, contexts, states)
    for run, state in states.items():
        planned = sum(len(plan.data.tasks) for plan in writer.plan(run))
        state.begin(planned, writer.events(run, Called, Failed, Searched, Judged, Errored))
    _reserve_space(writer, contexts)
    committer = Committer(writer, states)

    async def play_all() -> None:
        opened = executor.opened(writer, contexts, committer)
        async with opened as play_episode, anyio.create_task_group() as runs:
            for context in contexts:
                if not context.settings.until_runs:
                    runs.start_soon(play_run, writer, context, play_episode)
            for rule, own in rules_of(writer, contexts):
                runs.start_soon(play_rounds, writer, rule, own, partial(_play_some, play_episode))

    try:
        supervise(play_all, list(states.values()), monitor)
    finally:
        for run, state in states.items():
            stopped = Stopped(state.reason, state.cause)
            committer.batch.events.append(Event(run, "", 0, "", "", time.time(), stopped))
        try:
            committer.flush()
        except LogError as error:
            monitor.announce(str(error))  # the log itself cannot say why the run stopped
    for state in states.values():
        state.review_replies(is_over=True)
    _show(monitor, list(states.values()))


def _share_budgets(log: Log, contexts: Sequence[RunContext], states: Mapping[str, RunState]) -> None:
    """Give the runs of each experiment one budget, which begins with what its other runs have cost."""
    sharing: dict[tuple[float, tuple[str, ...]], list[RunState]] = {}
    for context in contexts:
        cap = context.settings.max_total_cost
        if cap is not None:
            sharing.setdefault((cap, context.settings.budget_runs), []).append(context.state)
    for (cap, runs), playing in sharing.items():
        budget = Budget(cap, spender="the experiment", flag="--max-total-cost")
        for state in playing:
            state.share(budget)
        for run in set(runs).difference(state.run for state in playing):
            if run in states:  # it plays too, under the budget of an overlapping experiment
                states[run].count_towards(budget)
                continue
            for event in log.events(run, Called, Failed):
                if event.run == run:
                    budget.count(event.data)


def _reserve_space(writer: Writer, contexts: Sequence[RunContext]) -> None:
    """Pay for no reply that could not be saved: hold room on the disk for all that can be in flight."""
    paying = [context for context in contexts if context.config.profiles()]
    replies = min(sum(context.settings.tasks_at_once for context in paying), _MOST_REPLIES_RESERVED)
    try:
        if paying:
            writer.reserve_space(replies * _BYTES_PER_REPLY)
    except LogError as error:
        for context in paying:
            context.state.stop(str(error))


def _show(monitor: Monitor, states: Sequence[RunState]) -> None:
    with suppress(Exception):  # neither a closed terminal nor a bug in the display may cost a paid call
        for state in states:
            while state.warnings:
                monitor.announce(state.warnings.popleft())
        monitor.update(states)


async def play_run(log: Log, context: RunContext, play_episode: PlayEpisode) -> None:
    await _play_some(play_episode, context, list(unfinished(log, context.config.run)))


async def _play_some(play_episode: PlayEpisode, context: RunContext, plans: Sequence[Event[Planned]]) -> None:
    queue = iter(plans)

    async def work() -> None:
        for plan in queue:
            if context.state.reason:
                return
            await play_episode(context, plan)

    async with anyio.create_task_group() as group:
        for _ in range(min(len(plans), context.settings.tasks_at_once)):
            group.start_soon(work)


def supervise(work: Callable[[], Awaitable[None]], states: Sequence[RunState], monitor: Monitor) -> None:
    """Run `work` on an event loop in a thread of its own, and watch it from this one.

    So Ctrl-C never lands inside a commit, and a notebook's running loop is not in the way.
    """
    ended: Future[None] = Future()
    give_up = threading.Event()

    async def until_given_up() -> None:
        async with anyio.create_task_group() as group:

            async def watch() -> None:
                while not give_up.is_set():
                    await anyio.sleep(_TICK_SECONDS)
                    for state in states:
                        state.review_replies()
                group.cancel_scope.cancel()

            group.start_soon(watch)
            await work()
            group.cancel_scope.cancel()

    def main() -> None:
        try:
            ended.set_result(anyio.run(until_given_up))
        except BaseException as error:
            ended.set_exception(first_cause(error))

    with _interrupts() as interrupts:
        threading.Thread(target=main, name="driftlab", daemon=True).start()
        interrupted = False
        while not ended.done():
            wait([ended], _TICK_SECONDS)
            while interrupts:
                for state in states:
                    state.stop(INTERRUPTED)
                if interrupts.popleft().args == ("SIGHUP",):  # a closed terminal is no wish to give calls up
                    continue
                if interrupted:
                    give_up.set()
                    plugin_thread.abandon()
                else:
                    with suppress(Exception):  # the same Ctrl-C may have ended the reader of a pipe
                        monitor.announce(_STOPPING)
                interrupted = True
            _show(monitor, states)
    ended.result()


@contextmanager
def _interrupts() -> Iterator[deque[KeyboardInterrupt]]:
    """Collect what signals would raise. Raised, a second could strike while the first is being handled."""
    collected = deque[KeyboardInterrupt]()

    def collect(handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except KeyboardInterrupt as interrupt:
            collected.append(interrupt)

    def restore(number: int, handler: Callable[..., object]) -> None:
        if callable(signal.getsignal(number)):  # or its handler has switched it off
            signal.signal(number, handler)

    with ExitStack() as restoring:
        for number in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            if number.name in ("SIGINT", "SIGTERM", "SIGHUP") and callable(
                handler := signal.getsignal(number)
            ):
                signal.signal(number, partial(collect, handler))
                restoring.callback(restore, number, handler)
        yield collected
