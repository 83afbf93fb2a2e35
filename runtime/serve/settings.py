"""Serve's own options."""

from __future__ import annotations

from ..config import registry
from ..config.settings import Settings

DEFAULT_METHOD = "blind"
SCIENTIST = "scientist"
"""The agent of this name learns through the method of this name, unless it is given another."""


class ServeSettings(Settings):
    uses = frozenset({"method", "judge"})

    def find_method(self) -> registry.Component:
        default = SCIENTIST if self.agent == SCIENTIST else DEFAULT_METHOD
        return registry.find("method", "serve", self.method or default)
