"""Finding an agent or a learning method by the name that a run gives it.

Packages register them as entry points, driftlab's own among them. An entry called `PROTOCOL.NAME` serves
that protocol, and one called `NAME` serves all:

    [project.entry-points."driftlab.agents"]
    "explore.cautious" = "my_package.agents:Cautious"
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ...compiler.errors import InputError, suggest
from ...eventlog import registry
from . import plugins
from .arguments import check_arguments, check_built_in_arguments

Kind = Literal["agent", "method"]

_INTERFACES: dict[Kind, tuple[str, ...]] = {"agent": (), "method": ("update", "context")}


@dataclass(frozen=True)
class Component:
    """An agent or a method that has been found, and not yet loaded.

    A *built-in* one comes from its protocol's own package. Only such a one may be shown hidden state.
    Any other is a plug-in: it gets copies of the records, and its exceptions are logged as its own.
    """

    kind: Kind
    name: str
    reference: str
    is_built_in: bool

    def load(self) -> Any:
        """Its class. Raises `InputError` if a plug-in cannot be loaded, or lacks a method."""
        return plugins.load(self.reference, () if self.is_built_in else _INTERFACES[self.kind])

    def check_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Raise `InputError` unless it can be built with these."""
        check = check_built_in_arguments if self.is_built_in else check_arguments
        check(f"The {self.kind} `{plugins.label(self.name)}`", self.load(), arguments)

    def fingerprint(self) -> str:
        """What tells one version of it from another."""
        return self.name if self.is_built_in else plugins.fingerprint(self.reference)


def names(kind: Kind, protocol: str) -> list[str]:
    """The registered names that a protocol can be played with."""
    entries = (entry.rpartition(".") for entry in registry.names(_group(kind)))
    return sorted({name for scope, _, name in entries if scope in (protocol, "")})


def find(kind: Kind, protocol: str, name: str) -> Component:
    """What a registered name or a plug-in's reference stands for. Raises `InputError` if nothing."""
    if plugins.is_reference(name):
        return Component(kind, name, name, is_built_in=False)
    known = names(kind, protocol)
    if name not in known:
        raise InputError(
            f"{protocol} has no {kind} `{name}`. {suggest(name, known)} "
            "Your own is `file.py:Name` or `package.module:Name`."
        )
    entry = registry.find(_group(kind), f"{protocol}.{name}") or registry.find(_group(kind), name)
    assert entry is not None and entry.dist is not None
    is_built_in = entry.dist.name == registry.package_of(protocol)
    return Component(kind, name, f"{entry.module}:{entry.attr}", is_built_in)


def _group(kind: Kind) -> str:
    return f"driftlab.{kind}s"
