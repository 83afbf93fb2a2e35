"""Finds a protocol's compiler by name, among the entry points of the installed packages.

This reads the same group as `eventlog/registry.py`, which the compiler may not import.
"""

from __future__ import annotations

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from .episode import BaseEpisode
from .errors import InputError
from .protocol import ProtocolCompiler
from .scenario import Panel

_GROUP = "driftlab.protocols"
_SUFFIX = ".compiler"


@cache
def _claims() -> dict[str, list[EntryPoint]]:
    claims: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=_GROUP):
        if entry.name.endswith(_SUFFIX):
            claims.setdefault(entry.name.removesuffix(_SUFFIX), []).append(entry)
    return claims


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def _entry(protocol: str) -> EntryPoint:
    claims = _claims().get(protocol)
    if not claims:
        raise InputError(not_installed(protocol))
    if len(claims) > 1:
        packages = " and ".join(sorted(f"`{_package(entry)}`" for entry in claims))
        raise InputError(f"The packages {packages} each register the protocol `{protocol}`. Keep only one.")
    return claims[0]


def protocols() -> list[str]:
    """The names of the protocols that can be compiled, in alphabetical order."""
    return sorted(_claims())


def package_of(protocol: str) -> str:
    """The name of the distribution that registers a protocol."""
    return _package(_entry(protocol))


def not_installed(protocol: str, package: str = "") -> str:
    """What to tell someone who lacks a protocol. `package` is where it came from, if that was recorded."""
    if package:
        return f"The protocol `{protocol}` is not installed. Install its package, `{package}`."
    return f"The protocol `{protocol}` is not installed. Installed protocols: {', '.join(protocols())}."


@cache
def compiler_of(protocol: str) -> ProtocolCompiler:
    """Import a protocol's compiler. Raises `InputError` if it is not installed or cannot be imported."""
    entry = _entry(protocol)
    try:
        compiler_class = entry.load()
    except Exception as error:  # importing runs the package's own code, which may raise anything
        raise InputError(
            f"The protocol `{protocol}` of the package `{_package(entry)}` cannot be loaded: "
            f"importing {entry.value} raised {type(error).__name__}: {error}"
        ) from error
    return compiler_class()


def episode_type(protocol: str) -> type[BaseEpisode]:
    return compiler_of(protocol).episode_type


def preview(episode: BaseEpisode) -> list[Panel]:
    """What an agent sees of an episode, beside the truth."""
    return compiler_of(episode.protocol).preview(episode)
