"""The body that was sent for a logged call, rebuilt from its request and the settings of that time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version

from ...compiler.errors import InputError
from ...eventlog.events import Called, Event, Resumed, Started
from ...eventlog.messages import Request
from ...eventlog.metrics.run_score import lineage
from ...eventlog.store.reader import Log
from ..config.model_profile import ModelProfile
from ..core.protocol import protocol_named
from ..models import passthrough
from ..models.body import SOME_SERVER, BodyBuilder, at_address
from ..models.providers.base import Json
from ..models.truncation import TruncationCheck


@dataclass(frozen=True)
class SentRequest:
    """`run` made the call, which for an inherited one is an ancestor. `notes` say how it may differ."""

    run: str
    role: str
    model: str
    api: str
    body: Json
    notes: list[str]


def sent_request(
    log: Log,
    run: str,
    request_hash: str,
    *,
    episode: str | None = None,
    repeat: int | None = None,
    task: str | None = None,
    place: str | None = None,
) -> SentRequest | None:
    """What was sent for a request, or None if neither the run nor an ancestor made it. It reads no key.

    Several models can be sent the same request, so the keywords say which call is meant.

    Args:
        log: An open log.
        run: The run's name.
        request_hash: The request's hash, as its `called` or `acted` event gives it.
        episode: The episode's id.
        repeat: The episode's repeat.
        task: The task whose transcript has the reply.
        place: The reply's place in it.
    """
    # Branches, and a fork and its parent, share the calls that they have in common.
    ancestors = [link.parent for link in lineage(log, log.run(run))]
    for name, in_task in ((run, task), (run, None), *((ancestor, None) for ancestor in ancestors)):
        events = log.events(name, Called, episode=episode, repeat=repeat, task=in_task)
        calls = [event for event in events if event.data.request == request_hash]
        if calls:
            return sent_for(log, calls, place)
    return None


def sent_for(log: Log, calls: Iterable[Event[Called]], place: str | None) -> SentRequest:
    """What was sent for the one of some calls that was made at a place, or else for the latest."""
    call = max(calls, key=lambda event: (event.place == place, event.id))
    started, request = log.run(call.run).started, log.request(call.data.request)
    profile, notes = _profile_then(log, started, call), []
    route = passthrough.route_of(request)
    api = passthrough.ROUTES[route].api if route else profile.api
    if profile.base_url_env and api == "openai-chat":
        notes.append(
            f"The address came from the variable {profile.base_url_env}, which is not logged. "
            "Unless that has the same value here, the name of the output limit and "
            "an empty `reasoning_content` may differ."
        )
    try:
        profile.endpoint()
    except InputError:
        profile = at_address(profile, SOME_SERVER)
    then, now = started.versions.get("driftlab"), version("driftlab")
    if then != now:
        notes.append(f"The run began under driftlab {then}, and this is the body as {now} builds it.")
    if call.data.finish == "overflow" and not route and _cannot_fit(profile, request):
        notes.append("It was never sent, since it could not fit the model's `context_tokens`.")
    body = BodyBuilder(profile).body(request)
    return SentRequest(call.run, call.data.role, profile.model, api, body, notes)


def _profile_then(log: Log, started: Started, call: Event[Called]) -> ModelProfile:
    """The profile of the call's role when it was made. A resume can change it, as in `stream`."""
    stored = started.settings
    for event in log.events(call.run, Resumed, episode=""):
        if event.id < call.id:
            stored = event.data.settings
    return protocol_named(started.protocol).settings_type.model_validate(stored).profiles()[call.data.role]


def _cannot_fit(profile: ModelProfile, request: Request) -> bool:
    limit = profile.context_tokens
    return limit is not None and TruncationCheck(limit).cannot_fit(BodyBuilder(profile).messages(request))
