"""A run's events as a transcript that a person can read. `show` prints it, and the viewer lays it out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from ..eventlog import Event, Log, events
from ..eventlog.messages import Message
from ..eventlog.metrics.run_score import lineage
from ..runtime.replies.reasoning import reasoning_of, said
from .formatting import cost_text

Events = list[Event[Any]]
Calls = dict[tuple[str | None, str | None], Event[events.Called]]
"""By the hashes of the request and the reply."""


@dataclass(frozen=True)
class TranscriptEntry:
    """`text` tells all of the `record`, if there is one. `inherited` names the run that it is from."""

    place: str
    speaker: str
    text: str
    record: object = None
    inherited: str | None = None
    call: Event[events.Called | events.Failed] | None = None
    """The attempt behind it, which may be that of another task that went alike."""
    reasoning: str = ""
    remark: str = ""
    """What a model said besides its action."""

    @property
    def usage(self) -> str:
        """As in `1,200 tokens in (80% cached), 90 out, $0.0021, 1.4 s`. What is unknown is left out."""
        if self.call is None:
            return ""
        used, parts = self.call.data, []
        if tokens := used.tokens:
            thought = used.reasoning_tokens if isinstance(used, events.Called) else None
            cached = f" ({tokens.cached_input / tokens.prompt:.0%} cached)" if tokens.cached_input else ""
            reasoned = f" ({thought:,} reasoning)" if thought else ""
            parts.append(f"{tokens.prompt:,} tokens in{cached}, {tokens.output:,} out{reasoned}")
        if used.cost is not None:
            parts.append(cost_text(used.cost))
        if isinstance(used, events.Called):
            parts.append(f"{used.seconds:.2f} s")
        return ", ".join(parts)


def transcripts(
    log: Log, plan: Event[events.Planned], task: str | None = None
) -> dict[str, list[TranscriptEntry]]:
    """The entries of each task of an episode that has begun, or of one of them.

    Only the transcript of one task has the memory that it was given, since that repeats from task to task.
    """

    @cache
    def shared() -> Calls:
        """Branches, and a fork and its parent, share the calls that they have in common."""
        runs = [plan.run, *(link.parent for link in lineage(log, log.run(plan.run)))]
        where = {"episode": plan.episode, "repeat": plan.repeat}
        return _by_exchange(call for run in runs[::-1] for call in log.events(run, events.Called, **where))

    return {
        name: list(_entries(log, plan.run, recorded, shared, with_memory=task is not None))
        for name, recorded in standing_events(log, plan, task).items()
    }


def standing_events(log: Log, plan: Event[events.Planned], task: str | None = None) -> dict[str, Events]:
    """As `Log.tasks`, but with the calls that a restart kept, and a program's output, each in its turn."""
    found = defaultdict(list)
    for event in log.events(plan.run, episode=plan.episode, repeat=plan.repeat, task=task):
        found[event.task].append(event)
    return {name: _with_kept_calls(_with_output(found[name])) for name in plan.data.tasks if name in found}


def _with_kept_calls(recorded: Events) -> Events:
    standing, kept, turn = events.without_superseded(recorded), defaultdict(list), ""
    ids = {event.id for event in standing}
    for event in recorded:
        match event.data:
            case events.Observed():
                turn = event.place
            case events.Called() if event.id not in ids:
                kept[turn].append(event)
            case events.Restarted(keeps_calls=False):
                kept.clear()
    ordered = kept.pop("", [])
    for event in standing:
        ordered.append(event)
        ordered += kept.pop(event.place, ()) if isinstance(event.data, events.Observed) else ()
    return [*ordered, *chain(*kept.values())]


def _with_output(recorded: Events) -> Events:
    """A program's output is logged once it has ended. This cuts it up, and puts each piece where it came."""
    timed = []
    for index, event in enumerate(recorded):
        if isinstance(whole := event.data, events.Printed):
            out, err = _pieces(whole.stdout, whole.stdout_lines), _pieces(whole.stderr, whole.stderr_lines)
            for later in {*out, *err}:
                piece = events.Printed(out[later], err[later], None if later else whole.status)
                timed.append((index - later - 0.5, replace(event, data=piece)))
        else:
            timed.append((index, event))
    return [event for _, event in sorted(timed, key=itemgetter(0))]


def _pieces(text: str, counts: Mapping[int, int]) -> dict[int, str]:
    """Lines are counted off from the end, since the start of a long output is lost."""
    *lines, unended = text.split("\n")
    pieces = defaultdict(str)
    for later in sorted(counts):
        cut = max(0, len(lines) - counts[later])
        lines, pieces[later] = lines[:cut], "\n".join(lines[cut:])
    pieces[0] = "\n".join((*lines, *filter(None, (pieces[0], unended))))
    return pieces


def _by_exchange(recorded: Iterable[Event[Any]]) -> Calls:
    return {(e.data.request, e.data.reply): e for e in recorded if isinstance(e.data, events.Called)}


def _entries(
    log: Log, run: str, recorded: Events, shared: Callable[[], Calls], *, with_memory: bool
) -> Iterator[TranscriptEntry]:
    calls = _by_exchange(recorded)
    acted = (event.data for event in recorded if isinstance(event.data, events.Acted))
    behind_actions = {calls[key].id for data in acted if (key := (data.request, data.reply)) in calls}
    for event in recorded:
        entry = partial(TranscriptEntry, event.place, inherited=None if event.run == run else event.run)
        match event.data:
            case events.Briefed(record) | events.Observed(record):
                yield entry("environment", str(record), record)
            case events.Acted(action, str(request), str(reply)):
                message = log.load(reply, Message)
                # A reply that could not be used is shown as it was written.
                remark = message_text(message) if action.fault else said(message) if message.calls else ""
                call = calls.get((request, reply)) or shared().get((request, reply))
                text = "\n".join(filter(None, (remark, str(action))))
                yield entry("agent", text, action, call=call, reasoning=reasoning_of(message), remark=remark)
            case events.Acted(action):
                yield entry("agent", str(action), action)
            case events.Called(role, reply=reply) if event.id not in behind_actions:
                message = log.load(reply, Message)
                text, reasoning = message_text(message), reasoning_of(message)
                yield entry(f"{role} model", text, call=event, reasoning=reasoning)
            case events.Recalled(memory) if with_memory:
                yield entry("memory", "\n\n".join(each.text for each in log.request(memory).messages))
            case events.Printed(stdout, stderr, status):
                ending = f"It ended with status {status}." if status and status > 0 else ""
                if text := "\n".join(filter(None, (stdout.strip(), stderr.strip(), ending))):
                    yield entry("program", text)
            case events.Judged(judgement):
                yield entry("judgement", str(judgement), judgement)
            case events.Failed(error=text):
                yield entry("error", text, call=event)
            case events.Errored(message=text):
                yield entry("error", text)


def message_text(message: Message) -> str:
    """A message's text and its tool calls, as they were written."""
    calls = (f"{call.name} {call.arguments}" for call in message.calls)
    return "\n".join(filter(None, (message.text, *calls)))
