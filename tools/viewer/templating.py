"""Filling in the templates. Every value is escaped, and only a chart's SVG is marked as markup."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...eventlog import Estimate
from ...eventlog.metrics.intervals import MIN_UNITS
from ...eventlog.records import Action
from ..formatting import estimate_text, faults_text, spending_text
from ..transcript import TranscriptEntry
from .charts.data import ValueTable, words
from .charts.protocol import charts_of
from .compare import parent, partners
from .filters import FIRST
from .plots import css_classes, inline_svg
from .progress import STATES, alerts, progress
from .provenance import provenance

_FOLDER = Path(__file__).parent
_LONG_TEXT = 120
_LINES_SHOWN, _CHARACTERS_SHOWN = 6, 420
_JSON = re.compile(r"(?m)^(\S* ?)([\[{].{40,})$")
"""A line of JSON, perhaps after a tool's name, that is too long to take in as it is."""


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
    helpers = (url, alerts, progress, provenance, charts_of, laid_out, parent, partners)
    jinja.globals.update(
        {each.__name__: each for each in helpers}, MIN_UNITS=MIN_UNITS, STATES=STATES, FIRST=FIRST
    )
    jinja.filters.update(
        alerts=alerts,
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


def laid_out(entry: TranscriptEntry, protocol: str, judgement: Any) -> list[str | ValueTable]:
    """A turn as its protocol shows it, with JSON indented."""
    match entry.record:
        case Action(tool, given, None) if any(isinstance(value, list | dict) for value in given.values()):
            parts = [entry.remark, f"{tool} {msgspec.json.encode(given).decode()}"]
        case Action() | None:
            parts = [entry.text]
        case record:
            parts = charts_of(protocol).laid_out(record, judgement)
    return [_JSON.sub(_indented, part) if isinstance(part, str) else part for part in parts if part]


def _indented(match: re.Match[str]) -> str:
    with suppress(ValueError, RecursionError):
        return match[1] + msgspec.json.format(match[2])
    return match[0]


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
