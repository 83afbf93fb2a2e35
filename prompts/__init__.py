"""The texts that a model reads, as Jinja templates: one folder a protocol, and `shared/` for all.

A run stores its templates in the log, so it resumes with the words that it began with.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

FOLDER = Path(__file__).parent

_ENCODER = msgspec.json.Encoder(decimal_format="number")


class PromptError(Exception):
    """A template is wrong. The message names it, the line and the cause."""


def bundled(protocol: str, folder: Path | None = None) -> dict[str, str]:
    """The templates that a protocol uses, by names such as `explore/system.j2`.

    A protocol from another package gives the `folder` of its own.
    """
    folders = {"shared": FOLDER / "shared", protocol: folder or FOLDER / protocol}
    templates = {}
    for prefix, source in folders.items():
        for path in sorted(source.glob("*.j2")):
            templates[f"{prefix}/{path.name}"] = path.read_text("utf-8")
    return templates


class Prompts:
    """Renders templates in a sandbox, since they may come from somebody else's log."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        from jinja2 import DictLoader, StrictUndefined

        from .sandbox import TemplateSandbox

        self._sources = sources
        self._jinja = TemplateSandbox(
            loader=DictLoader(sources),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.filters.update(json=_json, number=_number)
        self._template = cache(self._jinja.get_template)

    def check(self) -> None:
        """Raise `PromptError` for the first template that does not parse."""
        from jinja2 import TemplateSyntaxError

        for name in self._sources:
            try:
                self._jinja.get_template(name)
            except TemplateSyntaxError as error:
                raise PromptError(f"{name}:{error.lineno}: {error.message}") from None

    def render(self, template: str, /, **variables: Any) -> str:
        try:
            return self._template(template).render(variables).strip()
        except Exception as error:
            raise PromptError(f"the prompt {template} cannot be filled in: {error}") from None


def _json(value: Any) -> str:
    return msgspec.json.format(_ENCODER.encode(value), indent=0).decode()


def _number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")
