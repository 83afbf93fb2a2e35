"""Where each protocol's compiler is found. A module is imported only when its protocol is used."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from .episode import BaseEpisode
from .scenario import Panel, Scenario

if TYPE_CHECKING:
    from .language.diagnostics import Report
    from .language.syntax import Declaration


def _member(protocol: str, module: str, name: str) -> Any:
    return getattr(import_module(f".{protocol}.{module}", __package__), name)


def checker(protocol: str) -> Callable[[Declaration, Report], Scenario | None]:
    return _member(protocol, "check", "check")


def episode_type(protocol: str) -> type[BaseEpisode]:
    return _member(protocol, "episode", f"{protocol.capitalize()}Episode")


def decode_episode(protocol: str, line: bytes | str) -> BaseEpisode:
    return msgspec.json.decode(line, type=episode_type(protocol))


def preview(episode: BaseEpisode) -> list[Panel]:
    """What an agent sees of an episode, beside the truth."""
    return _member(episode.protocol, "preview", "preview")(episode)
