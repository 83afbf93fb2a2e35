"""The diagnostics of a file that is being edited. They are those of `check --no-draw`."""

from __future__ import annotations

import logging
from collections.abc import Hashable
from pathlib import Path

from ...compiler.errors import InputError
from ...compiler.language.diagnostics import Diagnostic, Report, SpecError
from ...compiler.language.loader import SpecFiles, real_path
from ...compiler.language.types import UNKNOWN
from ...compiler.spec import Spec, scenarios_to_check

_log = logging.getLogger(__name__)


class FileChecker:
    """Checks one file again and again. It passes over scenarios that were faultless and are untouched."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._faultless: set[Hashable] = set()

    def diagnostics(self, files: SpecFiles) -> list[Diagnostic]:
        """Those of the file, and of the files that it uses."""
        try:
            return self._check(Spec(self._path, files=files))
        except SpecError as error:
            return error.diagnostics
        except InputError as error:
            return [self._at_the_start("no-file", str(error), "")]
        except Exception as error:  # A protocol's checker is any package's code, and the editor must go on.
            _log.exception("checking %s failed", self._path)
            message = f"the checker failed with {type(error).__name__}: {error}"
            return [
                self._at_the_start("internal", message, "This is a bug. The server's log has the details.")
            ]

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

    def _at_the_start(self, code: str, message: str, hint: str) -> Diagnostic:
        return Diagnostic(code, str(self._path), 1, 1, 1, 1, message, hint, "")


def inferred_type(path: Path, files: SpecFiles, scenario: str, start: int, end: int) -> str | None:
    """The checker's type for the name, member or call at a word. None while the file does not load."""
    try:
        spec = Spec(path, files=files)
        types = spec.types(scenario) if scenario in spec.names("scenario") else {}
    except InputError:
        return None
    here = [span for span in types if span.start <= start and end <= span.end]
    here = [span for span in here if real_path(span.file.name) == path]
    if not here:
        return None
    span = min(here, key=lambda span: span.end - span.start)
    is_the_word_itself = span.end == end or (span.start == start and span.text.endswith(")"))
    return str(types[span]) if is_the_word_itself and types[span] != UNKNOWN else None
