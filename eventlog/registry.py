"""Finds protocols, agents and methods by name, among the entry points of the installed packages.

The built-in ones are declared in driftlab's own `pyproject.toml`, like anyone's. Nothing is imported
until it is asked for. A protocol has one entry point for each of its parts (`NAME.compiler`,
`NAME.scorer`, `NAME.runtime`, `NAME.charts`), so that scoring a log never imports a compiler.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any

from .errors import LogError

if TYPE_CHECKING:
    from .metrics.scorer import Scorer

PROTOCOL_GROUP = "driftlab.protocols"


class ProtocolUnavailable(LogError):
    """A protocol's package is not installed, lacks a part, or cannot be imported."""


@cache
def _installed() -> Any:
    """Scanning reads a file of every installed package, so all groups share one scan."""
    return entry_points()


@cache
def _claims(group: str) -> dict[str, list[EntryPoint]]:
    claims = defaultdict(list)
    for entry in _installed().select(group=group):
        claims[entry.name].append(entry)
    return dict(claims)


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def names(group: str) -> list[str]:
    """The names that are registered in a group, in alphabetical order."""
    return sorted(_claims(group))


def names_for(kind: str, protocol: str) -> list[str]:
    """The registered names of each `agent` or `method` that a protocol can be played with."""
    entries = (entry.rpartition(".") for entry in names(f"driftlab.{kind}s"))
    return sorted({name for scope, _, name in entries if scope in (protocol, "")})


def targets(group: str) -> list[tuple[str, str]]:
    """Each name that is registered in a group, with the `module:attribute` that it stands for."""
    return sorted((name, entry.value) for name, claims in _claims(group).items() for entry in claims)


def find(group: str, name: str) -> EntryPoint | None:
    """The entry point of a name, not yet loaded. Raises `LogError` if several packages claim the name."""
    claims = _claims(group).get(name, [])
    if len(claims) > 1:
        packages = " and ".join(sorted(f"`{_package(entry)}`" for entry in claims))
        raise LogError(f"The packages {packages} each register `{name}` in {group}. Keep only one of them.")
    return claims[0] if claims else None


def protocols() -> list[str]:
    """The names of the installed protocols, in alphabetical order."""
    return sorted({name.partition(".")[0] for name in names(PROTOCOL_GROUP)})


def package_of(protocol: str) -> str:
    """The name of the distribution that registers a protocol."""
    for name, claims in _claims(PROTOCOL_GROUP).items():
        if name.partition(".")[0] == protocol:
            return _package(claims[0])
    raise ProtocolUnavailable(not_installed(protocol))


def not_installed(protocol: str, package: str = "") -> str:
    """What to tell someone who lacks a protocol. `package` is where it came from, if that was recorded."""
    if package:
        return f"The protocol `{protocol}` is not installed. Install its package, `{package}`."
    return f"The protocol `{protocol}` is not installed. Installed protocols: {', '.join(protocols())}."


def protocol_part(protocol: str, part: str) -> Any:
    """Import one part of a protocol, such as its `scorer`. Raises `ProtocolUnavailable`."""
    package = package_of(protocol)
    name = f"{protocol}.{part}"
    try:
        entry = find(PROTOCOL_GROUP, name)
    except LogError as error:
        raise ProtocolUnavailable(str(error)) from None
    if entry is None:
        raise ProtocolUnavailable(f"The package `{package}` registers no `{name}` in {PROTOCOL_GROUP}.")
    try:
        return entry.load()
    except Exception as error:  # importing runs the package's own code, which may raise anything
        raise ProtocolUnavailable(
            f"The protocol `{protocol}` of the package `{package}` cannot be loaded: "
            f"importing {entry.value} raised {type(error).__name__}: {error}"
        ) from error


def protocol_parts(part: str) -> Iterator[Any]:
    """An optional part, of each protocol that has one and can be loaded."""
    for protocol in protocols():
        with suppress(ProtocolUnavailable):
            yield protocol_part(protocol, part)


@cache
def scorer_of(protocol: str) -> Scorer[Any]:
    """A protocol's metrics and record types. Raises `ProtocolUnavailable`."""
    return protocol_part(protocol, "scorer")()
