"""The body of a call. The client sends what is built here, and a reader of the log is shown the same."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from msgspec.structs import replace

from ...eventlog.encoding import encode
from ...eventlog.messages import Message, Request
from ..config.model_profile import ModelProfile
from ..errors import Remedy
from . import passthrough
from .caching import Marking
from .overlay import merged, overlaid
from .providers.anthropic import AnthropicMessages
from .providers.base import Json, Wire
from .providers.openai_chat import OpenAIChat
from .providers.openai_responses import OpenAIResponses
from .sanitize import well_formed

STREAM_ABOVE_TOKENS = 16_384
"""A longer reply leaves a connection silent for long enough to be dropped."""

_WIRES: dict[str, Callable[[ModelProfile], Wire]] = {
    "openai-chat": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": AnthropicMessages,
}


class BodyBuilder:
    """Builds what a profile's model is sent at an `address`. It calls nobody, and reads no variable."""

    def __init__(self, profile: ModelProfile, address: str = "http://localhost/v1") -> None:
        self._profile = profile = profile.model_copy(update={"base_url": address, "base_url_env": None})
        self._wires = {api: wire(profile) for api, wire in _WIRES.items()}
        self._settings = cache(partial(_settings, profile))
        self._marking = Marking.of(profile)
        self._refused: set[Remedy] = set()
        self._unreadable: set[bytes] = set()

    def body(self, request: Request) -> Json:
        route = passthrough.route_of(request)
        wire = self.wire(route)
        if route == passthrough.EMBEDDINGS:  # the other settings are for chat
            return passthrough.body_of(request) | self._profile.extra_body | {"model": self._profile.model}
        if route:
            return passthrough.as_recordable(route, self._overlaid(route, passthrough.body_of(request)))
        is_exclusive = (
            any(tool.exclusive for tool in request.tools) and Remedy.DROP_ONE_CALL not in self._refused
        )
        body = (wire.one_call if is_exclusive else {}) | self._settings(wire)
        if Remedy.DROP_INCLUDE in self._refused:
            body.pop("include", None)
        messages, marking = self.messages(request), self._marking
        if marking is None:
            return body | wire.conversation(messages, request.tools, {})
        marks = dict.fromkeys(self.marked(request, messages), marking.mark)
        messages = messages if marks else self.messages(request, may_split=False)
        return marking.options | body | wire.conversation(messages, request.tools, marks)

    def marked(self, request: Request, messages: Sequence[Message]) -> set[int]:
        """Which of a request's `messages` end a prefix that the cache is asked to keep."""
        is_dialogue = bool(request.tools) or self._profile.output_format == "json"
        return self._marking.ends(messages, is_dialogue) if self._marking else set()

    def _overlaid(self, route: str, own: Json) -> Json:
        profile, wire = self._profile, self.wire(route)
        settings, is_anthropic = dict(self._settings(wire)), isinstance(wire, AnthropicMessages)
        if (
            is_anthropic
            and "max_tokens" in own
            and not (profile.max_tokens or "max_tokens" in profile.extra_body)
        ):
            del settings["max_tokens"]  # it is only our default
        is_strict = not isinstance(wire, OpenAIChat) or wire.is_openai
        return overlaid(own, settings, is_anthropic=is_anthropic, reasoning_fixes_sampling=is_strict)

    def drop(self, remedy: Remedy, request: Request) -> None:
        """From now on, leave out the part of a request that its provider refused."""
        self._refused.add(remedy)
        if remedy is Remedy.DROP_CACHE_MARKS:
            self._marking = None
        if remedy is Remedy.DROP_REASONING:
            self._unreadable.update(encode(message.native) for message in request.messages if message.native)

    def messages(self, request: Request, *, may_split: bool = True) -> Sequence[Message]:
        """The conversation of a request that driftlab wrote, repaired so that the provider accepts it."""
        messages = request.messages
        if self._unreadable:
            messages = [
                replace(m, rewritten=True) if encode(m.native) in self._unreadable else m for m in messages
            ]
        profile, in_parts = self._profile, may_split and bool(self._marking and self._marking.mark)
        return well_formed(messages, profile.api, profile.model, self.wire().call_id, in_parts)

    def wire(self, route: str | None = None) -> Wire:
        """The profile's own wire format, or that of the `route` which an agent's own client called."""
        return self._wires[passthrough.ROUTES[route].api if route else self._profile.api]


def _settings(profile: ModelProfile, wire: Wire) -> Json:
    stream = profile.stream
    if stream is None:
        stream = (profile.max_tokens or 0) > STREAM_ABOVE_TOKENS
    shared = {"temperature": profile.temperature, "top_p": profile.top_p, "stream": stream or None}
    settings = {
        "model": profile.model,
        "service_tier": profile.service_tier,
        **shared,
        **wire.settings(stream),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    return merged(settings, profile.extra_body)
