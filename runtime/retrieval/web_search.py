"""Searching the web, through Serper or SearXNG. Finding nothing is a result; a service that fails is not."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

import httpx

from ...compiler.errors import InputError
from ...eventlog.encoding import encode, safe
from ...eventlog.records import Hit
from ..config.model_profile import checked_address
from ..config.secrets import required_variable, variable
from ..errors import Remedy
from ..models.http import Failure, Response, Service, status_failure
from ..models.rate_limit import NewLimiter, Watcher

_SERPER = "https://google.serper.dev"
_CONCURRENCY = 5
_TIMEOUT_SECONDS = 60
_RETRIES = 5
_QUERY_CHARACTERS = 500
"""Services reject a much longer query, and then no resume could finish its task."""
_SEARXNG_COMMAND = re.compile(r"(?<!\S)[!:<]+")
"""Before a word, these choose an engine, a language or a timeout, and `!!` asks for a redirect."""


class WebSearch(Service):
    """Building one checks its address and key. It searches within `async with`.

    A search gives at most `results` hits, and each part of a hit is cut to `characters`.
    """

    def __init__(
        self,
        address: str,
        headers: Mapping[str, str],
        key: str | None,
        results: int,
        characters: int,
        new_limiter: NewLimiter,
    ) -> None:
        self._results = results
        self._characters = characters
        self._url = httpx.URL(f"{address}/search")
        super().__init__(
            address,
            headers=headers,
            key=key,
            limiter=new_limiter(address, _CONCURRENCY, None),
            timeout_seconds=_TIMEOUT_SECONDS,
            retries=_RETRIES,
        )

    def _hits(self, results: Any, text: str, url: str) -> list[Hit]:
        """`text` and `url` are what the service calls those."""
        if not isinstance(results, list) or not all(isinstance(result, dict) for result in results):
            raise Failure("the reply holds no list of results")
        hits = []
        for result in safe(self.redactor.reply(results[: self._results])):
            parts = (str(result.get(name) or "")[: self._characters] for name in ("title", text, url))
            hits.append(Hit(*parts))
        return hits


class Serper(WebSearch):
    name = "serper"

    def __init__(self, results: int, characters: int, new_limiter: NewLimiter) -> None:
        key = required_variable("SERPER_API_KEY", "the key of --search serper")
        address = _address(variable("SERPER_BASE_URL") or _SERPER, "The variable SERPER_BASE_URL")
        headers = {"x-api-key": key, "content-type": "application/json"}
        super().__init__(address, headers, key, results, characters, new_limiter)

    async def search(self, query: str, watcher: Watcher) -> list[Hit]:
        body = encode({"q": query[:_QUERY_CHARACTERS], "num": self._results})
        return await self.call(self._url, body, self._read, watcher)

    def _read(self, response: Response) -> list[Hit]:
        if response.status == 400 and b"not enough credits" in response.body.lower():
            raise Failure("the credit is spent (HTTP 400: Not enough credits)", Remedy.PAUSE)
        reply = _object(response)
        # A search that finds nothing may have no `organic`, but it still repeats what was asked.
        return self._hits(
            reply.get("organic", [] if "searchParameters" in reply else None), "snippet", "link"
        )


class SearXNG(WebSearch):
    name = "searxng"

    def __init__(self, address: str, results: int, characters: int, new_limiter: NewLimiter) -> None:
        super().__init__(_address(address, "--search"), {}, None, results, characters, new_limiter)

    async def search(self, query: str, watcher: Watcher) -> list[Hit]:
        words = _SEARXNG_COMMAND.sub("", query)
        url = self._url.copy_with(params={"q": words[:_QUERY_CHARACTERS], "format": "json"})
        return await self.call(url, None, self._read, watcher) if words.strip() else []

    def _read(self, response: Response) -> list[Hit]:
        if response.status == 403:
            raise Failure("HTTP 403. Add `json` to `search.formats` in SearXNG's settings.yml", Remedy.PAUSE)
        reply = _object(response)
        hits = self._hits(reply.get("results"), "content", "url")
        if not hits and (silent := reply.get("unresponsive_engines")):
            raise Failure(f"it found nothing, but some of its engines failed: {json.dumps(silent)}")
        return hits


def _address(given: str, where: str) -> str:
    try:
        return re.sub(r"(?<!/)/search$", "", checked_address(given))
    except ValueError:
        example = "such as http://127.0.0.1:8888, with no user name, password, `?` or `#`"
        raise InputError(f"{where}: write a plain address, {example}.") from None


def _object(response: Response) -> dict[str, Any]:
    if response.status != 200:
        raise status_failure(response, response.body.decode(errors="replace"))
    try:
        if isinstance(reply := json.loads(response.body), dict):
            return reply
    except (ValueError, RecursionError):
        pass
    raise Failure("the reply is not a JSON object")
