"""The forms of a timeline. A protocol builds its own from these, and says what each verb does there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from ..language.attributes import Attributes, Expression
from ..language.blocks import Form
from ..language.descriptions import ANY, Takes, expression, words
from .repeat import REPEAT

VERBS = {
    "set": Form("set limit = 60"),
    "redraw": Form("redraw limit", may="", repeats=True),
    "introduce": Form("introduce a", may="", repeats=True),
    "remove": Form("remove a", may="", repeats=True),
    "replace": Form("replace a with b", may="link", repeats=True),
    "reverse": Form("reverse a", may="", repeats=True),
    "switch": Form("switch a_mechanism to b", needs="name link", may="", link="to", repeats=True),
    "restore": Form("restore a_window", may="", repeats=True),
}
CHANGE = Form(
    "change { set limit = 60 }",
    needs="body",
    may="name",
    repeats=True,
    about="What happens between two windows. Its steps apply in order, and so do two changes in a row. Every "
    "verb but `set` accepts `any`, which samples a target that the same change has not named or chosen.",
)
REST = words(rest="The timeline's total, minus the lengths of the other windows.")
EARLIER_WINDOW = Takes("an earlier window", ANY, ("window",), only_earlier=True)


class ChangeAttributes(Attributes):
    """What a change can say beside its steps, in a protocol that shows notices."""

    notice: Annotated[Expression, expression("text", "param")] | None = None
    """Text that the agent sees until the next notice. `""` removes it. Expressions in braces read the params
    of the following window. A notice need not be true, and a change can consist of a notice alone."""


def verb_form(verb: str, about: str, **parts: Takes) -> dict[str, Form]:
    """One of the `VERBS`, with what it does in a protocol and what its `parts` take there."""
    return {verb: replace(VERBS[verb], about=about, parts=parts)}


def change_form(verbs: Mapping[str, Form], attributes: type[Attributes] = Attributes) -> Form:
    """A protocol's `change`, with the verbs that mean something in it."""
    return replace(CHANGE, forms=verbs, attributes=attributes)


def timeline_forms(window: Form, change: Form | None = None) -> dict[str, Form]:
    """What can stand in a protocol's timeline. The same can stand in a `repeat`, at any depth."""
    forms = {"window": window}
    if change:
        forms["change"] = change
    forms["repeat"] = replace(REPEAT, forms=forms)
    return forms
