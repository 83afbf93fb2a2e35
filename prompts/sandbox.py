"""Jinja's sandbox, with short cuts for what every turn of a run does many times."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec import Struct


class TemplateSandbox(ImmutableSandboxedEnvironment):
    """Allows what its base allows. A record's public fields are data, so they need none of its checks."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Struct) and attribute in obj.__struct_fields__ and attribute[0] != "_":
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Struct) and argument in obj.__struct_fields__:
            return self.getattr(obj, argument)
        return super().getitem(obj, argument)

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """A dict, since each rendering copies it, and copying Jinja's `ChainMap` is slow."""
        return {**self.globals, **(d or {})}
