"""What can be written at a place in a spec, and what it means.

Completion offers all of these. Hover and go to definition pick the one that is written there already.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal

from ...compiler.datasets.bundled import bundled_files
from ...compiler.errors import InputError
from ...compiler.files import read_text
from ...compiler.language import syntax
from ...compiler.language.attributes import Attributes
from ...compiler.language.blocks import Form
from ...compiler.language.descriptions import FLAGS, NONE, Described, Takes
from ...compiler.language.diagnostics import SourceFile, Span, SpecError
from ...compiler.language.inheritance import (
    OPTIONAL_BLOCKS,
    OVERRIDE,
    PlacementAttributes,
    path_of,
    reachable,
    step_into,
)
from ...compiler.language.library import BUILT_IN
from ...compiler.language.loader import SCENARIO, USE
from ...compiler.language.parser import is_name, parse
from ...compiler.language.recovery import Identifier
from ...compiler.language.syntax import Attribute, Declaration, Name, Statement
from ...compiler.language.typecheck import Scope
from ...compiler.language.types import Choice, Type, fits, required
from ...compiler.registry import compiler_of
from ...compiler.tables.extract import read_file
from ...compiler.tables.tabular import column_key
from ...eventlog.registry import protocols
from ...specs import FOLDER as BUNDLED
from .cursor import NO_FORM, EditorCursor, form_in, head_of, names_in, nested, place_at
from .reference import attribute_entries

Category = Literal["kind", "attribute", "word", "function", "name", "file"]


@dataclass(frozen=True)
class Suggestion:
    """One thing that can be written.

    Attributes:
        signature: How it is written or declared, in the language.
        about: What it means, in Markdown.
        definition: Where a spec declares it.
        needs_use: The bundled file that the spec must `use` before it can name this.
    """

    label: str
    category: Category
    signature: str = ""
    about: str = ""
    definition: Span | None = None
    needs_use: str = ""


def suggestions(cursor: EditorCursor) -> list[Suggestion]:
    """The likeliest come first. Of several with one label, the first hides the others."""
    found: dict[tuple[str, bool], Suggestion] = {}
    for each in _Suggester(cursor).all():
        found.setdefault((each.label, each.category == "kind"), each)
    return list(found.values())


def meaning(cursor: EditorCursor) -> Suggestion | None:
    """What the word at the cursor is."""
    word, suggester = cursor.place.word, _Suggester(cursor)
    if not isinstance(word, Name):
        return None
    if suggester.is_at_a_new_name():
        return suggester.named(word.id)
    return next((each for each in suggester.all() if each.label == word.id and not each.needs_use), None)


class _Suggester:
    def __init__(self, cursor: EditorCursor) -> None:
        self._cursor, self._place, self._statement = cursor, cursor.place, cursor.place.statement
        self._block = cursor.place.blocks[-1] if cursor.place.blocks else None
        self._block_form = cursor.block_form(cursor.place.blocks)
        self._form = form_in(self._block_form, self._statement)

    def all(self) -> Iterable[Suggestion]:
        statement, part = self._statement, self._place.part
        if isinstance(self._place.word, syntax.String):
            return self._in_text()
        if part == ("name" if isinstance(statement, Attribute) else "kind"):
            return self._statement_starts()
        if isinstance(statement, Attribute):
            return self._attribute_value(statement.name.id)
        if isinstance(statement, syntax.Set) and self._form is OVERRIDE:
            return self._override(statement)
        if self.is_at_a_new_name():
            return self._unread_columns()
        if self._form is SCENARIO:
            return self._scenario_types()
        return self._declaration_part()

    def is_at_a_new_name(self) -> bool:
        match self._place.parent:
            case syntax.Parameter(name=name) | syntax.Comprehension(variable=name):
                return name is self._place.word
            case syntax.Call(function=Name(id="choice") as function):
                return function is not self._place.word
            case Declaration(name=name):
                return name is self._place.word and "name" not in self._form.parts
        return False

    def named(self, name: str, category: Category = "name") -> Suggestion:
        """With its declaration, if a spec has one."""
        place = place_at(name.span.file, name.span.start) if isinstance(name, Identifier) else None
        if place is None:
            return Suggestion(name, category)
        statement, paragraphs = place.statement, []
        if isinstance(statement, Declaration) and statement.name is place.word:
            # The author's own note comes before the manual's sentence about the kind.
            if isinstance(note := _attribute(statement, "about"), syntax.String):
                paragraphs.append(as_plain_markdown(note.span.text.strip('"')))
            paragraphs.append(form_in(self._cursor.block_form(place.blocks), statement).about)
        return Suggestion(str(name), category, _head(statement), "\n\n".join(paragraphs), place.word.span)

    def _labels(self, declarations: Iterable[Declaration]) -> Iterator[Suggestion]:
        return (self.named(each.name.id) for each in declarations if each.name)

    def _in_text(self) -> Iterable[Suggestion]:
        if self._form is USE:
            own, folder = self._cursor.path, self._cursor.path.parent
            nearby = [*sorted(folder.glob("*.drift")), *sorted(folder.glob("[!.]*/*.drift"))]
            paths = [path.relative_to(folder) for path in nearby if path != own]
            paths += (path.relative_to(BUNDLED) for path in bundled_files())
            return (Suggestion(path.as_posix(), "file") for path in paths)
        if (
            isinstance(self._statement, Attribute)
            and _takes(self._block_form, self._statement.name.id).is_column
        ):
            return (Suggestion(column, "name") for column in self._columns(self._place.blocks[-2]))
        return ()

    def _statement_starts(self) -> Iterator[Suggestion]:
        statement = self._statement
        others = [each for each in (self._block and self._block.body) or () if each is not statement]
        if isinstance(statement, Attribute) or (isinstance(statement, Declaration) and not statement.name):
            given = {each.name.id for each in others if isinstance(each, Attribute)}
            attributes = [*_attributes(self._block_form.attributes), *self._fields_to_give()]
            if self._can_be_placed():
                attributes += _attributes(PlacementAttributes)
            yield from (each for each in attributes if each.label not in given)
        if not isinstance(statement, Attribute):
            present = {each.kind.id for each in others if isinstance(each, Declaration)}
            for kind, form in self._block_form.forms.items():
                is_single = form.needs == "body" and not form.repeats
                if not (is_single and kind in present):
                    shown = self._form if kind == statement.kind.id else form
                    yield Suggestion(kind, "kind", shown.example, shown.about)

    def _can_be_placed(self) -> bool:
        """Whether the block is a named declaration of a scenario that extends another."""
        match self._place.blocks:
            case [Declaration(type=Name(id=base)), Declaration(name=Name())]:
                return base in self._cursor.module.scenarios
        return False

    def _fields_to_give(self) -> Iterator[Suggestion]:
        """The attributes of a block that the spec itself declares, as in `create order { … }`."""
        if "body" in self._block_form.parts and self._block and self._cursor.scope:
            scope, _ = self._cursor.scope
            yield from (
                self.named(field, "attribute") for field in scope.tables.get(self._block.label.id, ())
            )

    def _attribute_value(self, name: str) -> Iterable[Suggestion]:
        if "body" in self._block_form.parts:
            return self._taking(self._block_form.parts.get("value", Takes()))
        if self._block and name in PlacementAttributes.model_fields:
            siblings = self._declared(self._block.kind.id)
            return self._labels(each for each in siblings if each.span != self._block.span)
        return self._taking(_takes(self._block_form, name))

    def _declaration_part(self) -> Iterable[Suggestion]:
        place, form = self._place, self._form
        if isinstance(place.parent, syntax.Link) and place.parent.word is place.word:
            has_link = "link" in f"{form.needs} {form.may}"
            return [Suggestion(form.link, "word", form.example, form.about)] if has_link else ()
        if place.part == "name" and place.member and "member" in form.parts:
            return _words(form.parts["member"].words)
        return self._taking(form.parts[place.part]) if place.part in form.parts else ()

    def _unread_columns(self) -> Iterator[Suggestion]:
        """As the names of fields that would read them with no `column` attribute."""
        if not (self._block and self._place.part == "name"):
            return
        taken = {each.label.id for each in reachable(self._block) if each is not self._statement}
        for column in self._columns(self._block):
            name = column_key(column).replace(" ", "_")
            if is_name(name) and name not in taken:
                yield Suggestion(name, "name", f'column = "{column}"')

    def _columns(self, block: Declaration) -> list[str]:
        """Those of the file that a block reads with `rows = file("…")`, if that can be read."""
        loaded = next((each for each in self._declared(block.kind.id) if each.span == block.span), block)
        if isinstance(file := _attribute(loaded, "rows"), syntax.File):
            with suppress(InputError):
                table = read_file(file, ())
                first = next(table.rows, None)
                return list(filter(None, table.header or (first.values if first else ())))
        return []

    def _scenario_types(self) -> Iterator[Suggestion]:
        for protocol in protocols():
            with suppress(InputError):  # The diagnostics say why.
                form = compiler_of(protocol).scenario_form() or Form(protocol)
                yield Suggestion(protocol, "word", form.example, form.about)
        yield from self._labels(
            each for each in self._declared("scenario") if each.span != self._statement.span
        )
        yield from _bundled_scenarios()

    def _override(self, line: syntax.Set) -> Iterator[Suggestion]:
        """The next part of a `set` line's path, or the value of the attribute that the path ends in."""
        owner, form = self._cursor.scenario, self._cursor.protocol_form
        is_in_path = self._place.part == "name"
        try:
            *path, last = path_of((self._place.member or self._place.word) if is_in_path else line.target)
        except SpecError:
            return
        rest: Sequence[Name] = path
        with suppress(SpecError):
            while owner and rest:
                owner, rest = step_into(owner, rest)
                form = form_in(form, owner)
        inside = list(reachable(owner)) if owner else []
        if rest:  # It is a kind of which there are several, or none as yet.
            inside = [each for each in inside if each.kind.id == rest[0].id]
            form = NO_FORM if inside else form.forms.get(rest[0].id, NO_FORM)
        elif owner and path and path[-1].id == owner.kind.id:  # Its name may still follow its kind.
            inside.append(owner)
        if not is_in_path:
            yield from self._taking(_takes(form, last.id))
            return
        yield from self._labels(inside)
        present = {*(each.kind.id for each in inside), *OPTIONAL_BLOCKS}
        kinds = ((kind, each) for kind, each in form.forms.items() if kind in present)
        yield from (Suggestion(kind, "word", each.example, each.about) for kind, each in kinds)
        yield from _attributes(form.attributes)

    def _taking(self, takes: Takes) -> Iterator[Suggestion]:
        """What the checker has in scope at the word or, outside an expression, what the form says."""
        place = self._place
        is_one_word = takes.what and not takes.is_expression and len(place.nodes) == 1
        found = None if is_one_word else self._cursor.scope
        if place.member:
            if found:
                scope, _ = found
                yield from map(self.named, scope.fields_of(required(scope.infer(place.member.row).type)))
            return
        if found:
            yield from self._in_scope(*found, takes)
        for kind in takes.names:
            yield from self._listed(kind)
            # A scope has the names of values and of functions, but a table's name is neither.
            declared = self._declared(kind) if kind == "table" or not found else []
            if takes.only_earlier:
                declared = [each for each in declared if each.span.start < place.word.span.start]
            yield from self._labels(declared)
        yield from _words(takes.words)
        if found and not isinstance(required(found[1]), Choice) and not place.call:
            yield from (self.named(word, "word") for choice in found[0].choices for word in choice.members)
        if found or takes.is_expression:
            yield from _words(BUILT_IN | FLAGS | NONE)

    def _in_scope(self, scope: Scope, likely: Type, takes: Takes) -> Iterator[Suggestion]:
        if not self._place.call:  # A variable and a function may share a name.
            yield from map(self.named, scope.tables.get(self._takes_keywords(), ()))
            if isinstance(expected := required(likely), Choice):
                yield from (self.named(word, "word") for word in expected.members)
            # Those of the right type come first, and then the nearest, which were added last.
            variables = list(scope.variables)[::-1]
            variables.sort(key=lambda name: not fits(scope.variables[name], likely))
            for name in (*variables, *scope.constants):
                # One that no declaration names, such as `today`, is left to the form, which describes it.
                if isinstance(name, Identifier) or name not in (*takes.words, *takes.names):
                    yield self.named(name)
        yield from (self.named(name) for name in scope.functions if isinstance(name, Identifier))

    def _takes_keywords(self) -> str:
        """The function of the call in which the word may start a named argument, as in `order(age = 40)`."""
        match self._place.nodes:
            case [*_, syntax.Call(function=function), Name()]:
                return function.id
            case [*_, syntax.Call(function=function), Attribute(name=name), word] if name is word:
                return function.id
        return ""

    def _declared(self, kind: str) -> list[Declaration]:
        """Those in or named by the blocks around the word or, if there are none, all in the scenario."""
        scenario = self._cursor.scenario
        if kind == "scenario":
            return list(self._cursor.module.scenarios.values())
        if scenario is None:
            return []
        around = [
            each for each in (*self._place.blocks[1:], self._statement) if isinstance(each, Declaration)
        ]
        heads = (node for each in around for part, node in head_of(each) if part in ("type", "parameters"))
        named = {name.id for node in heads for name in names_in(node)}
        around += (each for each in reachable(scenario) if each.label.id in named)
        nearby = [each for block in around for each in _of_kind(block.body, kind)]
        return nearby + _of_kind(scenario.body, kind) if nearby else _of_kind(nested(scenario), kind)

    def _listed(self, kind: str) -> Iterator[Suggestion]:
        """The names that an attribute lists, as `verdicts` does. One like `today` declares itself."""
        for line in (self._cursor.scenario and self._cursor.scenario.body) or ():
            if isinstance(line, Attribute) and line.name.id == kind:
                names = [line.name] if isinstance(line.value, syntax.Call) else names_in(line.value)
                yield from (self.named(name.id) for name in names)


@cache
def _bundled_scenarios() -> list[Suggestion]:
    found = []
    for path in bundled_files():
        target = path.relative_to(BUNDLED).as_posix()
        about = f'A bundled scenario. It needs `use "{target}"`.'
        for each in _of_kind(parse(SourceFile(str(path), read_text(path))), "scenario"):
            found.append(Suggestion(each.label.id, "name", _head(each), about, needs_use=target))
    return found


def _of_kind(statements: Iterable[Statement] | None, kind: str) -> list[Declaration]:
    return [each for each in statements or () if isinstance(each, Declaration) and each.kind.id == kind]


def _attribute(block: Declaration, name: str) -> syntax.Expr | None:
    lines = (each for each in block.body or () if isinstance(each, Attribute))
    return next((line.value for line in lines if line.name.id == name), None)


def _takes(form: Form, attribute: str) -> Takes:
    entry = attribute_entries(form.attributes).get(attribute)
    return entry.takes if entry else Takes()


def _head(statement: Statement) -> str:
    """A statement as its file has it, without its block."""
    text, span = statement.span.file.text, statement.span
    brace = text.find("{", max(node.span.end for _, node in head_of(statement)), span.end)
    return text[span.start : span.end if brace < 0 else brace].rstrip()


def _attributes(model: type[Attributes]) -> Iterator[Suggestion]:
    for entry in sorted(attribute_entries(model).values(), key=lambda entry: not entry.is_required):
        facts = [f"Takes {entry.takes.what}."] if entry.takes.what else []
        if entry.is_required:
            facts.append("It is required.")
        elif entry.default:
            facts.append(f"The default is `{entry.default}`.")
        signature = f"{entry.name} = {entry.default or '…'}"
        yield Suggestion(entry.name, "attribute", signature, f"{entry.about}\n\n{' '.join(facts)}".strip())


def _words(words: Mapping[str, Described]) -> Iterator[Suggestion]:
    for word, entry in words.items():
        yield Suggestion(word, "function" if "(" in entry.example else "word", entry.example, entry.about)


def as_plain_markdown(text: str) -> str:
    """An author's text, which must not become a link, an image or HTML."""
    return re.sub(r"[\\`*\[\]<>#|~&]|\b_|_\b", r"\\\g<0>", text)
