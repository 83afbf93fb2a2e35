"""Serve's own options."""

from __future__ import annotations

from ..config import plugins
from ..config.settings import Settings

DEFAULT_METHOD = "blind"
SCIENTIST = "scientist"
"""The agent of this name learns through the method of this name, unless it is given another."""


class ServeSettings(Settings):
    uses = frozenset({"method", "judge", "literal_judge", "responder"})
    late_roles = frozenset({"responder"})

    def find_method(self) -> plugins.Component:
        default = SCIENTIST if self.agent == SCIENTIST else DEFAULT_METHOD
        return plugins.find("method", "serve", self.method or default)
