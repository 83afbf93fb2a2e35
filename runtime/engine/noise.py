"""An agent's noise: what differs each time that it runs, such as a session id, the date or a temporary path.

Two requests of one step that differ only in noise are the same call.
"""

from __future__ import annotations

import re
from functools import lru_cache

import msgspec

from ...eventlog.encoding import digest, encode
from ...eventlog.messages import Message, Request

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMES = (
    r"(?:/private)?(?:/tmp|/var/tmp|/var/folders/[\w/]+/T)/[\w.-]+",
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"(?<![A-Za-z0-9])(?=[0-9]*[a-f])[0-9a-f]{8,}(?![A-Za-z0-9])",
    r"(?<![\w-])(?=[\w-]*[0-9])(?=[\w-]*[A-Z])(?=[\w-]*[a-z])(?=[\w-]*[A-Za-z0-9]{10})[\w-]{16,}",
)
_READINGS = (
    r"(?i:(?:session|request|trace|run|thread|conversation|chunk|process)[ _-]?id|session|pid|nonce)"
    r"[\\\"':=# ]{1,6}(?=[\w.-]*\d)[\w.-]{3,}",
    r"\d{4}[-/]\d\d?[-/]\d\d?(?:T(?=\d))?|\d\d?[./]\d\d?[./]\d{4}",
    rf"(?:{_DAY} )?{_MONTH}(?: +{_DAY}\b)?(?:,? \d{{4}})?",
    r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?\b",
    r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z|[+-]\d\d:?\d\d)?(?: \d{4}\b)?",
    r"\b\d{8,19}(?:\.\d+)?\b",  # seconds since 1970, or a hex id that has no letter
    r"\d+\.\d+ ?(?:m?s|sec|seconds)\b|\d+ ?ms\b",
    r"(?:127\.0\.0\.1|localhost):\d+",
)
_NOISE = re.compile(f"(?P<name>{'|'.join(_NAMES)})|{'|'.join(_READINGS)}")
_ABOUT_THE_CALLER = ("user", "metadata", "client_metadata", "prompt_cache_key", "safety_identifier")


def signature(request: Request) -> tuple[str, ...]:
    """It is equal for requests that differ only in noise."""
    return tuple(_without_noise(part)[0] for part in _parts(request))


def renamed(reply: Message, then: Request, now: Request) -> Message:
    """The reply to `then`, with the ids and paths that it quotes as `now` has them."""
    if signature(then) != signature(now):
        return reply
    pairs = zip(_noise_in(then), _noise_in(now), strict=True)
    names = {old: new for old, new in pairs if old and new and old != new}
    if not names:
        return reply
    quoted = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return msgspec.json.decode(
        quoted.sub(lambda found: names[found[0]], encode(reply).decode()), type=Message
    )


def _noise_in(request: Request) -> list[str]:
    return [name for part in _parts(request) for name in _without_noise(part)[1]]


def _parts(request: Request) -> list[bytes]:
    parts = [msgspec.to_builtins(message) for message in request.messages[:1]]
    if parts and isinstance(settings := parts[0].get("native", {}).get("body"), dict):
        parts[0]["native"]["body"] = {key: settings[key] for key in settings if key not in _ABOUT_THE_CALLER}
    return [encode(part) for part in (*parts, *request.messages[1:], request.tools)]


@lru_cache(maxsize=1024)  # a message is sent again on every later turn
def _without_noise(part: bytes) -> tuple[str, list[str]]:
    """A hash of the rest, and each piece of noise: itself if it is a name, and otherwise nothing."""
    text = part.decode().replace("\\n", " ")
    return digest(_NOISE.sub("\0", text).encode()), [found["name"] or "" for found in _NOISE.finditer(text)]
