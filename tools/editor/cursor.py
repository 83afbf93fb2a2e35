"""What the compiler knows of one word of a spec, which may be half typed.

The parser's recovery gives the statements around the word, and the protocol's forms say what can stand in
them. For an expression, the scenario is checked with its `Focus` on the word, and the checker records the
scope there. Nothing here knows a protocol.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

from ...compiler.errors import InputError
from ...compiler.language import syntax
from ...compiler.language.blocks import Form
from ...compiler.language.diagnostics import Focus, Report, SourceFile
from ...compiler.language.inheritance import OVERRIDE, flatten, lineage
from ...compiler.language.loader import DATASET, FILE_FORMS, SCENARIO, Module, SpecFiles, load_unfinished
from ...compiler.language.recovery import parse_unfinished
from ...compiler.language.syntax import Attribute, Declaration, Name, Node, Statement
from ...compiler.language.typecheck import Scope
from ...compiler.language.types import UNKNOWN, Type
from ...compiler.protocol import ProtocolCompiler
from ...compiler.registry import compiler_of

NO_FORM = Form("")

_PLACEHOLDER = "_"
_AS_IN_FORMS = {"target": "name", "condition": "value", "message": "value"}
"""What a `Form` calls the parts of `set` and `require`."""


@dataclass(frozen=True)
class WordPlace:
    """Where a name is written, or a string outside its holes.

    Attributes:
        blocks: The declarations around its statement, from the outermost.
        part: The part of the statement that holds it, such as `kind`, `name`, `type` or `value`.
        nodes: From that part down to the word.
    """

    blocks: tuple[Declaration, ...]
    statement: Statement
    part: str
    nodes: tuple[Node, ...]

    @property
    def word(self) -> Name | syntax.String:
        word = self.nodes[-1]
        assert isinstance(word, Name | syntax.String)
        return word

    @property
    def parent(self) -> Node:
        return (self.statement, *self.nodes)[-2]

    @property
    def member(self) -> syntax.Member | None:
        """The `row.field` whose field the word is."""
        parent = self.parent
        return parent if isinstance(parent, syntax.Member) and parent.field is self.word else None

    @property
    def call(self) -> syntax.Call | None:
        """The call whose function the word is."""
        parent = self.parent
        return parent if isinstance(parent, syntax.Call) and parent.function is self.word else None


def place_at(file: SourceFile, offset: int) -> WordPlace | None:
    """Of the word that touches an offset. None in a comment, a number or a gap."""
    return next(_places(parse_unfinished(file), (), offset), None)


def _places(body: Sequence[Statement], blocks: tuple[Declaration, ...], offset: int) -> Iterator[WordPlace]:
    for statement in body:
        if not _touches(statement, offset):
            continue
        for part, node in head_of(statement):
            for nodes in _ways_to_a_word(node, offset):
                yield WordPlace(blocks, statement, _AS_IN_FORMS.get(part, part), nodes)
        if isinstance(statement, Declaration):
            yield from _places(statement.body or (), (*blocks, statement), offset)


def _ways_to_a_word(node: Node, offset: int) -> Iterator[tuple[Node, ...]]:
    if not _touches(node, offset):
        return
    inside = [child for _, child in head_of(node) if _touches(child, offset)]
    for child in inside:
        yield from ((node, *rest) for rest in _ways_to_a_word(child, offset))
    if isinstance(node, Name | syntax.String) and not inside:
        yield (node,)


def _touches(node: Node, offset: int) -> bool:
    return node.span.start <= offset <= node.span.end and node.span.start < node.span.end


def head_of(node: Node) -> Iterator[tuple[str, Node]]:
    """The nodes directly in a node, but for those of its block, each with the name of its part."""
    if isinstance(node, syntax.KeywordLine):
        yield "kind", node.kind
    for part in (field.name for field in fields(node) if field.name != "body"):
        value = getattr(node, part)
        children = value if isinstance(value, tuple) else (value,)
        yield from ((part, child) for child in children if isinstance(child, Node))


def nested(owner: Declaration) -> Iterator[Statement]:
    """The statements in a declaration, at any depth."""
    for statement in owner.body or ():
        yield statement
        if isinstance(statement, Declaration):
            yield from nested(statement)


def form_in(block: Form, statement: Statement) -> Form:
    """How a statement of a block is written. The word after its colon may select a form of its own."""
    if isinstance(statement, Attribute):
        return NO_FORM
    form = block.forms.get("if" if statement.kind.id == "else" else statement.kind.id, NO_FORM)
    word = statement.type if isinstance(statement, Declaration) else None
    return form.by_type.get(word.id, form) if isinstance(word, Name) else form


@dataclass(frozen=True)
class EditorCursor:
    path: Path
    module: Module
    place: WordPlace

    @cached_property
    def scenario(self) -> Declaration | None:
        """The one around the word, with all that it inherits. None if its protocol is not known."""
        around = (*self.place.blocks, self.place.statement)[0]
        own = next((each for each in self.module.own if each.span == around.span), None)
        if own and own.kind.id == "dataset":  # It extends its scenarios, and the first stands for them all.
            own = replace(own, type=next(self._split_scenarios(own), None))
        with suppress(InputError):  # The diagnostics say why.
            return flatten(lineage(own, self.module.scenarios), Report()) if own and own.type else None

    def _split_scenarios(self, dataset: Declaration) -> Iterator[Name]:
        for line in nested(dataset):
            if isinstance(line, Attribute) and line.name.id == "scenarios":
                yield from (name for name in names_in(line.value) if name.id in self.module.scenarios)

    @property
    def _compiler(self) -> ProtocolCompiler | None:
        protocol = self.scenario and self.scenario.type
        return compiler_of(protocol.id) if isinstance(protocol, Name) else None

    @property
    def protocol_form(self) -> Form:
        return (self._compiler and self._compiler.scenario_form()) or NO_FORM

    def block_form(self, blocks: Sequence[Declaration]) -> Form:
        """What can stand in the last of some nested blocks, of this scenario or of one that it extends."""
        form = Form("", forms=FILE_FORMS)
        for block in blocks:
            form = form_in(form, block)
            if form in (SCENARIO, DATASET):
                kinds = {**form.forms, **self.protocol_form.forms, "set": OVERRIDE}
                model = (self.protocol_form if form is SCENARIO else form).attributes
                form = Form("", forms=kinds, attributes=model)
        return form

    @cached_property
    def scope(self) -> tuple[Scope, Type] | None:
        """The checker's scope at the word, and the type that it expects there. None outside expressions."""
        place, focus = self.place, Focus(self.place.word.span)
        if self.scenario and self._compiler:
            # The checker is made to go on past errors that it would stop at, so anything can go wrong later.
            with suppress(Exception):
                self._compiler.check(self.scenario, Report(focus))
        found = None
        for node in (*place.blocks[-1:], place.statement, *place.nodes):
            # A call that is refused, as one with too few arguments is, leaves its arguments unchecked.
            if found and isinstance(node, syntax.Expr) and node.span not in focus.scopes:
                found[0].infer(node)
            found = focus.scopes.get(node.span, found)
        return found

    @property
    def type(self) -> Type:
        """Of the name, the member or the call at the word."""
        place = self.place
        node = place.member or place.call or place.word
        if place.part == "kind" or not (isinstance(node, syntax.Expr) and self.scope):
            return UNKNOWN
        scope, likely = self.scope
        return scope.infer(node, likely).type


def cursor_at(
    path: Path, texts: Mapping[Path, str], offset: int, *, typing: bool = False
) -> EditorCursor | None:
    """At a word of one of the open `texts`. With `typing`, there is a word even where none is begun."""
    if typing:
        texts = {**texts, path: texts[path][:offset] + _PLACEHOLDER + texts[path][offset:]}
        offset += len(_PLACEHOLDER)
    files = SpecFiles(texts)
    with suppress(InputError):  # The diagnostics say why.
        place = place_at(SourceFile(str(path), files.read(path)), offset)
        return place and EditorCursor(path, load_unfinished(path, files), place)


def names_in(node: Node) -> Iterator[Name]:
    if isinstance(node, Name):
        yield node
    for _, child in head_of(node):
        yield from names_in(child)
