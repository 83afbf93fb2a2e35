"""The names that a spec declares, and which of them a place can see.

Nothing here knows a protocol. A place's `Takes` says which kinds of declaration it can name, and the rest
follows from how declarations are written: a parameter is in scope in its declaration's block, and a name
has the members of the block that its type leads to.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from lark import Token

from ...compiler.language.postlexer import KEYWORDS
from .outline import CLOSERS, OPENERS, OutlineNode, start_of
from .workspace import ScenarioView

_MAX_STEPS = 12
"""How many declarations a type is followed through. In a spec with errors they may form a circle."""


@dataclass(frozen=True)
class SpecSymbol:
    """A declared name. `typed_by` are the tokens of its type or, without one, of its value."""

    name: Token
    kind: str
    statement: OutlineNode
    typed_by: Sequence[Token] = ()


def declared(statement: OutlineNode) -> SpecSymbol | None:
    if statement.name is None:
        return None
    return SpecSymbol(
        statement.name, statement.kind, statement, statement.part("type") or statement.part("value")
    )


def declared_in(statements: Iterable[OutlineNode]) -> list[SpecSymbol]:
    return [symbol for symbol in map(declared, statements) if symbol]


def parameters(statement: OutlineNode) -> list[SpecSymbol]:
    return [
        SpecSymbol(argument[0], "parameter", statement, argument[2:])
        for argument in _arguments(statement.part("parameters"))
        if argument[1:2] == [":"]
    ]


def _arguments(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """What stands between the commas of the brackets that `tokens` begin with."""
    argument: list[Token] = []
    depth = 0
    for token in tokens[1:]:
        depth += (token in OPENERS) - (token in CLOSERS)
        if depth < 0:
            break
        if depth == 0 and token == ",":
            yield argument
            argument = []
        else:
            argument.append(token)
    yield argument


def _arguments_of(function: str, tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """The arguments that start with a name, of each call of a function."""
    for position, pair in enumerate(pairwise(tokens)):
        if pair == (function, "("):
            yield from (
                each for each in _arguments(tokens[position + 1 :]) if each and each[0].type == "NAME"
            )


def choice_words(statement: OutlineNode, tokens: Sequence[Token]) -> list[SpecSymbol]:
    """The words of each `choice(…)` among some of a statement's tokens."""
    return [SpecSymbol(argument[0], "word", statement) for argument in _arguments_of("choice", tokens)]


def loop_variables(statement: OutlineNode, tokens: Sequence[Token]) -> list[SpecSymbol]:
    """The variables of the comprehensions among some of a statement's tokens."""
    return [
        SpecSymbol(tokens[position + 1], "variable", statement, tokens[position + 3 :])
        for position in range(len(tokens) - 2)
        if tokens[position] == "for" and tokens[position + 2] == "in"
    ]


class SymbolTable:
    """The names of one scenario, with those that it inherits."""

    def __init__(self, view: ScenarioView) -> None:
        self._view = view
        self._top = declared_in(view.statements)

    def of_kind(self, kind: str, at: OutlineNode) -> list[SpecSymbol]:
        """Those in or named by the blocks around a statement or, if there are none, all in the scenario."""
        for listing in self._view.statements:
            if listing.is_attribute and listing.kind == kind:
                return _listed_by(listing)
        blocks = _inner_blocks(at)
        blocks += (block for owner in (at, *blocks) for block in self._named_by(owner))
        nearby = [child for block in blocks for child in block.children if child.kind == kind]
        top = [statement for statement in self._view.statements if statement.kind == kind]
        if kind == "let":  # Any other is local to its block.
            return declared_in(top)
        anywhere = [each for each in self._view.everything() if each.kind == kind]
        parents = [parent for table in declared_in(blocks) for parent in self._parent_of(table)]
        implied = [parent for parent in parents if parent.kind == kind]
        return declared_in([*nearby, *top] if nearby else anywhere) + implied

    def local(self, at: OutlineNode, expression: Sequence[Token] = ()) -> list[SpecSymbol]:
        """What an expression in a statement can read beside the scenario's names, from the nearest out."""
        found = loop_variables(at, expression or at.head) + parameters(at)
        inner = at
        for block in _inner_blocks(at):
            above = block.children[: block.children.index(inner)]
            found += declared_in(each for each in above if each.kind == "let")
            if block.kind == "for":
                found += declared_in([block])
            found += parameters(block)
            # A rule reads the parameters of its action.
            covered = (symbol for symbol in self._top if symbol.name in block.part("type"))
            found += (parameter for symbol in covered for parameter in parameters(symbol.statement))
            inner = block
        return found

    def all_choice_words(self) -> list[SpecSymbol]:
        return [word for each in self._view.everything() for word in choice_words(each, each.head)]

    def choices(self, symbol: SpecSymbol) -> list[SpecSymbol]:
        """The words that a name can be, if its type is a choice."""
        for each in self._type_chain(symbol):
            if words := choice_words(each.statement, each.typed_by):
                return words
        return []

    def members(self, symbol: SpecSymbol, steps: int = 0) -> list[SpecSymbol]:
        """What can follow a name and a dot."""
        for each in self._type_chain(symbol, steps):
            if _is_container(each):
                return declared_in(each.statement.children) + self._parent_of(each)
            if fields := list(_arguments_of("record", each.typed_by)):
                return [SpecSymbol(field[0], "field", each.statement, field[2:]) for field in fields]
        return []

    def fields_of(self, name: str) -> list[SpecSymbol]:
        """Those of the table with a name, if there is one."""
        tables = (symbol for symbol in self._top if symbol.name == name and _is_container(symbol))
        return [field for table in tables for field in self.members(table)]

    def referent(
        self, tokens: Sequence[Token], at: OutlineNode, scope: Sequence[SpecSymbol] = (), steps: int = 0
    ) -> SpecSymbol | None:
        """What the first known name among some tokens stands for, after the `.member`s that follow it.

        Items are not told from their lists, so `first(o.items)` and `o.items[0]` both give the field `items`.
        """
        siblings = declared_in(child for block in _inner_blocks(at) for child in block.children)
        values = _by_name([*scope, *self.local(at), *siblings, *self._top])
        # In `field customer: customer` the type is the table, and in `one_of(customer.cards)` the field.
        types = values | _by_name([*scope, *filter(_is_container, self._top)])
        padded = ["", *tokens, ""]
        for position, token in enumerate(tokens):
            previous, following = padded[position], padded[position + 2]
            symbol = (values if following == "." else types).get(token)
            if symbol is None or previous == "." or following == "(":
                continue
            for name in _members_after(tokens[position + 1 :]):
                symbol = symbol and _by_name(self.members(symbol, steps + 1)).get(name)
            return symbol
        return None

    def _type_chain(self, symbol: SpecSymbol, steps: int = 0) -> Iterator[SpecSymbol]:
        """A name, what its type refers to, and so on."""
        current: SpecSymbol | None = symbol
        while current and steps < _MAX_STEPS:
            yield current
            steps += 1
            current = self.referent(current.typed_by, current.statement, steps=steps)

    def _named_by(self, statement: OutlineNode) -> list[OutlineNode]:
        """The blocks of the scenario that a statement's type or parameters name."""
        named = [*statement.part("type"), *statement.part("parameters")]
        return [symbol.statement for symbol in self._top if _is_container(symbol) and symbol.name in named]

    def _parent_of(self, table: SpecSymbol) -> list[SpecSymbol]:
        """The field by which the rows of a `many` refer back."""
        return [
            SpecSymbol(parent.name, "field", parent.statement, [parent.name])
            for parent in self._top
            for child in parent.statement.children
            if child.part("type")[:3] == ["many", "(", table.name]
        ]


def _by_name(symbols: Sequence[SpecSymbol]) -> dict[str, SpecSymbol]:
    """Of several with one name, the first counts."""
    return {symbol.name: symbol for symbol in reversed(symbols)}


def _is_container(symbol: SpecSymbol) -> bool:
    """Whether it is declared as a table is: with only a name and a block of other declarations."""
    statement = symbol.statement
    is_bare = len(statement.head) == 2 and symbol.kind == statement.kind
    return is_bare and any(child.part("type") for child in statement.children)


def _inner_blocks(statement: OutlineNode) -> list[OutlineNode]:
    """The blocks around a statement, short of its scenario and its file."""
    return list(statement.ancestors())[:-2]


def _listed_by(attribute: OutlineNode) -> list[SpecSymbol]:
    """The names that an attribute lists, as `verdicts` does. Any other declares itself, as `today` does."""
    value = attribute.part("value")
    if "(" in value:
        return [SpecSymbol(attribute.head[0], "attribute", attribute)]
    return [SpecSymbol(token, attribute.kind, attribute) for token in value if token.type == "NAME"]


def _members_after(tokens: Sequence[Token]) -> Iterator[Token]:
    """The names after the dots that continue a path. Indexes and the ends of calls are passed over."""
    depth = 0
    for position, token in enumerate(tokens):
        if token == "[":
            depth += 1
        elif depth:
            depth -= token == "]"
        elif position and tokens[position - 1] == ".":
            yield token
        elif token not in (".", *CLOSERS):
            return


def path_ending(tokens: Sequence[Token]) -> Sequence[Token]:
    """The last operand of some tokens, such as `o.items[0].product` or `first(o.items)`."""
    start, depth = len(tokens), 0
    while start > 0:
        token, following = tokens[start - 1], tokens[start : start + 1]
        depth += (token in CLOSERS) - (token in OPENERS)
        continues = token in (".", *OPENERS, *CLOSERS) or (token.type == "NAME" and token not in KEYWORDS)
        is_next_to_a_name = token.type == "NAME" and any(each.type == "NAME" for each in following)
        if depth < 0 or (depth == 0 and (not continues or is_next_to_a_name)):
            break
        start -= 1
    return tokens[start:]


def is_above(symbol: SpecSymbol, statement: OutlineNode) -> bool:
    return start_of(symbol.name) < start_of(statement.head[0])
