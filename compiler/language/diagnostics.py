"""Errors and warnings about a spec, as data and as text with a caret."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct, structs

from ..errors import InputError

_EXCERPT_WIDTH = 160


@dataclass(frozen=True, slots=True)
class SourceFile:
    """The text of one spec file, under the name that messages give it."""

    name: str
    text: str = field(repr=False)
    code: str | None = field(default=None, repr=False, compare=False)
    """The text with its comments blanked out, once the lexer has found them."""


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a source file, by character offsets."""

    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        """What is written there, on one line and without comments: for showing, never for deciding."""
        code = self.file.code or self.file.text
        return " ".join(code[self.start : self.end].split())

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both counted from 1."""
        text = self.file.text
        return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)

    def __str__(self) -> str:
        line, column = self.position(self.start)
        return f"{self.file.name}:{line}:{column}"


class Diagnostic(Struct, frozen=True, omit_defaults=True):
    """One error or warning: where it is, what is wrong and what to do about it."""

    code: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    message: str
    hint: str
    source_line: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        start = self.column - 1
        end = self.end_column - 1 if self.end_line == self.line else len(self.source_line)
        # Of a long line, show the stretch around the error.
        left = 0
        if len(self.source_line) > _EXCERPT_WIDTH:
            left = max(0, start - _EXCERPT_WIDTH // 2)
        excerpt = self.source_line[left : left + _EXCERPT_WIDTH]
        shown = "".join(character if character.isprintable() else " " for character in excerpt)
        before, marked = shown[: start - left], shown[start - left : end - left]
        caret = " " * _width(before) + "^" * max(1, _width(marked))
        gutter = " " * len(str(self.line))
        return (
            f"{self.file}:{self.line}:{self.column}: {self.severity}[{self.code}]: {self.message}\n"
            f" {self.line} | {shown}\n"
            f" {gutter} | {caret}\n"
            f" {gutter} = hint: {self.hint}"
        )


def _width(text: str) -> int:
    """The columns that a terminal gives to a text, where East Asian characters take two."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


class SpecError(InputError):
    """A spec cannot be compiled. `diagnostics` holds every error that was found."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class SpecWarning(UserWarning):
    """How `check`, `compile` and `run` issue a warning's `diagnostic`, through Python's `warnings`."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__(diagnostic)
        self.diagnostic = diagnostic


def spec_error(code: str, span: Span, message: str, hint: str) -> SpecError:
    """A `SpecError` of one diagnostic. Raise it; the nearest `Report.gathering` block goes on from there."""
    line, column = span.position(span.start)
    source_line = span.file.text[span.start - column + 1 :].partition("\n")[0]
    where = (span.file.name, line, column, *span.position(span.end))
    return SpecError([Diagnostic(code, *where, message, hint, source_line)])


def spec_warning(code: str, span: Span, message: str, hint: str) -> Diagnostic:
    """A diagnostic about something that compiles, but is probably not what the author meant."""
    (diagnostic,) = spec_error(code, span, message, hint).diagnostics
    return structs.replace(diagnostic, severity="warning")


@dataclass(frozen=True)
class Focus:
    """The word that an editor asks about, and what a check finds out around it."""

    word: Span
    scopes: dict[Span, tuple[Any, Any]] = field(default_factory=dict)
    """The `Scope` of each node that holds the word, and the type that is expected of that node."""

    def is_in(self, span: Span) -> bool:
        return span.start <= self.word.start and self.word.end <= span.end and span.file == self.word.file


class Report:
    """Collects errors, so that one pass shows all that it can. Its length counts no warnings."""

    def __init__(self, focus: Focus | None = None) -> None:
        self.focus = focus
        self.warnings: list[Diagnostic] = []
        self._found: list[Diagnostic] = []

    def __len__(self) -> int:
        return len(self._found)

    def error(self, code: str, span: Span, message: str, hint: str) -> None:
        """Note an error and go on."""
        self._found += spec_error(code, span, message, hint).diagnostics

    def warn(self, code: str, span: Span, message: str, hint: str) -> None:
        """Note a warning, which stops nothing."""
        self.warnings.append(spec_warning(code, span, message, hint))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note a `SpecError` raised inside the block, and go on after it."""
        try:
            yield
        except SpecError as error:
            self._found += error.diagnostics

    def raise_if_any(self) -> None:
        """Raise all errors so far, each once and in reading order."""
        if self._found:
            distinct = dict.fromkeys(self._found)
            raise SpecError(sorted(distinct, key=lambda found: (found.file, found.line, found.column)))
