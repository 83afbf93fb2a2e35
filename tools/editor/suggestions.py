"""What can be written at a place in a spec.

Completion offers all of these. Hover and go to definition pick the one that is written there already.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from ...compiler.datasets.resolve import bundled_files
from ...compiler.language.blocks import Form
from ...compiler.language.descriptions import FLAGS, NONE, Takes
from ...compiler.language.inheritance import OVERRIDE, PlacementAttributes
from ...compiler.language.library import BUILT_IN
from ...compiler.language.loader import SCENARIO, USE, SpecFiles
from ...compiler.registry import protocols
from ...specs import FOLDER as BUNDLED
from . import symbols
from .cursor import EditorCursor
from .explanations import Category, Suggestion, of_attributes, of_kind, of_symbol, of_words
from .file_names import column_field_name, columns, usable_files
from .manual import AttributeEntry, attribute_entries
from .override_paths import OverridePlace
from .symbols import SpecSymbol, SymbolTable
from .workspace import SpecOutline, scenario_form, variant

_COMPARISONS = ("==", "!=", "in", "=")


class Suggester:
    def __init__(self, cursor: EditorCursor, files: SpecFiles) -> None:
        self._cursor, self._statement = cursor, cursor.statement
        self.spec = SpecOutline(cursor.file, files)
        assert cursor.statement.parent
        self._block = cursor.statement.parent
        self._block_form = self.spec.block_form(self._block) or Form("")
        self._form = self._block_form.forms.get(
            "if" if self._statement.kind == "else" else self._statement.kind
        )

    @cached_property
    def _symbols(self) -> SymbolTable:
        return SymbolTable(self.spec.view(self._statement))

    def suggestions(self) -> list[Suggestion]:
        """The likeliest come first. Of several with one label, the first hides the others."""
        found: dict[tuple[str, bool], Suggestion] = {}
        for each in self._all():
            found.setdefault((each.label, each.category == "kind"), each)
        return list(found.values())

    def written(self) -> Suggestion | None:
        """What the word at the cursor is."""
        word = self._cursor.word
        own = [symbols.declared(self._statement), *self._symbols.local(self._statement)]
        own += symbols.choice_words(self._statement, self._statement.head)
        is_reference = self._cursor.part == "name" and self._form and "name" in self._form.parts
        for symbol in own:
            if symbol and symbol.name is word and not is_reference:
                return self._named(symbol)
        is_called = self._cursor.after[:1] == ["("]
        matching = [each for each in self._all() if each.label == word and not each.needs_use]
        # A variable and a function may share a name.
        return min(matching, key=lambda each: _is_callable(each) != is_called, default=None)

    def _all(self) -> Iterable[Suggestion]:
        cursor = self._cursor
        if cursor.word.type == "STRING":
            return self._in_text()
        if cursor.part == "kind":
            return self._statement_starts()
        if self._statement.is_attribute:
            return self._attribute_value()
        if self._form is None:
            return ()
        if self._form is OVERRIDE:
            return self._override()
        return self._declaration_part(self._form)

    def _in_text(self) -> Iterable[Suggestion]:
        if self._form is USE:
            return (Suggestion(name, "file") for name in usable_files(self._statement.path))
        entry = self._attribute()
        if entry and entry.takes.is_column and self._block.parent:
            return (Suggestion(name, "name") for name in columns(self._block.parent))
        return ()

    def _statement_starts(self) -> Iterator[Suggestion]:
        others = [each for each in self._block.children if each is not self._statement]
        given = {each.kind for each in others if each.is_attribute}
        if not self._statement.name:
            attributes = [*of_attributes(self._block_form.attributes), *self._fields_to_give()]
            if self._can_be_placed():
                attributes += of_attributes(PlacementAttributes)
            yield from (each for each in attributes if each.label not in given)
        if not self._statement.is_attribute:
            present = {each.kind for each in others if each.body is not None}
            for kind, form in self._block_form.forms.items():
                is_single = form.needs == "body" and not form.repeats
                if not (is_single and kind in present):
                    yield of_kind(kind, variant(form, self._statement) if kind == self._cursor.word else form)

    def _can_be_placed(self) -> bool:
        """Whether the block is a named declaration of a scenario that extends another."""
        scenario = self._block.parent
        if not (scenario and self._block.name and scenario.kind == "scenario"):
            return False
        return any(word in self.spec.scenarios for word in scenario.part("type"))

    def _fields_to_give(self) -> list[Suggestion]:
        """The attributes of a block that the spec itself declares, as in `create order { … }`."""
        if "body" not in self._block_form.parts or not self._block.name:
            return []
        return [self._named(field, "attribute") for field in self._symbols.fields_of(self._block.name)]

    def _attribute(self) -> AttributeEntry | None:
        return attribute_entries(self._block_form.attributes).get(self._statement.kind)

    def _attribute_value(self) -> Iterable[Suggestion]:
        if entry := self._attribute():
            return self._taking(entry.takes)
        if "body" in self._block_form.parts:
            field = next(
                (each for each in self._fields_to_give() if each.label == self._statement.kind), None
            )
            return self._taking(self._block_form.parts.get("value", Takes()), field and field.symbol)
        if self._statement.kind in attribute_entries(PlacementAttributes):
            others = self._symbols.of_kind(self._block.kind, self._block)
            return (self._named(each) for each in others if each.statement is not self._block)
        return ()

    def _declaration_part(self, form: Form) -> Iterable[Suggestion]:
        cursor, part = self._cursor, self._cursor.part
        if form is SCENARIO and part == "type":
            return self._scenario_types()
        if part == "link word" and "link" in f"{form.needs} {form.may}":
            return [Suggestion(form.link, "word", form.example, form.about)]
        if part == "name" and cursor.previous == "." and "member" in form.parts:
            return of_words(form.parts["member"].words)
        if part == "name" and part not in form.parts:
            return self._unread_columns()
        is_parameter_name = cursor.previous in ("(", ",") and len(cursor.open_brackets()) == 1
        if part not in form.parts or (part == "parameters" and is_parameter_name):
            return ()
        assigned = symbols.declared(self._statement)
        if self._statement.kind == "set":
            target = self._statement.part("name")
            assigned = self._symbols.referent(target, self._statement, self._symbols.local(self._statement))
        return self._taking(form.parts[part], assigned if part == "value" else None)

    def _unread_columns(self) -> Iterator[Suggestion]:
        taken = {each.name for each in self._block.children if each is not self._statement}
        for column in columns(self._block):
            name = column_field_name(column)
            if name and name not in taken:
                yield Suggestion(name, "name", f'column = "{column}"')

    def _scenario_types(self) -> Iterator[Suggestion]:
        for protocol in protocols():
            form = scenario_form(protocol) or Form(protocol)
            yield Suggestion(protocol, "word", form.example, form.about)
        others = (each for each in self.spec.scenarios.values() if each is not self._statement)
        yield from map(self._named, symbols.declared_in(others))
        for file in filter(None, map(self.spec.read, bundled_files())):
            target = file.path.relative_to(BUNDLED).as_posix()
            for symbol in symbols.declared_in(each for each in file.children if each.kind == "scenario"):
                if symbol.name not in self.spec.scenarios:
                    about = f'A bundled scenario. It needs `use "{target}"`.'
                    yield Suggestion(
                        str(symbol.name), "name", symbol.statement.written(), about, symbol, target
                    )

    def _override(self) -> Iterator[Suggestion]:
        """The next part of a `set` line's path, or the value of the attribute that the path ends in."""
        is_in_path = self._cursor.part == "name"
        names = [
            each
            for each in (self._cursor.before if is_in_path else self._statement.part("name"))
            if each != "."
        ]
        view = self.spec.view(self._statement)
        place = OverridePlace(view.statements, view.form or Form(""))
        for name in names if is_in_path else names[:-1]:
            place = place.into(name)
        if not is_in_path:
            entry = attribute_entries(place.form.attributes).get(names[-1]) if names else None
            yield from self._taking(entry.takes) if entry else ()
            return
        yield from map(self._named, place.names())
        yield from (of_kind(kind, form, "word") for kind, form in place.kinds().items())
        yield from of_attributes(place.form.attributes)

    def _taking(self, takes: Takes, assigned: SpecSymbol | None = None) -> Iterator[Suggestion]:
        """`assigned` is what the value is for, if the spec declares that."""
        cursor, statement = self._cursor, self._statement
        if cursor.follows_an_operand:
            return
        is_inside_a_type = cursor.part in ("type", "parameters") and "one_of" in cursor.before
        named = [symbol for kind in takes.names for symbol in self._names_of(kind)]
        if takes.only_earlier:
            named = [symbol for symbol in named if symbols.is_above(symbol, statement)]
        local = []
        is_expression = takes.is_expression or is_inside_a_type
        if is_expression:
            local = self._symbols.local(statement, [*cursor.before, cursor.word, *cursor.after])
        if is_inside_a_type and cursor.part == "type":
            local += self._symbols.of_kind(statement.kind, statement)

        if cursor.previous == ".":
            owner = self._symbols.referent(symbols.path_ending(cursor.before[:-1]), statement, local)
            yield from map(self._named, self._symbols.members(owner) if owner else ())
            return
        expected = self._expected_words(local, assigned) if is_expression else []
        yield from map(self._named, [*self._keyword_arguments(), *expected, *local, *named])
        yield from of_words(takes.words)
        if is_expression:
            if not expected:
                yield from map(self._named, self._symbols.all_choice_words())
            yield from of_words(BUILT_IN | FLAGS | NONE)

    def _names_of(self, kind: str) -> list[SpecSymbol]:
        if kind == "scenario":
            return symbols.declared_in(self.spec.scenarios.values())
        return self._symbols.of_kind(kind, self._statement)

    def _keyword_arguments(self) -> list[SpecSymbol]:
        """The fields of `order(…)`, at the start of one of its arguments."""
        return self._fields_of_call() if self._cursor.previous in ("(", ",") else []

    def _fields_of_call(self) -> list[SpecSymbol]:
        before, opened = self._cursor.before, self._cursor.open_brackets()
        if not opened or opened[-1] == 0 or before[opened[-1]] != "(":
            return []
        return self._symbols.fields_of(before[opened[-1] - 1])

    def _expected_words(self, local: list[SpecSymbol], assigned: SpecSymbol | None) -> list[SpecSymbol]:
        """The words of the choice that the word at the cursor is compared with, or given to."""
        before, opened = self._cursor.before, self._cursor.open_brackets()
        if opened and before[opened[-1]] == "[":
            before = before[: opened[-1]]
        subject = None if before else assigned
        if before and before[-1] in _COMPARISONS:
            operand = symbols.path_ending(before[:-2] if before[-2:-1] == ["not"] else before[:-1])
            scope = self._fields_of_call() if before[-1] == "=" else local
            subject = self._symbols.referent(operand, self._statement, scope)
        return self._symbols.choices(subject) if subject else []

    def _named(self, symbol: SpecSymbol, category: Category = "name") -> Suggestion:
        return of_symbol(symbol, self.spec, category)


def _is_callable(suggestion: Suggestion) -> bool:
    symbol = suggestion.symbol
    if symbol is None:
        return suggestion.category == "function"
    return symbol.name is symbol.statement.name and symbol.statement.part("parameters") != []
