"""The reference, read from the checker's tables: the entries that an editor shows, and the page.

`python -m driftlab.tools.editor.reference > docs/reference.md` writes the page for the installed protocols.
"""

from __future__ import annotations

import ast
import inspect
import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import get_args

from pydantic.fields import FieldInfo

from ...compiler.language.attributes import Attributes, ValueReader
from ...compiler.language.blocks import Form
from ...compiler.language.descriptions import ANY, FLAGS, Described, Takes
from ...compiler.language.inheritance import OVERRIDE, PlacementAttributes
from ...compiler.language.library import BUILT_IN, LIBRARY
from ...compiler.language.loader import FILE_FORMS
from ...compiler.registry import compiler_of
from ...compiler.tables.field_types import TYPES
from ...eventlog.registry import protocols

COMMAND = "python3 tools/dev.py generate"

_OPENING = f"""<!-- Do not edit. To write it again from the checker's tables: {COMMAND} -->
# Reference

This page lists every declaration, attribute, type and function of a `.drift` spec. It is written from the \
tables that the checker uses, and [an editor](language.md#in-an-editor) shows the same sentences. \
[The language](language.md) explains the syntax.

An attribute with no default can be left out unless it is marked as required."""

_LISTED_ELSEWHERE = [*TYPES.values(), *BUILT_IN.values(), *LIBRARY.values(), *FLAGS.values(), *ANY.values()]
"""These have sections of their own, or need none."""


@dataclass(frozen=True)
class AttributeEntry:
    """`default` is as a spec would write it. It is None where the sentence says what leaving it out means."""

    name: str
    takes: Takes
    is_required: bool
    default: str | None
    about: str


@cache
def attribute_entries(model: type[Attributes]) -> dict[str, AttributeEntry]:
    """The attributes of one kind of block, by name."""
    sentences = _sentences(model)
    entries = {}
    for name, field in model.model_fields.items():
        takes = _takes(field)
        default = None if field.is_required() else _as_written(field.default, takes)
        entries[name] = AttributeEntry(name, takes, field.is_required(), default, sentences.get(name, ""))
    return entries


def _sentences(model: type[Attributes]) -> dict[str, str]:
    """The docstring under each attribute. Pydantic can read them too, but would do so at every import."""
    sentences = {}
    for owner in reversed(model.__mro__):
        if owner is Attributes or not issubclass(owner, Attributes):
            continue
        with suppress(OSError, TypeError):  # a plug-in may build its model at run time, or ship no source
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
            for statement, following in pairwise(ast.iter_child_nodes(definition)):
                match statement, following:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(docstring))):
                        sentences[name] = " ".join(docstring.split())
    return sentences


def _takes(field: FieldInfo) -> Takes:
    """Of several descriptions in a type, the last is the most specific."""
    parts = (*_parts(field.annotation), *field.metadata)
    described = (part.takes if isinstance(part, ValueReader) else part for part in reversed(parts))
    return next((each for each in described if isinstance(each, Takes)), Takes())


def _parts(annotation: object) -> Iterator[object]:
    for argument in get_args(annotation):
        yield argument
        yield from _parts(argument)


def _as_written(default: object, takes: Takes) -> str | None:
    match default:
        case None | "" | ():
            return None
        case bool():
            return str(default).lower()
        case str():
            return default if default in takes.words else json.dumps(default)
        case Decimal() if "%" in takes.what:
            return f"{default:%}"
        case (low, high):
            return f"{low}" if low == high else f"{low}..{high}"
    return str(default)


def reference() -> str:
    """The page, in Markdown."""
    page = _ReferencePage()
    page.add("## Files")
    page.describe_kinds(FILE_FORMS)
    page.add("## Extension", "A scenario or a dataset can hold this line:")
    page.add(_kinds_table({"set": OVERRIDE}), "Any declaration of a scenario can have this attribute:")
    page.add(_attributes_table(PlacementAttributes))
    scenarios = {name: form for name in protocols() if (form := compiler_of(name).scenario_form())}
    page.add("## Shared declarations", "These mean the same in every protocol that has them.")
    page.describe_kinds(_shared(scenarios.values()))
    for protocol, form in scenarios.items():
        page.add(f"## {protocol.capitalize()}")
        page.describe(form, protocol)
    page.add("## Types", "These are the types of a table's fields, and of parameters and params.")
    page.add(_entries_table("Type", TYPES.values()))
    page.add(
        "## Functions", "Every expression can call these.", _entries_table("Function", BUILT_IN.values())
    )
    page.add("A scenario with tables has these too, and `+` also joins two of its lists.")
    page.add(_entries_table("Function", LIBRARY.values()))
    titles = [paragraph.removeprefix("## ") for paragraph in page.paragraphs if paragraph.startswith("## ")]
    links = ", ".join(_link(title, title) for title in titles)
    return "\n\n".join([_OPENING, f"Sections: {links}.", *page.paragraphs]) + "\n"


def _shared(scenarios: Iterable[Form]) -> dict[str, Form]:
    """The kinds that several protocols take from one table."""
    uses = Counter(entry for scenario in scenarios for entry in scenario.forms.items())
    return {kind: form for (kind, form), count in uses.items() if count > 1}


class _ReferencePage:
    """A form or a word is described once, at the first place where it can stand."""

    def __init__(self) -> None:
        self.paragraphs: list[str] = []
        self._headings: dict[Form, str] = {}
        self._listed = set(_LISTED_ELSEWHERE)

    def add(self, *paragraphs: str) -> None:
        self.paragraphs += filter(None, paragraphs)

    def describe(self, form: Form, protocol: str = "") -> None:
        self.add(f"```text\n{form.example}\n```", form.about, _attributes_table(form.attributes))
        words = self._new_words(form)
        self._listed.update(words)
        self.add(_entries_table("Word or function", words))
        self.describe_kinds(form.forms, protocol, form.by_type)

    def describe_kinds(
        self, forms: Mapping[str, Form], protocol: str = "", variants: Mapping[str, Form] | None = None
    ) -> None:
        """A table of the kinds that can stand in a block, and then a section for each that needs one."""
        new = []
        for kind, form in {**forms, **(variants or {})}.items():
            if form not in self._headings and self._needs_a_section(form):
                self._headings[form] = f"`{kind}` in {protocol}" if protocol else f"`{kind}`"
                new.append(form)
        self.add(_kinds_table(forms, self._headings))
        for form in new:
            self.add(f"### {self._headings[form]}")
            self.describe(form, protocol)

    def _needs_a_section(self, form: Form) -> bool:
        """One whose block holds just what the block around it does, as an `if`'s, needs none for that."""
        has_own_kinds = bool(form.forms) and form not in form.forms.values()
        return bool(has_own_kinds or form.attributes.model_fields or self._new_words(form))

    def _new_words(self, form: Form) -> list[Described]:
        """The words and functions that its parts and attributes take, less those that are listed already."""
        places: list[Takes] = [*form.parts.values()]
        places += (entry.takes for entry in attribute_entries(form.attributes).values())
        words = dict.fromkeys(word for takes in places for word in takes.words.values())
        return [word for word in words if word not in self._listed]


def _kinds_table(forms: Mapping[str, Form], headings: Mapping[Form, str] | None = None) -> str:
    rows = []
    for kind, form in forms.items():
        if headings and form in headings:
            first_sentence, *_ = re.split(r"(?<=\.) ", form.about)
            rows.append((_link(f"`{kind}`", headings[form]), first_sentence))
        else:
            rows.append((f"`{form.example}`", form.about))
    return _table(("Statement", "Meaning"), rows)


def _attributes_table(model: type[Attributes]) -> str:
    entries = attribute_entries(model).values()
    rows = [(f"`{entry.name}`", entry.takes.what, _default(entry), entry.about) for entry in entries]
    return _table(("Attribute", "Takes", "Default", "Meaning"), rows)


def _default(entry: AttributeEntry) -> str:
    if entry.is_required:
        return "required"
    return f"`{entry.default}`" if entry.default else ""


def _entries_table(heading: str, entries: Iterable[Described]) -> str:
    return _table((heading, "Meaning"), [(f"`{entry.example}`", entry.about) for entry in entries])


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (columns, ["---"] * len(columns), *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)


def _link(text: str, heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{text}](#{anchor})"


def write_page() -> None:
    (Path(__file__).parents[2] / "docs/reference.md").write_bytes(reference().encode())
