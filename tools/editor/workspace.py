"""What one file can name: the scenarios of the files that it uses, and what each inherits."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...compiler.errors import InputError
from ...compiler.language.blocks import Form
from ...compiler.language.inheritance import OVERRIDE
from ...compiler.language.loader import DATASET, FILE_FORMS, SCENARIO, SpecFiles, real_path
from ...compiler.registry import compiler_of, protocols
from ...specs import FOLDER as BUNDLED
from .outline import OutlineNode, outline, unquoted

_FILE = Form("", forms=FILE_FORMS)


@dataclass(frozen=True)
class ScenarioView:
    """A scenario or a dataset, with all that it inherits. `form` is its protocol's, if that is known."""

    statements: list[OutlineNode]
    form: Form | None

    def everything(self) -> Iterator[OutlineNode]:
        for statement in self.statements:
            yield statement
            yield from statement.descendants()


class SpecOutline:
    """The outline of a file and of all that it uses. Files that cannot be read are left out."""

    def __init__(self, file: OutlineNode, files: SpecFiles) -> None:
        self.file, self.files = file, files
        self.scenarios: dict[str, OutlineNode] = {}
        for each in self.reached_from(file):
            for node in each.children:
                if node.kind == "scenario" and node.name:
                    self.scenarios.setdefault(str(node.name), node)

    def reached_from(self, file: OutlineNode) -> list[OutlineNode]:
        """A file, and all that it uses at any depth."""
        found = {real_path(file.path): file}
        pending = [file]
        while pending:
            for used in filter(None, map(self.used_file, pending.pop().children)):
                if real_path(used.path) not in found:
                    found[real_path(used.path)] = used
                    pending.append(used)
        return list(found.values())

    def used_file(self, statement: OutlineNode) -> OutlineNode | None:
        """The file that a statement names, if it is a `use` line."""
        if statement.kind != "use" or len(statement.head) < 2:
            return None
        target = unquoted(statement.head[1]).replace("\\\\", "/")
        paths = (Path(os.path.normpath(folder / target)) for folder in (statement.path.parent, BUNDLED))
        path = next(filter(self.files.exists, paths), None)
        return path and self.read(path)

    def read(self, path: Path) -> OutlineNode | None:
        try:
            return outline(path, self.files.read(path))
        except InputError:
            return None

    def view(self, node: OutlineNode) -> ScenarioView:
        """Of the scenario or the dataset that a node is in."""
        nested = [node, *node.ancestors()]
        lineage, protocol = self._lineage(nested[-2]) if len(nested) > 1 else ([], "")
        merged: dict[object, OutlineNode] = {}
        for generation in reversed(lineage):
            for statement in generation.children:
                is_replaced_whole = statement.name or statement.is_attribute or statement.body is not None
                merged[(statement.kind, statement.name) if is_replaced_whole else statement] = statement
        return ScenarioView(list(merged.values()), scenario_form(protocol))

    def _lineage(self, top: OutlineNode) -> tuple[list[OutlineNode], str]:
        """A dataset's declarations extend its scenarios, so it counts as an extension of the first."""
        lineage = [top]
        while True:
            words = lineage[-1].part("type")
            if lineage[-1].kind == "dataset":
                listed = (each for each in lineage[-1].descendants() if each.kind == "scenarios")
                words = [token for each in listed for token in each.part("value") if token in self.scenarios]
            name = str(words[0]) if words else ""
            if name in protocols() or name not in self.scenarios or self.scenarios[name] in lineage:
                return lineage, name
            lineage.append(self.scenarios[name])

    def block_form(self, block: OutlineNode) -> Form | None:
        """What can stand inside a block."""
        if block.parent is None:
            return _FILE
        form = self.form_of(block)
        if form not in (SCENARIO, DATASET):
            return form
        protocol = self.view(block).form or Form("")
        kinds = {**form.forms, **protocol.forms, "set": OVERRIDE}
        return Form("", forms=kinds, attributes=(protocol if form is SCENARIO else form).attributes)

    def form_of(self, statement: OutlineNode) -> Form | None:
        """How a statement is written, if its block can have one of its kind."""
        around = statement.parent and self.block_form(statement.parent)
        if around is None or statement.is_attribute:
            return None
        return variant(around.forms.get("if" if statement.kind == "else" else statement.kind), statement)


def variant(form: Form | None, statement: OutlineNode) -> Form | None:
    """The form for the word after a statement's colon, if that has one of its own."""
    word = next(iter(statement.part("type")), "")
    return form and form.by_type.get(word, form)


def scenario_form(protocol: str) -> Form | None:
    try:
        return compiler_of(protocol).scenario_form()
    except InputError:  # The diagnostics say why.
        return None
