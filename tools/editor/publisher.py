"""Keeps the editor's diagnostics current.

Each open document is checked with all that it uses, so its findings may lie in other files. What a file shows
is the union of what all open documents find in it. A document is checked again when it is edited, when a
document that it uses is edited, opened or closed, and when any file that it read changes on disk.

Checks run one at a time in a thread, so that completion never waits for them. Edits that arrive meanwhile
are covered by the one check that follows.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from ...compiler.language.diagnostics import Diagnostic
from ...compiler.language.loader import SpecFiles, real_path
from .checker import FileChecker
from .documents import OpenDocuments
from .outline import end_of, outline, start_of
from .positions import PositionMap
from .workspace import SpecOutline

_POLL_SECONDS = 1.0
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}

_ByUri = dict[str, list[types.Diagnostic]]


@dataclass
class _CheckedDocument:
    checker: FileChecker
    files: SpecFiles = field(default_factory=SpecFiles)
    """What the last check read."""
    found: _ByUri = field(default_factory=dict)


class DiagnosticsPublisher:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._documents: dict[Path, _CheckedDocument] = {}
        self._edited: set[Path] = set()
        self._shown: _ByUri = {}
        self._wake = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def note_change(self, uri: str) -> None:
        """A document was opened, edited or closed."""
        self._edited.add(OpenDocuments(self._server.workspace).path(uri))
        self._wake.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_current())

    async def _keep_current(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _POLL_SECONDS)
            self._wake.clear()
            edited, self._edited = self._edited, set()
            await self._update(OpenDocuments(self._server.workspace), edited)

    async def _update(self, documents: OpenDocuments, edited: set[Path]) -> None:
        self._documents = {
            path: self._documents.get(path) or _CheckedDocument(FileChecker(path)) for path in documents.texts
        }
        for path in sorted(self._documents, key=lambda path: path not in edited):
            document = self._documents[path]
            if path in edited or any(map(document.files.include, edited)) or document.files.have_changed():
                document.files = documents.files()
                document.found = await asyncio.to_thread(_check, path, document, documents)
        self._publish(documents, edited)

    def _publish(self, documents: OpenDocuments, edited: set[Path]) -> None:
        """Send what differs from what is shown. An edited document always gets an answer."""
        current: _ByUri = defaultdict(list)
        for document in self._documents.values():
            for uri, found in document.found.items():
                current[uri] += [each for each in found if each not in current[uri]]
        answered = {documents.uri(path) for path in edited if path in documents.texts}
        for uri in sorted({*self._shown, *current, *answered}):
            if uri in answered or current[uri] != self._shown.get(uri, []):
                version = documents.versions.get(documents.path(uri))
                params = types.PublishDiagnosticsParams(uri, current[uri], version)
                self._server.text_document_publish_diagnostics(params)
        self._shown = {uri: found for uri, found in current.items() if found}


def _check(path: Path, document: _CheckedDocument, documents: OpenDocuments) -> _ByUri:
    by_file: dict[Path, list[Diagnostic]] = defaultdict(list)
    for diagnostic in dict.fromkeys(document.checker.diagnostics(document.files)):
        by_file[real_path(diagnostic.file)].append(diagnostic)
    found: _ByUri = {}
    for file, diagnostics in by_file.items():
        positions = documents.positions(file)
        found[documents.uri(file)] = [_converted(each, positions) for each in diagnostics]
    if by_file.keys() - {path}:
        found.setdefault(documents.uri(path), []).extend(_at_use_lines(path, found, documents))
    return found


def _converted(diagnostic: Diagnostic, positions: PositionMap) -> types.Diagnostic:
    start = positions.position(diagnostic.line - 1, diagnostic.column - 1)
    end = positions.position(diagnostic.end_line - 1, diagnostic.end_column - 1)
    message = f"{diagnostic.message}\n{diagnostic.hint}".strip()
    severity = _SEVERITIES[diagnostic.severity]
    return types.Diagnostic(types.Range(start, end), message, severity, diagnostic.code, source="driftlab")


def _at_use_lines(path: Path, found: _ByUri, documents: OpenDocuments) -> list[types.Diagnostic]:
    """An error in a used file may be out of sight, so the `use` line that leads to it is marked too."""
    positions = documents.positions(path)
    spec = SpecOutline(outline(path, positions.text), documents.files())
    marks = []
    for line in spec.file.children:
        used = spec.used_file(line)
        reached = [documents.uri(file.path) for file in (spec.reached_from(used) if used else ())]
        errors = [
            types.DiagnosticRelatedInformation(types.Location(uri, each.range), each.message)
            for uri in reached
            for each in found.get(uri, ())
            if uri != documents.uri(path) and each.severity == types.DiagnosticSeverity.Error
        ]
        if errors:
            first = errors[0]
            place = f"{documents.path(first.location.uri).name}:{first.location.range.start.line + 1}"
            marks.append(
                types.Diagnostic(
                    positions.range(start_of(line.head[1]), end_of(line.head[1])),
                    f"{place}: {first.message}",
                    types.DiagnosticSeverity.Error,
                    "in-used-file",
                    source="driftlab",
                    related_information=errors,
                )
            )
    return marks
