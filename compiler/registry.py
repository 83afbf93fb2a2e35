"""A protocol's compiler, by its name in the one registry."""

from __future__ import annotations

from functools import cache

from ..eventlog.registry import ProtocolUnavailable, protocol_part
from .episode import BaseEpisode
from .errors import InputError
from .protocol import ProtocolCompiler
from .scenario import Panel


@cache
def compiler_of(protocol: str) -> ProtocolCompiler:
    """Import a protocol's compiler. Raises `InputError` if it is not installed or cannot be imported."""
    try:
        return protocol_part(protocol, "compiler")()
    except ProtocolUnavailable as error:
        raise InputError(str(error)) from error


def episode_type(protocol: str) -> type[BaseEpisode]:
    return compiler_of(protocol).episode_type


def preview(episode: BaseEpisode) -> list[Panel]:
    """What an agent sees of an episode, beside the truth."""
    return compiler_of(episode.protocol).preview(episode)
