"""What an editor is told about a kind, an attribute, a word or a declared name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ...compiler.language.attributes import Attributes
from ...compiler.language.blocks import Form
from ...compiler.language.descriptions import Described
from .manual import attribute_entries
from .symbols import SpecSymbol
from .workspace import SpecOutline

Category = Literal["kind", "attribute", "word", "function", "name", "file"]


@dataclass(frozen=True)
class Suggestion:
    """One thing that can be written.

    Attributes:
        signature: How it is written or declared, in the language.
        about: What it means, in Markdown.
        symbol: Its declaration, if a spec has one.
        needs_use: The bundled file that the spec must `use` before it can name this.
    """

    label: str
    category: Category
    signature: str = ""
    about: str = ""
    symbol: SpecSymbol | None = None
    needs_use: str = ""


def of_symbol(symbol: SpecSymbol, spec: SpecOutline, category: Category = "name") -> Suggestion:
    statement = symbol.statement
    if symbol.name is not statement.name:
        is_word = symbol.kind == "word"
        return Suggestion(str(symbol.name), "word" if is_word else category, statement.written(), "", symbol)
    # The author's own note comes before the manual's sentence about the kind.
    notes = [each.part("value") for each in statement.children if each.kind == "about" and each.is_attribute]
    form = spec.form_of(statement)
    paragraphs = [as_plain_markdown(note[0].strip('"')) for note in notes if note]
    paragraphs += [form.about] if form else []
    return Suggestion(str(symbol.name), category, statement.written(), "\n\n".join(paragraphs), symbol)


def of_kind(kind: str, form: Form | None, category: Category = "kind") -> Suggestion:
    assert form
    return Suggestion(kind, category, form.example, form.about)


def of_attributes(model: type[Attributes]) -> Iterator[Suggestion]:
    for entry in sorted(attribute_entries(model).values(), key=lambda entry: not entry.is_required):
        facts = [f"Takes {entry.takes.what}."] if entry.takes.what else []
        if entry.is_required:
            facts.append("It is required.")
        elif entry.default:
            facts.append(f"The default is `{entry.default}`.")
        signature = f"{entry.name} = {entry.default or '…'}"
        yield Suggestion(entry.name, "attribute", signature, f"{entry.about}\n\n{' '.join(facts)}".strip())


def of_words(words: Mapping[str, Described]) -> Iterator[Suggestion]:
    for word, entry in words.items():
        yield Suggestion(word, "function" if "(" in entry.example else "word", entry.example, entry.about)


def as_plain_markdown(text: str) -> str:
    """An author's text, which must not become a link, an image or HTML."""
    return re.sub(r"[\\`*\[\]<>#|~&]|\b_|_\b", r"\\\g<0>", text)
