"""`--until`: runs play the same round of episodes, and then their rule says which of them go on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from typing import Any

import anyio

from ...compiler.errors import InputError
from ...eventlog.events import Event, Planned
from ...eventlog.metrics.stopping import FIRST_ROUND, Entry, StoppingRule, rounds, stopping_rules
from ...eventlog.store.reader import Log
from .runner import RunContext

Play = Callable[[RunContext, Sequence[Event[Planned]]], Coroutine[Any, Any, None]]


def rules_of(
    log: Log, contexts: Sequence[RunContext]
) -> Iterator[tuple[StoppingRule, dict[str, RunContext]]]:
    """Each rule with those of its runs that play now. Raises `InputError` if it could never stop them."""
    commands = defaultdict(dict)
    for context in contexts:
        if context.settings.until_runs:
            commands[context.settings.until, context.settings.until_runs][context.config.run] = context
    for (until, names), playing in commands.items():
        for rule in stopping_rules(log, until, filter(log.names().__contains__, names)):
            if own := {name: playing[name] for entry in rule.entries for name in entry if name in playing}:
                _check(log, rule)
                yield rule, own


def _check(log: Log, rule: StoppingRule) -> None:
    name, headline = rule.entries[0][0], rule.scorer.headline[0]
    if log.run(name).started.shard:
        raise InputError(
            "--until needs all the scores as they come, and a shard has only some. Use --cluster."
        )
    if rule.until == "verdict" and len(rule.entries) < 2:
        raise InputError(
            f"--until verdict compares runs on the same episodes, and `{name}` has no rival. Add a --model, "
            "--agent or --method, or give --until a width such as 0.2."
        )
    if len(rule.episodes) <= FIRST_ROUND:
        raise InputError(
            f"--until first looks after {FIRST_ROUND} episodes, and `{name}` has {len(rule.episodes)}. "
            "Raise --episodes to the most that you would pay for."
        )
    if not all(map(math.isfinite, rule.scorer.limits(headline))):
        raise InputError(f"--until needs a metric with limits, and `{headline}` has none.")


async def play_rounds(log: Log, rule: StoppingRule, contexts: Mapping[str, RunContext], play: Play) -> None:
    """Rounds that the log has are only read. A run without a context must need no more than those."""
    playing = list(rule.entries)
    plans = {name: log.plan(name) for entry in playing for name in entry}

    def left(episodes: set[str]) -> dict[str, list[Event[Planned]]]:
        due = (plan for entry in playing for name in entry for plan in plans[name])
        unplayed = defaultdict(list)
        for plan in due:
            if plan.data.pairing in episodes and not log.is_played(plan):
                unplayed[plan.run].append(plan)
        return unplayed

    def own(entry: Entry) -> list[RunContext]:
        return [contexts[name] for name in entry if name in contexts]

    def look(count: int) -> None:
        for entry, reason in rule.settled(playing, count).items():
            playing.remove(entry)
            for context in own(entry):
                context.state.settle(reason)

    for round in rounds(len(rule.episodes)):
        episodes = set(rule.episodes[round.start : round.stop])
        if round.start and left(episodes):
            look(round.start)
        async with anyio.create_task_group() as group:
            for name, unplayed in left(episodes).items():
                if name in contexts:
                    group.start_soon(play, contexts[name], unplayed)
        # To go on without an episode that errored would bias the rule, since hard ones may error more.
        if behind := left(episodes):
            for context in (context for entry in playing for context in own(entry)):
                context.state.stop(f"--until waits for unfinished episodes of {', '.join(behind)}")
            return
        if not playing:
            return
    look(len(rule.episodes))
