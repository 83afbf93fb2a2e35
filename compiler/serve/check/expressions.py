"""What the expressions of a serve scenario can name, as its forms state it."""

from __future__ import annotations

from collections.abc import Mapping

from ...language.descriptions import Described, Takes, expression
from ...language.library import LIBRARY


def serve_expression(what: str, *names: str, functions: Mapping[str, Described] | None = None) -> Takes:
    """Beside the kinds in `names` and its own `functions`, each can use constants and the library."""
    return expression(what, *names, "let", "today", functions={**(functions or {}), **LIBRARY})
