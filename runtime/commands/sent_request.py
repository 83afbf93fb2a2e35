"""The body that was sent for a logged call, rebuilt from its request and the settings of that time."""

from __future__ import annotations

from dataclasses import dataclass
from importlib.metadata import version

from ...compiler.errors import InputError
from ...eventlog.events import Called, Event, Failed, Resumed, Started
from ...eventlog.store.reader import Log
from ..config.model_profile import ModelProfile
from ..core.protocol import protocol_named
from ..models import passthrough
from ..models.body import BodyBuilder
from ..models.providers.base import Json
from ..models.truncation import TruncationCheck

Attempt = Event[Called | Failed]


@dataclass(frozen=True)
class SentRequest:
    """`run` made the call, which for an inherited one is an ancestor. `notes` say how it may differ."""

    run: str
    role: str
    model: str
    api: str
    body: Json
    notes: list[str]


def sent_request(log: Log, call: Attempt) -> SentRequest:
    """It reads no key."""
    started, request = log.run(call.run).started, log.request(call.data.request or "")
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
        bodies = BodyBuilder(profile, profile.endpoint())
    except InputError:
        bodies = BodyBuilder(profile)
    then, now = started.versions.get("driftlab"), version("driftlab")
    if then != now:
        notes.append(f"The run began under driftlab {then}, and this is the body as {now} builds it.")
    limit, may_be_unsent = profile.context_tokens, getattr(call.data, "finish", "overflow") == "overflow"
    if limit and may_be_unsent and not route and TruncationCheck(limit).cannot_fit(bodies.messages(request)):
        notes.append("It was never sent, since it could not fit the model's `context_tokens`.")
    return SentRequest(call.run, call.data.role, profile.model, api, bodies.body(request), notes)


def _profile_then(log: Log, started: Started, call: Attempt) -> ModelProfile:
    """The profile of the call's role when it was made. A resume can change it, as in `stream`."""
    stored = started.settings
    for event in log.events(call.run, Resumed, episode=""):
        if event.id < call.id:
            stored = event.data.settings
    return protocol_named(started.protocol).settings_type.model_validate(stored).profiles()[call.data.role]
