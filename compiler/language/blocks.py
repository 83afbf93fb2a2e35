"""Reading the inside of `{ … }`: which statements may appear, in what form, and with what attributes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import ValidationError

from ..errors import closest, suggest
from .attributes import Attributes, BadValue
from .descriptions import Takes
from .diagnostics import Report, SpecError, spec_error
from .syntax import Attribute, Declaration, Name, Require, Statement

A = TypeVar("A", bound=Attributes)

_PARTS = {
    "name": "a name",
    "link": "a second name",
    "parameters": "parameters",
    "type": "a type after `:`",
    "value": "a value after `=`",
    "body": "a block in braces",
}


@dataclass(frozen=True, eq=False)
class Form:
    """How one kind of statement is written. `needs` and `may` name parts of a `Declaration`.

    A protocol's forms make a tree, from the scenario's down. The checker walks it block by block, and the
    language server and the reference page read it whole.
    """

    example: str
    needs: str = "name"
    may: str = "body"
    link: str = "with"
    repeats: bool = False
    """Whether the same kind and name may appear twice in a block, as `change` does."""
    about: str = ""
    """The manual's sentences about it."""
    attributes: type[Attributes] = Attributes
    """The attributes of its block."""
    forms: Mapping[str, Form] = field(default_factory=dict, repr=False)
    """The kinds of statement in its block."""
    parts: Mapping[str, Takes] = field(default_factory=dict, repr=False)
    """What its parts take. A `name` that is listed here refers to something, and declares nothing.

    A `body` has the names of its attributes, where the spec declares those. In a `set` line, `name` is the
    start of the target and `member` what can follow a dot.
    """
    by_type: Mapping[str, Form] = field(default_factory=dict, repr=False)
    """The forms that take its place for certain words after the colon."""


def identity(statement: Statement) -> Hashable | None:
    """What makes two statements declare the same thing. None for those that only accumulate."""
    if isinstance(statement, Attribute):
        return statement.name.id
    if isinstance(statement, Declaration):
        names = (statement.name, statement.link and statement.link.target)
        return statement.kind.id, frozenset(name.id for name in names if name)
    return None


class Block:
    """The statements of one declaration, sorted out. Whatever does not belong is reported and left out.

    `forms` lists the kinds of statement that may appear here, `require` and `set` among them.
    """

    def __init__(self, owner: Declaration, report: Report, forms: Mapping[str, Form] | None = None) -> None:
        self.owner = owner
        self.report = report
        self._forms = forms or {}
        self.statements = list(self._distinct(filter(self._belongs, owner.body or ())))

    def all(self, kind: str) -> list[Declaration]:
        """The declarations of a kind, in order."""
        return [s for s in self.statements if isinstance(s, Declaration) and s.kind.id == kind]

    def one(self, kind: str) -> Declaration | None:
        """The declaration of a kind that must appear exactly once."""
        found = self.all(kind)
        written = any(isinstance(s, Declaration) and s.kind.id == kind for s in self.owner.body or ())
        if not written:
            hint = f"Add one: `{self._forms[kind].example}`."
            self.report.error("missing", self.owner.label.span, f"`{self.owner.title}` has no {kind}", hint)
        for extra in found[1:]:
            hint = f"Remove one. To replace an inherited {kind}, use its name: `{found[0].label.id}`."
            self.report.error(
                "duplicate", extra.label.span, f"`{self.owner.title}` has a second {kind}", hint
            )
        return found[0] if found else None

    @property
    def requires(self) -> list[Require]:
        return [s for s in self.statements if isinstance(s, Require)]

    @property
    def written(self) -> dict[str, Attribute]:
        """The attributes as they are written, by name."""
        return {s.name.id: s for s in self.statements if isinstance(s, Attribute)}

    def read_or_default(self, model: type[A]) -> A:
        """The attributes of a model that needs none. After an error, which is reported, its defaults."""
        with self.report.gathering():
            return self.read(model)
        return model()

    def read(self, model: type[A]) -> A:
        """The attributes, validated. Raises `SpecError` with every bad, unknown and missing one."""
        if self._is_being_typed(self.owner):
            return self._read_unfinished(model)
        report, written, known = Report(), self.written, list(model.model_fields)
        unknown = [attribute.name for name, attribute in written.items() if name not in known]
        for name in unknown:
            hint = suggest(name.id, known) if known else "Remove it: this takes no attributes."
            if name.id in self._forms:
                hint = f"It is written like this: `{self._forms[name.id].example}`."
            elif form := self._forms.get(name.id.removesuffix("s")):
                hint = f"Declare each one by itself: `{form.example}`."
            report.error(
                "unknown-attribute", name.span, f"`{self.owner.title}` has no attribute `{name.id}`", hint
            )
        try:
            attributes = model.model_validate({name: attribute.value for name, attribute in written.items()})
        except ValidationError as failure:
            misspelt = {closest(name.id, known) for name in unknown}
            for error in failure.errors():
                name, cause = str(error["loc"][0]), error.get("ctx", {}).get("error")
                if isinstance(cause, BadValue):
                    with report.gathering():
                        raise cause.error from None
                elif error["type"] != "missing":
                    report.error(
                        "out-of-range", written[name].span, f"`{name}` is not valid", f"{error['msg']}."
                    )
                elif name not in misspelt:
                    message = f"`{self.owner.title}` needs `{name}`"
                    report.error("missing", self.owner.label.span, message, f"Add `{name} = …` to its block.")
            report.raise_if_any()
            raise SpecError([]) from None
        report.raise_if_any()
        return attributes

    def _is_being_typed(self, declaration: Declaration) -> bool:
        return self.report.focus is not None and self.report.focus.is_in(declaration.span)

    def _read_unfinished(self, model: type[A]) -> A:
        """The attributes that are valid, and stand-ins for missing ones, so that the check goes on."""
        blank = Name(self.owner.label.span, "")
        values: dict[str, Any] = {
            name: blank for name, each in model.model_fields.items() if each.is_required()
        }
        attributes = model.model_construct(**values)
        values |= {name: attribute.value for name, attribute in self.written.items()}
        for name, value in values.items():
            with suppress(ValidationError):
                model.__pydantic_validator__.validate_assignment(attributes, name, value)
        return attributes

    def _belongs(self, statement: Statement) -> bool:
        if isinstance(statement, Attribute):
            return True
        kind = statement.kind.id
        if kind not in self._forms:
            message = f"`{kind}` cannot appear in `{self.owner.title}`"
            hint = suggest(kind, self._forms) if self._forms else "Only attributes go here: `name = value`."
            at = statement.kind if isinstance(statement, Declaration) else statement
            self.report.error("misplaced", at.span, message, hint)
            return False
        return not isinstance(statement, Declaration) or self._well_formed(statement, self._forms[kind])

    def _well_formed(self, declaration: Declaration, form: Form) -> bool:
        needed, optional = form.needs.split(), form.may.split()
        problems = []
        for part, description in _PARTS.items():
            if part in optional or (part == "body" and self._is_being_typed(declaration)):
                continue
            written = getattr(declaration, part) is not None
            if part in needed and not written:
                problems.append(f"needs {description}")
            elif written and part not in needed:
                problems.append(f"does not take {description}")
        if declaration.link and declaration.link.word.id != form.link:
            problems.append(f"needs `{form.link}` between its two names")
        if problems:
            hint = f"It is written like this: `{form.example}`."
            self.report.error(
                "bad-form", declaration.label.span, f"`{declaration.kind.id}` {problems[0]}", hint
            )
        return not problems

    def _distinct(self, statements: Iterable[Statement]) -> Iterable[Statement]:
        first: dict[Hashable, Statement] = {}
        for statement in statements:
            key = identity(statement)
            repeats = isinstance(statement, Declaration) and self._forms[statement.kind.id].repeats
            if key is None or repeats or first.setdefault(key, statement) is statement:
                yield statement
            else:
                report_duplicate(self.report, statement, first[key])


def report_duplicate(report: Report, again: Statement, first: Statement) -> None:
    """Report an attribute or a declaration that is given twice."""
    assert isinstance(again, Attribute | Declaration)
    title, at = (again.name.id, again.name) if isinstance(again, Attribute) else (again.title, again.label)
    report.error(
        "duplicate",
        at.span,
        f"`{title}` is given twice",
        f"Remove or rename it; the first is at {first.span}.",
    )


def at_most(
    most: int, declarations: Sequence[Declaration], hint: str = "Split it into several scenarios."
) -> Sequence[Declaration]:
    """Declarations of one kind. Too many raise `SpecError`, since to check them all could take very long."""
    for extra in declarations[most:]:
        raise spec_error("too-many", extra.label.span, f"there are over {most:,} of `{extra.kind.id}`", hint)
    return declarations
