"""Serve's own options."""

from __future__ import annotations

from ..config import registry
from ..config.settings import Settings

DEFAULT_METHOD = "blind"


class ServeSettings(Settings):
    uses = frozenset({"method", "judge"})

    def find_method(self) -> registry.Component:
        return registry.find("method", "serve", self.method or DEFAULT_METHOD)
