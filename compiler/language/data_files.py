"""The files that a spec names with `file("…")`. They are read once, and kept with the spec's text."""

from __future__ import annotations

import base64
import os
import posixpath
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ..errors import InputError, suggest
from ..files import read_data
from . import attributes
from .descriptions import Described
from .diagnostics import Report, Span, spec_error
from .spec_files import SpecFiles
from .spec_text import SpecText
from .syntax import Attribute, Call, Declaration, Expr, File, Member, Set, Statement

MAX_DATA_BYTES = 200_000_000

FILE = {
    "file": Described(
        'file("cases.csv")',
        "A file in the spec's folder or below it. A table or a list of tasks can be CSV, JSON, JSON Lines or "
        'xlsx, and `sheet = "March"` picks a sheet. The whole file is stored with the spec.',
    )
}

_TAKE_A_FILE = ("rows", "tasks", "document")
"""Anywhere else, `file(…)` may be a call of the author's own action."""


class DataFiles:
    """Reads from disk or, given a `stored` spec, from that."""

    def __init__(self, stored: SpecText | None, files: SpecFiles, report: Report) -> None:
        self._stored, self._files, self._report = stored, files, report
        self.texts: dict[str, str] = dict(stored.data) if stored else {}
        self.workbooks: dict[str, str] = dict(stored.workbooks) if stored else {}

    def attach(self, declaration: Declaration, spec_key: str, folder: Path) -> Declaration:
        """A declaration with a `File` in the place of each `file(…)`. `folder` holds its spec."""

        def attached(statement: Statement) -> Statement:
            if isinstance(statement, Declaration):
                statement = self.attach(statement, spec_key, folder)
            match statement:
                case (
                    Attribute(name=word, value=Call() as call)
                    | Declaration(kind=word, value=Call() as call)
                    | Set(target=Member(field=word), value=Call() as call)
                ):
                    if word.id in _TAKE_A_FILE and call.function.id == "file":
                        with self._report.gathering():
                            return replace(statement, value=self._file(call, spec_key, folder))
            return statement

        return replace(declaration, body=declaration.body and tuple(map(attached, declaration.body)))

    def _file(self, call: Call, spec_key: str, folder: Path) -> File:
        match call.written:
            case [Expr() as name]:
                sheet = ""
            case [Expr() as name, Attribute() as keyword] if keyword.name.id == "sheet":
                sheet = attributes.text(keyword.value)
            case _:
                hint = 'Write `file("cases.csv")`, or `file("cases.xlsx", sheet = "March")`.'
                raise spec_error("bad-arguments", call.span, "`file` cannot take these", hint)
        path = posixpath.normpath(attributes.text(name).replace("\\", "/"))
        key = posixpath.join(posixpath.dirname(spec_key), path)
        if key not in self.texts and key not in self.workbooks:
            if self._stored:
                raise spec_error("no-file", name.span, f"`{path}` is not stored with this spec", "Remove it.")
            self._files.note(folder / path)
            self._keep(key, read_data_file(folder, path, name.span))
        content = self.texts[key] if key in self.texts else base64.b64decode(self.workbooks[key])
        return File(call.span, str(folder / path), sheet, content)

    def _keep(self, key: str, content: str | bytes) -> None:
        if isinstance(content, str):
            self.texts[key] = content
        else:
            self.workbooks[key] = base64.b64encode(content).decode()


def is_below(folder: Path, path: str | Path) -> bool:
    """Whether a path from a folder stays inside it, links followed."""
    return Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))


def read_data_file(folder: Path, path: str, span: Span) -> str | bytes:
    """What `file(path)` gives in a spec of this folder. Raises `SpecError` at `span`."""
    # A spec from someone else must not be able to send the files of this machine to a model.
    if "\0" in path or PureWindowsPath(path).anchor or not is_below(folder, path):
        hint = "Copy the file beside the spec or into a folder below it, and give its path from there."
        raise spec_error("no-file", span, f"`{path}` is outside the spec's folder", hint)
    if any(part.startswith(".") for part in path.split("/")):
        hint = "Such files, like `.env`, often hold secrets. If this one does not, rename it."
        raise spec_error("no-file", span, f"`{path}` is a hidden file", hint)
    if not os.path.isfile(folder / path):
        nearby = sorted(each.name for each in (folder / path).parent.glob("[!.]*") if each.suffix != ".drift")
        hint = f"A path starts from the spec's folder. {suggest(posixpath.basename(path), nearby)}"
        raise spec_error("no-file", span, f"there is no file `{path}`", hint)
    try:
        return read_data(folder / path, max_bytes=MAX_DATA_BYTES)
    except InputError as error:
        raise spec_error("bad-data", span, str(error), "Repair the file that it names.") from None
