"""How a serve `timeline` is written, with its windows and the verbs of its changes."""

from __future__ import annotations

from typing import Annotated

from ...language import attributes, syntax
from ...language.attributes import Attributes, Expression, Share, reader, whole_number
from ...language.blocks import Form
from ...language.descriptions import ANY, Described, Takes, words
from ...timeline.forms import EARLIER_WINDOW, REST, ChangeAttributes, change_form, timeline_forms, verb_form
from ...timeline.lengths import Length, read_length
from ..model import QUOTAS
from .expressions import serve_expression

MAX_TASKS = 100_000
NO_TASKS = Length(0, 0)

_SAMPLINGS = words(
    quotas="Rows are picked to meet the quotas and the certificate, and may be picked again.",
    natural="Tasks follow the order of the rows' file, with no quotas. Every episode starts at the first "
    "row.",
    shuffled="As `natural`, in a different random order for each episode. Use it if the file is sorted, or "
    "much longer than the stream.",
)
_MIX = {
    "mix": Described("mix(single = 70%, ranked, batch)", "Kinds of task, with shares that replace their own.")
}
_LENGTH = Takes(f"a whole number from 0 to {MAX_TASKS:,}, a range of them, or `rest`", REST)
_Tasks = Annotated[int, whole_number(0, MAX_TASKS)]


def _read_sampling(node: syntax.Expr) -> str:
    return attributes.one_of(node, _SAMPLINGS, "a way to sample")


def _read_serving(node: syntax.Expr) -> Length | None:
    return read_length(node, "tasks", MAX_TASKS, least=0)


class TimelineAttributes(Attributes):
    serve: _Tasks | None = None
    """How many serving tasks all windows have together. A window with `serve = rest` needs it."""
    sampling: Annotated[str, reader(_read_sampling, Takes("a way to sample", _SAMPLINGS))] = QUOTAS
    """How the tasks get their rows."""
    hidden: Share | None = None
    """The exact share of Hidden-Dependent tasks, rounded, among each window's serving tasks and among its
    test tasks. By default, it is 50% where the window has both classes, or somewhat less among the serving
    tasks of a sampled policy, if that is what it takes to give the decoy as many."""


class WindowAttributes(Attributes):
    serve: Annotated[Length | None, reader(_read_serving, _LENGTH)] = NO_TASKS
    """How many serving tasks it has, whose scores the agent learns. A range is sampled for each episode."""
    test: _Tasks = 0
    """How many test tasks it has. They see the memory as it stood at the window's end, and never change
    it."""
    tasks: Annotated[Expression, Takes("a list of tasks, or a `mix`", _MIX, ("task",))] | None = None
    """The window's kinds of task. By default, it has all of them."""
    hidden: Share | None = None
    """The share of Hidden-Dependent tasks in this window, in place of the timeline's."""


_A_RULE = Takes("a rule", ANY, ("rule",))
_CHANGE = change_form(
    verb_form(
        "set",
        "Gives a param another value: a fixed one, an expression over the params such as `limit - 40`, or "
        "one from a range such as `400..480`. A range gives values with as many decimal places as its ends "
        "are written with, and avoids the current value.",
        name=Takes("a param", names=("param",)),
        value=serve_expression("a value", "param"),
    )
    | verb_form(
        "redraw",
        "Gives a param another value from its type, or a mechanism another profile. `redraw any` chooses "
        "among the mechanisms with `start = any` and the params whose type can be sampled from, except "
        "those that only inactive rules read.",
        name=Takes("a param or a mechanism", ANY, ("param", "mechanism")),
    )
    | verb_form("introduce", "Makes a rule active.", name=_A_RULE)
    | verb_form("remove", "Makes a rule inactive.", name=_A_RULE)
    | verb_form(
        "replace",
        "Removes one rule and introduces another. A successor that is left out is sampled for each episode.",
        name=_A_RULE,
        link=_A_RULE,
    )
    | verb_form(
        "reverse", "Turns a param from true to false, or back.", name=Takes("a param", ANY, ("param",))
    )
    | verb_form(
        "switch",
        "Puts another profile in force. `any` prefers a profile that no earlier window used.",
        name=Takes("a mechanism", ANY, ("mechanism",)),
        link=Takes("a profile", ANY, ("profile",)),
    )
    | verb_form(
        "restore",
        "Brings back the whole state of an earlier window. `restore any` takes one that differs from the "
        "present.",
        name=EARLIER_WINDOW,
    ),
    ChangeAttributes,
)
WINDOW = Form(
    "window w0 { serve = 60; test = 40 }",
    about="Serving tasks and then test tasks, all under one policy. If no change precedes it, it keeps the "
    "policy of the window before.",
    attributes=WindowAttributes,
)
TIMELINE = Form(
    "timeline { window w0 { serve = 60; test = 40 } }",
    needs="body",
    about="Windows, with changes between them. It starts and ends with a window. A step that changes nothing "
    "is an error.",
    attributes=TimelineAttributes,
    forms=timeline_forms(WINDOW, _CHANGE),
)
