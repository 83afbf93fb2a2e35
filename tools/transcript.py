"""A run's events as a transcript that a person can read. `show` prints it, and the viewer lays it out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ..eventlog import Event, Log, events
from ..eventlog.messages import Message


@dataclass(frozen=True)
class TranscriptEntry:
    """`request` is the hash of the request behind a model's reply. `inherited` names the run it is from."""

    place: str
    speaker: str
    text: str
    request: str | None = None
    inherited: str | None = None
    calls: tuple[Event[events.Called], ...] = ()
    """The task's own calls with that request. It has none if it shares another task's call."""


def transcripts(
    log: Log, plan: Event[events.Planned], task: str | None = None
) -> dict[str, list[TranscriptEntry]]:
    """The entries of each task of an episode that has begun, or of one of them.

    Only the transcript of one task has the memory that it was given, since that repeats from task to task.
    """
    return {
        name: list(_entries(log, plan.run, recorded, with_memory=task is not None))
        for name, recorded in log.tasks(plan, task=task).items()
    }


def _entries(
    log: Log, run: str, recorded: list[Event[events.Data]], *, with_memory: bool
) -> Iterator[TranscriptEntry]:
    behind_actions = {event.data.request for event in recorded if isinstance(event.data, events.Acted)}
    calls = defaultdict(list)
    for event in recorded:
        if isinstance(event.data, events.Called):
            calls[event.data.request].append(event)
    for event in recorded:
        request = None
        match event.data:
            case events.Briefed(record) | events.Observed(record):
                speaker, text = "environment", str(record)
            case events.Acted(action, request, reply):
                message = log.load(reply, Message) if reply else Message("assistant")
                said = message_text(message) if action.fault else message.text if message.calls else ""
                speaker, text = "agent", "\n".join(filter(None, (said, str(action))))
            case events.Called(role, _, request, reply) if request not in behind_actions:
                speaker, text = f"{role} model", message_text(log.load(reply, Message))
            case events.Recalled(memory) if with_memory:
                speaker, text = "memory", "\n\n".join(each.text for each in log.request(memory).messages)
            case events.Printed(stdout, stderr, status):
                ending = f"It ended with status {status}." if status and status > 0 else ""
                speaker, text = "program", "\n".join(filter(None, (stdout.strip(), stderr.strip(), ending)))
            case events.Judged(judgement):
                speaker, text = "judgement", str(judgement)
            case events.Failed(error=text) | events.Errored(message=text):
                speaker = "error"
            case _:
                continue
        inherited = None if event.run == run else event.run
        yield TranscriptEntry(event.place, speaker, text, request, inherited, tuple(calls[request]))


def message_text(message: Message) -> str:
    """A message's text and its tool calls, as they were written."""
    return "\n".join(
        filter(None, (message.text, *(f"{call.name} {call.arguments}" for call in message.calls)))
    )
