"""Filling in the templates. Every value is escaped, and only a chart's SVG is marked as markup."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...eventlog import Estimate
from ...eventlog.metrics.intervals import MIN_UNITS
from ..formatting import estimate_text, faults_text, spending_text
from .charts.data import words
from .plots import inline_svg
from .progress import alerts, progress
from .provenance import provenance
from .run_styles import css_classes

_FOLDER = Path(__file__).parent
_LONG_TEXT = 120
_LINES_SHOWN, _CHARACTERS_SHOWN = 6, 420


def render(template: str, **variables: Any) -> str:
    return _jinja().get_template(f"{template}.j2").render(variables)


def url(path: str, /, **parameters: object) -> str:
    """Parameters that are empty or 0 are left out, since that is their default."""
    query = urlencode({name: value for name, value in parameters.items() if value}, safe="/")
    return f"{path}?{query}" if query else path


@cache
def _jinja() -> Environment:
    jinja = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.globals.update(
        url=url, alerts=alerts, progress=progress, provenance=provenance, MIN_UNITS=MIN_UNITS
    )
    jinja.filters.update(
        colour=css_classes,
        spending=spending_text,
        faults=faults_text,
        count=lambda number: "unknown" if number is None else f"{number:,}",
        estimate=estimate_text,
        folded=_folded,
        json=lambda value: msgspec.json.format(msgspec.json.encode(value)).decode(),
        long_texts=_long_texts,
        number=lambda value: "–" if value is None else estimate_text(Estimate(value)),
        svg=inline_svg,
        words=words,
    )
    return jinja


def _long_texts(value: object, path: str = "") -> Iterator[tuple[str, str]]:
    """The strings in some JSON that are hard to read there, each with its path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _long_texts(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _long_texts(item, f"{path}[{index}]")
    elif isinstance(value, str) and ("\n" in value or len(value) > _LONG_TEXT):
        yield path, value


def _folded(text: str) -> bool:
    """Whether a text is long enough to start out cut short."""
    return text.count("\n") >= _LINES_SHOWN or len(text) > _CHARACTERS_SHOWN


def asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
