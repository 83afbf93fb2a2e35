"""An episode as the line of JSON that datasets and logs store. Those bytes are what identifies it.

So an episode that was read from a line is stored as that same line again, even if it had to be upgraded to
be played. That is why runs on one compiled folder can be paired, whichever releases made them.
"""

from __future__ import annotations

import msgspec

from .episode import BaseEpisode
from .errors import InputError
from .registry import episode_type
from .scenario import Scenario
from .upgrades import latest_format, upgrade

_FORMAT = "episode_format"
"""The first key of a line. A line without it has format 1."""


def encode_episode(episode: BaseEpisode) -> bytes:
    if line := vars(episode).get("line"):
        return line
    return _opening(episode.protocol) + msgspec.json.encode(episode).removeprefix(b'{"protocol":')


def decode_episode(protocol: str, line: bytes, scenario: Scenario | None = None) -> BaseEpisode:
    """An episode in today's form, from a line of any format so far.

    An old line may lack something that only a change to the episode needs, and that its `scenario` supplies.
    Raises `InputError` for a later format, and `msgspec.DecodeError` for what is no such episode.
    """
    if line.startswith(_opening(protocol)):
        episode = msgspec.json.decode(line, type=episode_type(protocol))
    else:
        episode = msgspec.convert(_upgraded(protocol, line, scenario), episode_type(protocol))
    vars(episode)["line"] = line  # Not a field, so that a changed copy does not inherit it.
    return episode


def without_feedback(line: bytes) -> bytes:
    """The line that an episode would have with perfect feedback."""
    parts = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    parts.pop("feedback", None)
    return msgspec.json.encode(parts)


def _opening(protocol: str) -> bytes:
    """How a line in a protocol's latest format begins."""
    number = latest_format(protocol)
    return b'{"protocol":' if number == 1 else f'{{"{_FORMAT}":{number},"protocol":'.encode()


def _upgraded(protocol: str, line: bytes, scenario: Scenario | None) -> dict:
    episode, latest = msgspec.json.decode(line, type=dict), latest_format(protocol)
    found = episode.pop(_FORMAT, 1)
    if found not in range(1, latest + 1):
        raise InputError(
            f"The {protocol} episode has format {found}, and this driftlab reads up to {latest}. "
            "Upgrade driftlab."
        )
    try:
        upgrade(protocol, episode, found, scenario)
    except (LookupError, TypeError, AttributeError) as error:
        raise msgspec.ValidationError(f"it does not have the form of format {found}: {error!r}") from None
    return episode
