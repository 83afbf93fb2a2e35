"""A spec file and the files that it uses, read from disk or from the copy that a log or dataset keeps."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...specs import FOLDER as BUNDLED
from ..errors import InputError, suggest
from ..registry import protocols
from . import attributes
from .blocks import Block, report_duplicate
from .data_files import DataFiles
from .diagnostics import Report, SourceFile, Span, SpecError, spec_error
from .file_forms import FILE_FORMS
from .parser import parse
from .spec_files import SpecFiles, real_path
from .spec_text import SpecText
from .syntax import Declaration, Name, Use

MAX_USE_DEPTH = 32

_BUNDLED = "bundled:"


@dataclass(frozen=True)
class Module:
    """Every scenario and dataset that a file can name. `own` are those that it declares itself."""

    text: SpecText
    scenarios: dict[str, Declaration]
    datasets: dict[str, Declaration]
    own: list[Declaration]


def load(spec: Path | SpecText, files: SpecFiles | None = None) -> Module:
    """Parse a file and all that it uses. Raises `SpecError` with the errors of all of them."""
    return _SpecLoader(spec, files or SpecFiles()).load()


class _SpecLoader:
    """Files are known by keys that hold on any machine: a path from the first file, or a bundled name."""

    def __init__(self, spec: Path | SpecText, files: SpecFiles) -> None:
        self._spec, self._files = spec, files
        self._report = Report()
        self._texts: dict[str, str] = {}
        self._data = DataFiles(spec if isinstance(spec, SpecText) else None, files, self._report)
        self._visited: set[str] = set()
        self._parsed: set[str] = set()
        self._declared: dict[str, dict[str, Declaration]] = {"scenario": {}, "dataset": {}}

    def load(self) -> Module:
        entry = self._spec.entry if isinstance(self._spec, SpecText) else self._spec.name
        own = self._visit(entry, [])
        self._report.raise_if_any()
        text = SpecText(entry, self._texts, self._data.texts, self._data.workbooks)
        return Module(text, self._declared["scenario"], self._declared["dataset"], own)

    def _path(self, key: str) -> Path:
        if key.startswith(_BUNDLED):
            return BUNDLED / key.removeprefix(_BUNDLED)
        return Path(key) if isinstance(self._spec, SpecText) else self._spec.parent / key

    def _exists(self, key: str) -> bool:
        if isinstance(self._spec, SpecText):
            return key in self._spec.files
        return self._files.exists(self._path(key))

    def _read(self, key: str) -> str:
        if isinstance(self._spec, SpecText):
            return self._spec.files[key]
        return self._files.read(self._path(key))

    def _identity(self, key: str) -> str:
        """What the keys of one file have in common."""
        if isinstance(self._spec, SpecText):
            return key
        return str(real_path(self._path(key)))

    def _visit(self, key: str, users: list[str]) -> list[Declaration]:
        """Load a file after those that it uses, and return what it adds. `users` led here."""
        file = SourceFile(str(self._path(key)), self._read(key))
        self._texts[key] = file.text
        if self._identity(key) in self._visited:
            return []
        self._visited.add(self._identity(key))
        is_copy = file.text in self._parsed
        self._parsed.add(file.text)

        start = Span(file, 0, 0)
        whole = Declaration(start, Name(start, "the file"), None, None, None, None, None, parse(file))
        block = Block(whole, self._report, FILE_FORMS)
        for attribute in block.written.values():
            message = f"`{attribute.name.id}` is outside any scenario"
            self._report.error("misplaced", attribute.name.span, message, "Check the braces above it.")
        # A stored spec holds the neighbours of a file under only one of its keys, so a copy may lack them.
        may_lack_files = is_copy and isinstance(self._spec, SpecText)
        for statement in block.statements:
            if isinstance(statement, Use):
                with suppress(SpecError) if may_lack_files else self._report.gathering():
                    self._use(statement, [*users, key])
        # A copy declares nothing new, though the files beside it may.
        if is_copy:
            return []
        written = block.all("scenario") + block.all("dataset")
        own = [self._data.attach(declaration, key, self._path(key).parent) for declaration in written]
        for declaration in own:
            self._declare(declaration)
        return own

    def _use(self, use: Use, users: list[str]) -> None:
        target = attributes.text(use.path).replace("\\", "/")
        origin = _BUNDLED if users[-1].startswith(_BUNDLED) else ""
        beside = posixpath.join(posixpath.dirname(users[-1].removeprefix(origin)), target)
        keys = (origin + posixpath.normpath(beside), _BUNDLED + posixpath.normpath(target))
        key = next(filter(self._exists, keys), None)
        if key is None:
            on_disk = () if isinstance(self._spec, SpecText) else self._path(keys[0]).parent.glob("*.drift")
            nearby = sorted(path.name for path in on_disk)
            hint = f"A path starts from the file that uses it. {suggest(posixpath.basename(target), nearby)}"
            raise spec_error("no-file", use.path.span, f"there is no file `{target}`", hint)
        if key in users:
            message = f"files use each other in a circle: {' -> '.join([*users, key])}"
            raise spec_error("cycle", use.span, message, "Move what they share to a third file.")
        if len(users) >= MAX_USE_DEPTH:
            message = f"files use each other more than {MAX_USE_DEPTH} deep"
            raise spec_error("too-deep", use.span, message, "Have one file use all the others directly.")
        try:
            self._visit(key, users)
        except SpecError:
            raise
        except InputError as error:
            raise spec_error("no-file", use.path.span, str(error), "Repair the file that it names.") from None

    def _declare(self, declaration: Declaration) -> None:
        name = declaration.label
        first = self._declared[declaration.kind.id].setdefault(name.id, declaration)
        if first is not declaration:
            report_duplicate(self._report, declaration, first)
        elif name.id in protocols():
            self._report.error("duplicate", name.span, f"`{name.id}` is a protocol's name", "Choose another.")
