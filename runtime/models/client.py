"""The model client: a `Request` goes in, and the first complete `Reply` comes out."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import Any, Self

import httpx
from msgspec.structs import replace

from ...compiler.errors import InputError
from ...eventlog.encoding import encode, safe
from ...eventlog.messages import Finish, Message, Reply, Request, Tokens, ToolCall
from ..config.model_profile import ModelProfile
from ..config.price_list import tier_of
from ..config.secrets import required_variable
from ..errors import PartRefused, Rejected, Remedy, ServiceError
from . import passthrough
from .body import BodyBuilder
from .caching import Warmer, least_cached
from .http import Failure, Response, Service
from .passthrough import ClientCall
from .providers.anthropic import steps_of
from .providers.base import (
    GaveUp,
    Incomplete,
    Json,
    Wire,
    count,
    decode,
    events,
    figure,
    is_event_stream,
    reported_cost,
)
from .providers.errors import interpret
from .providers.fragments import only_json_object
from .rate_limit import Limiter, NewLimiter, Watcher
from .truncation import TruncationCheck, unread_part

_REASONING_TOKENS = (
    ("completion_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "thinking_tokens"),
)
# What reading raises when a body is not JSON, or is JSON of another shape.
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class ModelClient:
    """Calls the model of one profile. Use it as an async context manager, from any number of tasks."""

    def __init__(self, profile: ModelProfile, new_limiter: NewLimiter = Limiter) -> None:
        """Raises `InputError` if a variable that the profile needs is not set."""
        endpoint, variable = profile.endpoint(), profile.key_variable()
        key = required_variable(variable, f"the key for {profile.model}") if variable else None
        self.profile = profile
        self._bodies = BodyBuilder(profile, endpoint)
        self._wire = self._bodies.wire()
        self._warmer = Warmer() if least_cached(profile) else None
        self._truncation = TruncationCheck(profile.context_tokens) if profile.context_tokens else None
        query = f"?api-version={profile.api_version}" if profile.api_version else ""
        self._url = cache(lambda path: httpx.URL(endpoint + path + query))
        try:
            self._url(self._wire.route)
        except httpx.InvalidURL as error:
            raise InputError(f"{endpoint} is not a valid address: {error}.") from None
        self._service = Service(
            endpoint,
            headers=_headers(profile, self._wire, key),
            key=key,
            limiter=new_limiter(endpoint, profile.concurrency, profile.requests_per_minute),
            timeout_seconds=profile.seconds_to_wait,
            retries=profile.retries,
            bills_tokens=True,
        )

    async def __aenter__(self) -> Self:
        await self._service.__aenter__()
        return self

    async def __aexit__(self, *raised: object) -> None:
        await self._service.__aexit__(*raised)

    async def complete(self, request: Request, watcher: Watcher, call: ClientCall | None = None) -> Reply:
        """The model's first complete reply, even if it is refused, cut off, empty or malformed.

        A request that an agent's own client wrote comes with its `call`.

        Raises `ServiceError` if there is none to be had, and `Paused` if no other call would fare better.
        """
        if route := passthrough.route_of(request):  # a built-in method writes its embeddings so too
            return await self._forward(route, request, watcher, call or ClientCall())
        truncation = self._truncation
        messages = self._bodies.messages(request) if truncation else ()
        if truncation and truncation.cannot_fit(messages):
            return Reply(Message("assistant"), "overflow", Tokens(), self._cost(Tokens(), {}))
        async with self._warmer.turn(request) if self._warmer else nullcontext():
            reply = await self._call(request, watcher)
        if truncation and truncation.was_cut(messages, request.tools, reply.tokens):
            return replace(reply, message=Message("assistant"), finish="overflow")
        return reply

    async def _call(self, request: Request, watcher: Watcher) -> Reply:
        body, read = encode(self._bodies.body(request)), partial(self._read, self._wire, request)
        while True:
            try:
                return await self._service.call(self._url(self._wire.route), body, read, watcher)
            except PartRefused as refused:
                self._bodies.drop(refused.remedy, request)
                sent, body = body, encode(self._bodies.body(request))
                if body == sent:
                    raise

    def recall(self, request: Request, reply: Reply) -> None:
        """Calibrate the truncation check by an earlier call, so that a resume judges as one run would."""
        if self._truncation and reply.finish != "overflow" and not passthrough.route_of(request):
            messages = self._bodies.messages(request)
            self._truncation.was_cut(messages, request.tools, reply.tokens)

    async def _forward(self, route: str, request: Request, watcher: Watcher, call: ClientCall) -> Reply:
        """The reply's message keeps the whole response. Raises `Rejected` if the provider blames the call."""
        wire, redactor = self._bodies.wire(route), self._service.redactor
        response_text = passthrough.RawReply(0, "")

        def hear(headers: Mapping[str, str]) -> None:
            call.reply_headers.clear()
            call.reply_headers.update(redactor.reply(passthrough.passed_on(headers)))

        def read(response: Response) -> Reply:
            nonlocal response_text
            text = redactor.reply(response.body.decode(errors="replace"))
            response_text = passthrough.RawReply(response.status, text)
            embeddings = self._read_embeddings(response) if route == passthrough.EMBEDDINGS else None
            reply = embeddings or self._read(wire, request, response)
            return replace(reply, message=passthrough.with_response(reply.message, route, response_text))

        url = self._url(route if route == passthrough.EMBEDDINGS else wire.route)
        if call.query:
            url = url.copy_with(params=httpx.QueryParams(call.query).merge(url.params))
        body = passthrough.spliced(call, passthrough.body_of(request), self._bodies.body(request))
        try:
            return await self._service.call(
                url, body, read, watcher, headers=self._headers_of(call), hear=hear
            )
        except ServiceError as error:
            if response_text.status not in (400, 422) or not call.data:
                raise
            message = passthrough.with_response(Message("assistant"), route, response_text)
            raise Rejected(
                str(error), Reply(message, "refused", Tokens(), self._cost(Tokens(), {}))
            ) from None

    def _headers_of(self, call: ClientCall) -> dict[str, str]:
        """The client's, but for those that the profile sets. Both sides' betas are asked for."""
        stated = {name.lower(): value for name, value in self.profile.extra_headers.items()}
        own = passthrough.passed_on(call.headers)
        own.pop((self.profile.api_key_header or "").lower(), None)
        betas = {
            name: f"{own[name]},{stated[name]}" for name in own if name in stated and name.endswith("-beta")
        }
        return own | stated | betas

    def _read_embeddings(self, response: Response) -> Reply | None:
        try:
            body = decode(response.body)
            vectors = len(body["data"])
        except _UNREADABLE:
            return None
        read = figure(body.get("usage"), "prompt_tokens") or figure(body.get("usage"), "total_tokens")
        tokens = Tokens(int(read)) if read else None
        message = Message("assistant", f"embeddings: {vectors}")
        return Reply(message, tokens=tokens, cost=self._cost(tokens, body))

    def _read(self, wire: Wire, request: Request, response: Response) -> Reply:
        body: Json = {}
        try:
            outcome = self._outcome(wire, response, body)
        except Incomplete as error:
            outcome = Failure(str(error), unfinished=True)
        except GaveUp as error:
            outcome = interpret(error.args[0], response, wire.tokens(body.get("usage")))
        except _UNREADABLE:
            text = response.body.decode("utf-8", "replace")
            outcome = Failure(
                f"HTTP {response.status} is not a reply in the {self.profile.api} format: {text}",
                unfinished=response.status < 300,
            )
        usage = body.get("usage")
        tokens = outcome.tokens or wire.tokens(usage)
        cost = self._cost(tokens, body)
        if isinstance(outcome, Failure):
            # An error in a stream can come after any amount of output.
            stream_failed = response.status < 300 and is_event_stream(response.body)
            unfinished = outcome.unfinished or (stream_failed and tokens is None)
            raise Failure(outcome.message, outcome.remedy, tokens, cost, unfinished)
        if problem := self._unread_part(request, tokens):
            raise Failure(problem, Remedy.PAUSE, tokens, cost)
        finish = "length" if self._hit_output_limit(outcome, tokens) else outcome.finish
        thought = (int(found) for path in _REASONING_TOKENS if (found := figure(usage, *path)) is not None)
        return Reply(self._clean(outcome.message, finish), finish, tokens, cost, next(thought, None))

    def _unread_part(self, request: Request, tokens: Tokens | None) -> str:
        problem = unread_part(request, tokens) if self.profile.check_prompt_tokens else ""
        if problem and not passthrough.route_of(request):  # our own repairs may have shortened it
            return unread_part(Request(tuple(self._bodies.messages(request))), tokens)
        return problem

    def _hit_output_limit(self, reply: Reply, tokens: Tokens | None) -> bool:
        """Some servers call a reply complete although `max_tokens` ended it before its call did."""
        limit, message = self.profile.max_tokens, reply.message
        if reply.finish != "stop" or not limit or tokens is None or tokens.output < limit:
            return False
        if message.calls:
            return not all(only_json_object(call.arguments) for call in message.calls)
        return not message.text.strip()

    def _outcome(self, wire: Wire, response: Response, body: Json) -> Reply | Failure:
        """The reply or the failure in a response. Whatever could be read of it is left in `body`."""
        if response.status >= 300:
            body.update(_error_body(response.body))
        elif is_event_stream(response.body):
            wire.assemble(events(response.body), body)
        else:
            body.update(_unwrapped(decode(response.body)))
        if response.status >= 300 or body.get("error") or body.get("object") == "error":
            error = body.get("error")
            # A bare word under `error` often has its explanation beside it.
            if error is None or (isinstance(error, str) and "message" in body):
                error = body
            return interpret(error, response, wire.tokens(body.get("usage")))
        reply = wire.reply(body)
        is_empty = reply == Reply(Message("assistant"))
        if is_empty and wire.tokens(body.get("usage")) is None:
            # Gateways answer so when their upstream fails. A model's own silence comes with a token count.
            return Failure(
                f"the reply is empty, and counts no tokens: {response.body.decode(errors='replace')}"
            )
        return reply

    def _cost(self, tokens: Tokens | None, body: Json) -> float | None:
        """By the profile's own price, or else as the provider reports it, or else by the listed price."""
        usage = body["usage"] if isinstance(body.get("usage"), dict) else {}
        reported = reported_cost(usage)
        if tokens is None or (reported is not None and not self.profile.price):
            return reported
        tier, steps = tier_of(usage) or tier_of(body), steps_of(usage)
        if any(step.get("model") not in (None, self.profile.model, body.get("model")) for step in steps):
            return reported  # another model had a part, at a price of its own
        searches, cost = count(usage, "server_tool_use", "web_search_requests") / 1000, 0.0
        for part in filter(None, map(self._bodies.wire("/messages").tokens, steps)) if steps else [tokens]:
            price = self.profile.prices(tier, part.prompt)
            if price is None or (searches and price.searches is None):
                return reported
            cost, searches = cost + price.of(part) + searches * (price.searches or 0), 0
        return cost

    def _clean(self, message: Message, finish: Finish) -> Message:
        """The message without the key, and without anything that the log cannot hold."""

        def clean(value: Any) -> Any:
            return self._service.redactor.reply(safe(value))

        calls = tuple(ToolCall(*clean([call.id, call.name, call.arguments])) for call in message.calls)
        if not calls and not message.text.strip():
            reasoning = message.reasoning if finish == "stop" else ""
            return Message("assistant", clean(message.text), reasoning=clean(reasoning))
        # Reasoning goes back only beside text or a call, and only unchanged, since it may be signed.
        native = message.native
        try:
            intact = native is not None and clean(native.body) == native.body
        except RecursionError:
            intact = False
        return Message("assistant", clean(message.text), calls, native=native if intact else None)


def _headers(profile: ModelProfile, wire: Wire, key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json", **wire.headers(None if profile.api_key_header else key)}
    if key and profile.api_key_header:
        name = profile.api_key_header.lower()
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    return headers | {name.lower(): value for name, value in profile.extra_headers.items()}


def _unwrapped(body: Any) -> Json:
    """Gemini wraps its errors in a list."""
    return dict((body[0] if isinstance(body, list) else body).items())


def _error_body(data: bytes) -> Json:
    try:
        return _unwrapped(next(events(data), None) if is_event_stream(data) else decode(data))
    except _UNREADABLE:
        return {"error": data.decode("utf-8", "replace")}
