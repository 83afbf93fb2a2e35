"""Calls to an HTTP service, for models and search engines alike: pooled, limited, retried and redacted."""

from __future__ import annotations

import ipaddress
import random
import re
import ssl
import time
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Self, TypeVar

import aiohttp
import anyio
import httpx
from httpx_aiohttp import AiohttpTransport

from ...compiler.errors import InputError
from ...eventlog.messages import Tokens
from ..config.secrets import Redactor, known_keys
from ..errors import PartRefused, Paused, Remedy, ServiceError
from .rate_limit import Limiter, Watcher, wait

MAX_REPLY_BYTES = 64_000_000
MAX_WAIT_SECONDS = 900
"""A service that asks for a longer wait is treated as having run out of quota."""

_FIRST_BACK_OFF_SECONDS = 0.25
_LONGEST_BACK_OFF_SECONDS = 60
_CONNECT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 4  # many servers close an idle connection after 5
_ERROR_CHARACTERS = 500
_NETWORK_ERRORS = (
    httpx.HTTPError,
    aiohttp.ClientError,
    aiohttp.http.HttpProcessingError,
    OSError,
    UnicodeError,
)
_NOT_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_GATEWAY_TIMEOUTS = (504, 524)
_ERROR_BYTES = 20_000
# Google's RetryInfo. A gateway may pass it on inside a string, with its quotes escaped.
_RETRY_DELAY = re.compile(rb"""retry_?delay[\\"':\s]+([0-9]+(?:\.[0-9]+)?)s""", re.IGNORECASE)

Result = TypeVar("Result")


@dataclass(eq=False)
class Failure(Exception):
    """An attempt that gave no reply, with any usage that it reported."""

    message: str
    remedy: Remedy = Remedy.RETRY
    tokens: Tokens | None = None
    cost: float | None = None
    unfinished: bool = False
    """The service had begun a reply, and did not say what all of it cost."""


@dataclass
class Response:
    """As much of a response as arrived. `broken` tells why the rest did not."""

    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    broken: str = ""
    sent: bool = True
    """False if no connection was made."""

    @property
    def was_abandoned(self) -> bool:
        """Whether we, or a gateway on the way, stopped listening to a service that may have worked on."""
        return self.status in _GATEWAY_TIMEOUTS or (self.sent and bool(self.broken) and self.status < 300)

    def retry_after(self) -> float | None:
        """How many seconds the service asks us to wait."""
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            value = self.headers.get(name, "")
            if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
                return float(value) * unit
        with suppress(ValueError, OverflowError):
            retry_at = parsedate_to_datetime(self.headers.get("retry-after", ""))
            return max(0, retry_at.timestamp() - time.time())
        if in_body := _RETRY_DELAY.search(self.body[-_ERROR_BYTES:]):
            return float(in_body[1])
        return None


def status_failure(response: Response, message: str, status: int | None = None) -> Failure:
    """What a failure means by its HTTP status, or by the `status` that an error inside a 200 stands for."""
    status = status or response.status
    should_retry = response.headers.get("x-should-retry")
    message = f"HTTP {response.status}: {message}".removesuffix(": ")
    if 300 <= status < 400:
        target = response.headers.get("location", "another address")
        return Failure(f"it redirects to {target}, and a key never follows a redirect", Remedy.PAUSE)
    if status in (429, 503, 529) or (status == 402 and response.retry_after() is not None):
        return Failure(message, Remedy.GIVE_UP if should_retry == "false" else Remedy.HOLD_OFF)
    if status == 407:
        return Failure(_proxy_refusal(status), Remedy.PAUSE)
    if status in (401, 403):
        return Failure(f"the key is missing, wrong or not allowed ({message})", Remedy.PAUSE)
    if status == 402:
        return Failure(f"the credit is spent ({message})", Remedy.PAUSE)
    if status in (404, 405):
        return Failure(f"there is no such model or route ({message})", Remedy.PAUSE)
    transient = status in (408, 409, 425) or status >= 500
    retry = should_retry == "true" or (transient and should_retry != "false")
    return Failure(message, Remedy.RETRY if retry else Remedy.GIVE_UP)


def _proxy_refusal(status: int) -> str:
    return f"the proxy answered HTTP {status}. Check the user name and password in HTTPS_PROXY or HTTP_PROXY"


class Service:
    """A pool of connections to one endpoint. `headers` carry its `key`, which is masked in errors.

    `bills_tokens` is for a model, whose failed attempts can have a cost that nobody reported.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        headers: Mapping[str, str],
        key: str | None,
        limiter: Limiter,
        timeout_seconds: float,
        retries: int,
        bills_tokens: bool = False,
    ) -> None:
        self.endpoint = endpoint
        self.redactor = Redactor([key, *known_keys()])
        self._headers = httpx.Headers({"user-agent": "driftlab", "accept": "*/*"})
        self._headers.update(headers)
        self._limiter = limiter
        self._timeout_seconds = timeout_seconds
        self._retries = retries
        self._bills_tokens = bills_tokens
        self._proxy = _proxy_for(httpx.URL(endpoint))
        self._jitter = random.Random()

    async def __aenter__(self) -> Self:
        # httpx's own pool costs time in proportion to its size on every call; aiohttp's does not.
        # The limiter bounds the connections, so no call waits for one with its clock running.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS)
        # A client on top would add only what we must not have: cookies and redirects.
        self._transport = AiohttpTransport(verify=self._certificates(), limits=limits, proxy=self._proxy)
        return self

    async def __aexit__(self, *raised: object) -> None:
        with anyio.CancelScope(shield=True):
            await self._transport.aclose()

    async def call(
        self,
        url: httpx.URL,
        body: bytes | None,
        read: Callable[[Response], Result],
        watcher: Watcher,
        *,
        headers: Mapping[str, str] | None = None,
        hear: Callable[[Mapping[str, str]], object] | None = None,
    ) -> Result:
        """POST a body, or GET with none, until `read` accepts a response instead of raising `Failure`.

        `headers` go over the service's own, and `hear` is given each response's as soon as they come.

        Raises `ServiceError` if the request is rejected or the retries run out, and `Paused` if no other
        request would fare better.
        """
        attempts, sent = 0, httpx.Headers({**self._headers, **headers}) if headers else self._headers
        request = httpx.Request(
            "GET" if body is None else "POST",
            url,
            headers=sent,
            content=body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )
        while True:
            attempts += 1
            response = Response()
            async with self._limiter.slot(watcher):
                watcher.check()
                try:
                    await self._fetch(request, response, hear)
                    return read(response)
                except Failure as raised:
                    failure = raised
                error = self._describe(failure, response)
                seconds = self._back_off(attempts, response.retry_after())
                # The hold begins before the slot is free, or the next call would slip through.
                holds_endpoint = failure.remedy is Remedy.HOLD_OFF and seconds <= MAX_WAIT_SECONDS
                if holds_endpoint:
                    self._limiter.hold_off(seconds, error)
                cost_unknown = self._bills_tokens and (failure.unfinished or response.was_abandoned)
                status = response.status or None
                await watcher.failed(error, failure.tokens, failure.cost, cost_unknown, status)
            self._raise_unless_retryable(failure.remedy, error, attempts, seconds)
            if not holds_endpoint:
                watcher.waiting(seconds, error)
                await wait(seconds, watcher)
            await watcher.retrying()

    async def _fetch(
        self, request: httpx.Request, response: Response, hear: Callable[[Mapping[str, str]], object] | None
    ) -> None:
        """Fill in `response`. A part of one is kept, since it may hold usage or even the whole reply."""
        received = bytearray()
        try:
            with anyio.move_on_after(self._timeout_seconds) as deadline:
                async with aclosing(await self._transport.handle_async_request(request)) as incoming:
                    response.status, response.headers = incoming.status_code, incoming.headers
                    if hear:
                        hear(incoming.headers)
                    async for chunk in incoming.aiter_bytes():
                        received += chunk
                        if len(received) > MAX_REPLY_BYTES:
                            limit = f"{MAX_REPLY_BYTES:,} bytes"
                            raise Failure(f"the reply is over the limit of {limit}", Remedy.GIVE_UP)
            if deadline.cancelled_caught:
                response.broken = f"no whole reply within `timeout_seconds` ({self._timeout_seconds:g})"
        except _NETWORK_ERRORS as error:
            cause = re.sub(r" ssl:<.*?>", "", str(error))  # aiohttp names its context object
            response.broken = f"the connection failed: {cause or type(error).__name__}"
            original = error.__cause__ if isinstance(error, httpx.HTTPError) else error
            response.sent = not isinstance(original, _NOT_CONNECTED)
            if isinstance(original, aiohttp.ClientHttpProxyError) and original.status in (401, 403, 407):
                raise Failure(_proxy_refusal(original.status), Remedy.PAUSE) from None
        response.body = bytes(received)
        if not response.status:
            misconfigured = re.search("CERTIFICATE_VERIFY_FAILED|WRONG_VERSION_NUMBER", response.broken)
            raise Failure(response.broken, Remedy.PAUSE if misconfigured else Remedy.RETRY)

    def _describe(self, failure: Failure, response: Response) -> str:
        """One printable line without the key, which is masked before the line is cut."""
        cut_short = response.broken and response.status < 300 and failure.remedy is Remedy.RETRY
        text = self.redactor.error(response.broken if cut_short else failure.message)
        text = " ".join(text[: 10 * _ERROR_CHARACTERS].split())
        text = "".join(character if character.isprintable() else "?" for character in text)
        return text if len(text) <= _ERROR_CHARACTERS else text[:_ERROR_CHARACTERS] + "..."

    def _back_off(self, attempts: int, asked: float | None) -> float:
        ceiling = min(_FIRST_BACK_OFF_SECONDS * 2 ** min(attempts - 1, 20), _LONGEST_BACK_OFF_SECONDS)
        own = ceiling * self._jitter.uniform(0.5, 1)
        if asked is None:
            return own
        # A service that keeps asking for a short wait must not use up the retries in a moment.
        return asked if attempts <= 3 else max(asked, own)

    def _raise_unless_retryable(self, remedy: Remedy, error: str, attempts: int, seconds: float) -> None:
        if remedy is Remedy.PAUSE:
            raise Paused(f"{self.endpoint}: {error}")
        if remedy is Remedy.GIVE_UP:
            raise ServiceError(f"{self.endpoint}: {error}")
        if remedy not in (Remedy.RETRY, Remedy.HOLD_OFF):
            raise PartRefused(f"{self.endpoint}: {error}", remedy)
        if seconds > MAX_WAIT_SECONDS:
            raise Paused(f"{self.endpoint}: it asks for a wait of {seconds / 60:,.0f} minutes ({error})")
        if attempts > self._retries:
            raise ServiceError(f"{self.endpoint}: {error} (attempt {attempts} of {attempts})")

    def _certificates(self) -> ssl.SSLContext:
        if self._proxy is None and httpx.URL(self.endpoint).scheme == "http":
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, so spare the loading of roots
        try:
            return httpx.create_ssl_context()
        except OSError as error:
            raise InputError(f"The certificates in SSL_CERT_FILE cannot be read: {error}.") from None


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    """The proxy that the environment names for an address. This machine is never reached through one."""
    if _is_this_machine(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        found = httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")
        if found.url.scheme in ("http", "https"):
            return found
    raise InputError(f"{url.scheme.upper()}_PROXY or ALL_PROXY must be an http:// or https:// address.")


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
