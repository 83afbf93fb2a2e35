"""Follows the path of a scenario's `set` line through an outline, as `language/overrides.py` does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ...compiler.language.blocks import Form
from ...compiler.language.inheritance import OPTIONAL_BLOCKS, SEEN_THROUGH
from . import symbols
from .outline import OutlineNode
from .symbols import SpecSymbol
from .workspace import variant


@dataclass(frozen=True)
class OverridePlace:
    """Where a path has led: the statements that its next part can name, and their block's form."""

    statements: list[OutlineNode]
    form: Form

    def names(self) -> list[SpecSymbol]:
        return symbols.declared_in(self._reachable())

    def kinds(self) -> dict[str, Form]:
        present = {each.kind for each in self.statements if each.name or each.body is not None}
        return {kind: form for kind, form in self.form.forms.items() if kind in (*present, *OPTIONAL_BLOCKS)}

    def into(self, word: str) -> OverridePlace:
        by_kind = [each for each in self._reachable() if each.kind == word and not each.is_attribute]
        found = by_kind or [each for each in self._reachable() if each.name == word]
        if len(found) > 1:
            return OverridePlace(found, Form("", forms={word: self.form.forms.get(word, Form(""))}))
        if not found:
            return OverridePlace([], self.form.forms.get(word, Form("")))
        form = variant(self.form.forms.get(found[0].kind), found[0]) or Form("")
        # After a kind, the name of its only declaration may still follow.
        is_named_next = bool(by_kind and found[0].name)
        if is_named_next:
            form = Form("", attributes=form.attributes, forms={**form.forms, word: form})
        return OverridePlace([*found[0].children, *(found if is_named_next else ())], form)

    def _reachable(self) -> Iterator[OutlineNode]:
        for statement in self.statements:
            yield statement
            yield from (each for each in statement.children if each.kind == SEEN_THROUGH.get(statement.kind))
