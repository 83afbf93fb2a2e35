"""Keeps the editor's diagnostics current. They are those of `check --no-draw`.

Each open document is checked with all that it uses, so its findings may lie in other files. What a file shows
is the union of what all open documents find in it. A document is checked again when it is edited, when a
document that it uses is edited, opened or closed, and when any file that it read changes on disk.

Checks run one at a time in a thread, so that completion never waits for them. Edits that arrive meanwhile
are covered by the one check that follows.
"""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from ...compiler.errors import InputError
from ...compiler.language.diagnostics import Diagnostic, Report, Span, SpecError
from ...compiler.language.loader import SpecFiles, load_unfinished, real_path
from ...compiler.spec import Spec, scenarios_to_check
from .documents import OpenDocuments, PositionMap

_log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}

_ByUri = dict[str, list[types.Diagnostic]]


class DiagnosticsPublisher:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._documents: dict[Path, _CheckedFile] = {}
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
        self._documents = {path: self._documents.get(path) or _CheckedFile(path) for path in documents.texts}
        for path in sorted(self._documents, key=lambda path: path not in edited):
            document = self._documents[path]
            if path in edited or any(map(document.files.include, edited)) or document.files.have_changed():
                document.files = SpecFiles(documents.texts)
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


def _check(path: Path, document: _CheckedFile, documents: OpenDocuments) -> _ByUri:
    by_file: dict[Path, list[Diagnostic]] = defaultdict(list)
    for diagnostic in dict.fromkeys(document.diagnostics()):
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


def _at_use_lines(path: Path, found: _ByUri, documents: OpenDocuments) -> Iterator[types.Diagnostic]:
    """An error in a used file may be out of sight, so the `use` line that leads to it is marked too."""
    uses = load_unfinished(path, SpecFiles(documents.texts)).uses
    for line, used in uses.items():
        if real_path(line.file.name) != path:
            continue
        errors = [
            types.DiagnosticRelatedInformation(types.Location(uri, each.range), each.message)
            for uri in (documents.uri(file) for file in _reached(used, uses) if file != path)
            for each in found.get(uri, ())
            if each.severity == types.DiagnosticSeverity.Error
        ]
        if errors:
            first = errors[0]
            place = f"{documents.path(first.location.uri).name}:{first.location.range.start.line + 1}"
            yield types.Diagnostic(
                documents.location(line).range,
                f"{place}: {first.message}",
                types.DiagnosticSeverity.Error,
                "in-used-file",
                source="driftlab",
                related_information=errors,
            )


def _reached(file: Path, uses: Mapping[Span, Path]) -> list[Path]:
    """A file, and all that it uses at any depth."""
    found = [real_path(file)]
    for user in found:
        for line, used in uses.items():
            if real_path(line.file.name) == user and real_path(used) not in found:
                found.append(real_path(used))
    return found


class _CheckedFile:
    """An open document. A new check passes over scenarios that were faultless and are untouched."""

    def __init__(self, path: Path) -> None:
        self.files = SpecFiles()
        """What the last check read."""
        self.found: _ByUri = {}
        self._path = path
        self._faultless: set[Hashable] = set()

    def diagnostics(self) -> list[Diagnostic]:
        """Those of the file, and of the files that it uses."""
        try:
            return self._check(Spec(self._path, files=self.files))
        except SpecError as error:
            return error.diagnostics
        except InputError as error:
            code, message, hint = "no-file", str(error), ""
        except Exception as error:  # A protocol's checker is any package's code, and the editor must go on.
            _log.exception("checking %s failed", self._path)
            code, message = "internal", f"the checker failed with {type(error).__name__}: {error}"
            hint = "This is a bug. The server's log has the details."
        return [Diagnostic(code, str(self._path), 1, 1, 1, 1, message, hint, "")]

    def _check(self, spec: Spec) -> list[Diagnostic]:
        report, faultless = Report(), set()
        for name in scenarios_to_check(spec, report):
            with report.gathering():
                inputs = spec.inputs(name)
                if inputs not in self._faultless:
                    spec.check([name])
                    report.warnings += spec.warnings(name)
                    if spec.warnings(name):
                        continue  # Their places move with the text above them.
                faultless.add(inputs)
        self._faultless = faultless
        try:
            report.raise_if_any()
        except SpecError as error:
            return error.diagnostics + report.warnings
        return report.warnings
