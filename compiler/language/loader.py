"""A spec file, the files that it uses and the data files that it names with `file("…")`.

They are read once: from disk, from an editor's unsaved text, or from the copy that a log or dataset keeps.
"""

from __future__ import annotations

import base64
import json
import os
import posixpath
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Annotated

from msgspec import structs

from ...eventlog.registry import protocols
from ...specs import FOLDER as BUNDLED
from ..errors import InputError, suggest
from ..files import WrongEncoding, normalized, read_data, read_text
from . import attributes
from .attributes import Attributes, Positive, reader
from .blocks import Block, Form, report_duplicate
from .descriptions import Takes
from .diagnostics import Report, SourceFile, Span, SpecError, spec_error
from .parser import parse
from .recovery import parse_unfinished
from .spec_text import SpecText
from .syntax import Attribute, Call, Declaration, Expr, File, Member, Name, Set, Statement, Use

MAX_SPEC_BYTES = 1_000_000
MAX_USE_DEPTH = 32

_BUNDLED = "bundled:"
_TAKE_A_FILE = ("rows", "tasks", "document")
"""Anywhere else, `file(…)` may be a call of the author's own action."""
_Parse = Callable[[SourceFile], tuple[Statement, ...]]
_Stamp = tuple[int, int, int] | None
"""Differs after any save, also one that renames a new file over the old. None if there is no file."""


def _listed(node: Expr) -> tuple[Name | Member, ...]:
    return attributes.items(node, lambda item: item if isinstance(item, Member) else attributes.word(item))


class SplitAttributes(Attributes):
    scenarios: Annotated[
        tuple[Name | Member, ...], reader(_listed, Takes("a list of scenarios", names=("scenario",)))
    ]
    """The scenarios of the split, all of one protocol. Their episodes are interleaved. `dataset.split` stands
    for all those of an earlier dataset's split, as that dataset extends them."""
    episodes: Positive | None = None
    """How many episodes to sample of each scenario. By default, each scenario uses its own number."""


SPLIT = Form(
    "split test { scenarios = [a, b]; episodes = 16 }",
    needs="name body",
    about="A named part of a dataset. Two splits never share an episode, even of the same scenario.",
    attributes=SplitAttributes,
)
DATASET = Form(
    "dataset name { split test { … } }",
    needs="name body",
    about="Episodes in named splits. Any other declaration in it extends each of its scenarios, which is "
    "then called `dataset.scenario`.",
    forms={"split": SPLIT},
)
SCENARIO = Form(
    "scenario name: explore { … }",
    needs="name type body",
    about="A world, its hidden rules, and a timeline. The name after the colon is a protocol, or a scenario "
    "to extend. A declaration with an inherited name replaces the whole inherited one and keeps its "
    "position, but `require` lines accumulate. Without a timeline it is only a base, which is checked but "
    "cannot be played.",
    parts={"type": Takes("a protocol or a scenario", names=("scenario",))},
)
USE = Form(
    'use "base.drift"',
    about="Makes the scenarios of another file available. The path is relative to this file. If there is no "
    "such file, the bundled file of that name is used.",
)
FILE_FORMS = {"scenario": SCENARIO, "dataset": DATASET, "use": USE}


@dataclass(frozen=True)
class Module:
    """Every scenario and dataset that a file can name. `own` are those that it declares itself."""

    text: SpecText
    scenarios: dict[str, Declaration]
    datasets: dict[str, Declaration]
    own: list[Declaration]
    uses: dict[Span, Path]
    """The file that each `use` line leads to, by the span of its quoted path."""
    data: DataFiles


def load(spec: Path | SpecText, files: SpecFiles | None = None) -> Module:
    """Parse a file and all that it uses. Raises `SpecError` with the errors of all of them."""
    report = Report()
    module = _SpecLoader(spec, files or SpecFiles(), parse, report).load()
    report.raise_if_any()
    return module


def load_unfinished(spec: Path, files: SpecFiles) -> Module:
    """As much of a spec as can be made out while someone types it."""
    return _SpecLoader(spec, files, parse_unfinished, Report()).load()


class _SpecLoader:
    """Files are known by keys that hold on any machine: a path from the first file, or a bundled name."""

    def __init__(self, spec: Path | SpecText, files: SpecFiles, parse: _Parse, report: Report) -> None:
        self._spec, self._files, self._parse, self._report = spec, files, parse, report
        self._uses: dict[Span, Path] = {}
        self._texts: dict[str, str] = {}
        self._data = DataFiles(spec if isinstance(spec, SpecText) else None, files, self._report)
        self._visited: set[str] = set()
        self._parsed: set[str] = set()
        self._declared: dict[str, dict[str, Declaration]] = {"scenario": {}, "dataset": {}}

    def load(self) -> Module:
        entry = self._spec.entry if isinstance(self._spec, SpecText) else self._spec.name
        own = self._visit(entry, [])
        text = SpecText(entry, self._texts, self._data.texts, self._data.workbooks)
        return Module(
            text, self._declared["scenario"], self._declared["dataset"], own, self._uses, self._data
        )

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
        whole = Declaration(start, Name(start, "the file"), body=self._parse(file))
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
        self._uses[use.path.span] = self._path(key)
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


class SpecFiles:
    """Reads for one load of a spec, and remembers every path that was looked at, even in vain.

    `unsaved` has the text of files that are open in an editor, by real path. They need not exist on disk.
    """

    def __init__(self, unsaved: Mapping[Path, str] | None = None) -> None:
        self._unsaved = unsaved or {}
        self._stamps: dict[Path, _Stamp] = {}

    def exists(self, path: Path) -> bool:
        self.note(path)
        return os.path.isfile(path) or real_path(path) in self._unsaved

    def read(self, path: Path) -> str:
        """A spec's text, in the form that spans count in. Raises `InputError` if it cannot be read."""
        self.note(path)
        unsaved = self._unsaved.get(real_path(path))
        if unsaved is None:
            text = read_text(path, max_bytes=MAX_SPEC_BYTES)
        elif len(unsaved.encode(errors="replace")) > MAX_SPEC_BYTES:
            raise InputError(f"{path}: is larger than the limit of {MAX_SPEC_BYTES:,} bytes.")
        else:
            text = normalized(unsaved)
        return unicodedata.normalize("NFC", text)

    def note(self, path: Path) -> None:
        """Remember a path that the spec depends on. Do so before it is read, so that no save is missed."""
        self._stamps.setdefault(path, _stamp(path))

    def include(self, path: Path) -> bool:
        """Whether the spec depends on the file at a real path."""
        return path in map(real_path, self._stamps)

    def have_changed(self) -> bool:
        """Whether any of the files was saved, made or removed since it was looked at."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def real_path(path: str | Path) -> Path:
    """What the paths of one file have in common, such as `../a/base.drift` and `base.drift`.

    A link to a file is not followed, since a spec uses the files beside the link.
    """
    path = Path(path)
    try:
        return Path(os.path.realpath(path.parent), path.name)
    except ValueError:  # No file can have this path.
        return path


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class DataFiles:
    """Reads from disk or, given a `stored` spec, from that."""

    def __init__(self, stored: SpecText | None, files: SpecFiles, report: Report) -> None:
        self._stored, self._files, self._report = stored, files, report
        self.texts: dict[str, str] = dict(stored.data) if stored else {}
        self.workbooks: dict[str, str] = dict(stored.workbooks) if stored else {}
        self._documents: set[str] = set()
        self._tables: dict[str, File] = {}

    def narrowed(self, text: SpecText) -> SpecText:
        """A spec's text with its documents, and with only as much of its other files as has been read."""
        data = {key: content for key, content in self.texts.items() if key in self._documents}
        extracts = {
            place: json.dumps(file.extract, separators=(",", ":"), sort_keys=True)
            for place, file in self._tables.items()
        }
        return structs.replace(text, data=data, workbooks={}, extracts=extracts)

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
                            return replace(statement, value=self._file(word.id, call, spec_key, folder))
            return statement

        return replace(declaration, body=declaration.body and tuple(map(attached, declaration.body)))

    def _file(self, word: str, call: Call, spec_key: str, folder: Path) -> File:
        given = {keyword.name.id: attributes.text(keyword.value) for keyword in call.keywords}
        if len(call.arguments) != 1 or len(given.keys() & {"sheet", "encoding"}) < len(call.keywords):
            hint = 'Write `file("cases.csv")`, and perhaps add `sheet = "March"` or `encoding = "cp1252"`.'
            raise spec_error("bad-arguments", call.span, "`file` cannot take these", hint)
        (name,), sheet, encoding = call.arguments, given.get("sheet", ""), given.get("encoding", "")
        path = posixpath.normpath(attributes.text(name).replace("\\", "/"))
        key = posixpath.join(posixpath.dirname(spec_key), path) + (encoding and f" in {encoding}")
        place = f"{spec_key}:{call.span.start}"
        if self._stored and place in self._stored.extracts:
            extract = json.loads(self._stored.extracts[place])
            return self._tables.setdefault(place, File(call.span, str(folder / path), sheet, None, extract))
        if key not in self.texts and key not in self.workbooks:
            if self._stored:
                raise spec_error("no-file", name.span, f"`{path}` is not stored with this spec", "Remove it.")
            self._files.note(folder / path)
            self._keep(key, _read_data_file(folder, path, encoding, name.span))
        content = self.texts[key] if key in self.texts else base64.b64decode(self.workbooks[key])
        file = File(call.span, str(folder / path), sheet, content)
        if word == "document":
            self._documents.add(key)
            return file
        return self._tables.setdefault(place, file)

    def _keep(self, key: str, content: str | bytes) -> None:
        if isinstance(content, str):
            self.texts[key] = content
        else:
            self.workbooks[key] = base64.b64encode(content).decode()


def is_below(folder: Path, path: str | Path) -> bool:
    """Whether a path from a folder stays inside it, links followed."""
    return Path(os.path.realpath(folder / path)).is_relative_to(os.path.realpath(folder))


def _read_data_file(folder: Path, path: str, encoding: str, span: Span) -> str | bytes:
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
        return read_data(folder / path, encoding)
    except WrongEncoding as error:
        hint = f'Or name its encoding. For Excel in Western Europe: `file("{path}", encoding = "cp1252")`.'
        raise spec_error("bad-data", span, str(error), hint) from None
    except InputError as error:
        raise spec_error("bad-data", span, str(error), "Repair the file that it names.") from None
