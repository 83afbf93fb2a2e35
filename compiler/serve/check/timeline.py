"""Checks the `timeline`: its windows, and the changes between them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Annotated

from ...language import attributes, syntax, types
from ...language.attributes import Attributes, Expression, Share, reader, whole_number
from ...language.blocks import Block, Form
from ...language.descriptions import ANY, Described, Takes, words
from ...language.diagnostics import Report, spec_error
from ...language.typecheck import Scope
from ...timeline.check import TimelineBlock, fit_lengths, name_or_any, read_length
from ...timeline.forms import EARLIER_WINDOW, REST, ChangeAttributes, change_form, timeline_forms, verb_form
from ...timeline.model import Length, WindowPlan
from ...timeline.priors import without_prior
from ..episode import PolicyState, ServeWindow
from ..model import QUOTAS, NumberRange, ParamValue, ServeWindowPlan
from .constants import serve_expression
from .rules import constant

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

_read_sampling = partial(attributes.one_of, known=_SAMPLINGS, what="a way to sample")
_read_serving = partial(read_length, unit="tasks", limit=MAX_TASKS, least=0)
_read_whole_end = partial(attributes.whole, least=-(10**15), most=10**15)


class TimelineAttributes(Attributes):
    serve: _Tasks | None = None
    """How many serving tasks all windows have together. A window with `serve = rest` needs it."""
    sampling: Annotated[str, reader(_read_sampling, Takes("a way to sample", _SAMPLINGS))] = QUOTAS
    """How the tasks get their rows."""
    hidden: Share | None = None
    """The exact share of Hidden-Dependent tasks, rounded, among each window's serving tasks and among its
    test tasks. The serving tasks of a sampled policy may fall short, if that is what it takes to teach two
    timelines. By default, it is about 50%. Any other share lets an agent score without learning."""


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


@dataclass(frozen=True)
class PolicyVocabulary:
    """Serve's `ChangeVocabulary`: the params, the rules, and each mechanism's profiles."""

    scope: Scope
    params: Mapping[str, types.Type]
    rules: Sequence[str]
    profiles: Mapping[str, Sequence[str]]
    with_prior: Collection[str]
    """The params that `redraw` can name."""

    flags = ()

    def operand(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        known, what = self.rules, "a rule"
        if line.kind.id == "reverse":
            known = [param for param, kind in self.params.items() if kind in (types.FLAG, types.UNKNOWN)]
            what = "a param that is true or false"
        if line.kind.id == "redraw":
            known, what = [*self.with_prior, *self.profiles], "a param"
            if name.id in self.params and name.id not in known:
                raise without_prior(name)
        if name.id == "any" and "any" not in known:
            return None
        return self._named(name, known, what)

    def alternative(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        if line.label.id == name.id == "any" and "any" not in self.profiles:
            return None
        mechanism = self._named(line.label, self.profiles, "a mechanism")
        return name_or_any(name, self.profiles[mechanism], "a profile")

    def assignment(self, line: syntax.Set, report: Report) -> tuple[str, ParamValue]:
        name = self._named(line.target, self.params, "a param")
        wanted = self.params[name]
        if isinstance(line.value, syntax.Range) and types.fits(wanted, types.DECIMAL):
            read_end = _read_whole_end if wanted == types.INTEGER else attributes.number
            return name, NumberRange(*attributes.bounds(line.value, read_end))
        # A value that makes sense without the params is read so, in case a choice's word is also a param.
        trial = replace(self.scope, report=Report())
        trial.check(line.value, wanted)
        scope = replace(self.scope, report=report)
        if not trial.report:
            return name, constant(line.value, wanted, scope)
        return name, scope.having(self.params).check(line.value, wanted)

    def _named(self, node: syntax.Expr, known: Collection[str], what: str) -> str:
        """A name of the right sort. One of another sort gets the verbs that suit it."""
        name = attributes.word(node).id
        rule_verbs = f"`introduce {name}`, `remove {name}` or `replace {name} with …`"
        advice = (
            (self.params, f"It is a param: write `set {name} = …`."),
            (self.rules, f"It is a rule: write {rule_verbs}."),
            (self.profiles, f"It is a mechanism: write `switch {name} to …`."),
        )
        for names, hint in advice:
            if name in names and name not in known:
                raise spec_error("wrong-type", node.span, f"`{name}` is not {what}", hint)
        return attributes.one_of(node, known, what)


@dataclass(frozen=True)
class ServeTimeline:
    """For each window: its size, its tasks and its changes. All `windows` still have the first policy."""

    windows: tuple[ServeWindow, ...]
    plans: tuple[ServeWindowPlan, ...]
    changes: tuple[WindowPlan[ParamValue], ...]
    lengths: tuple[Length, ...]
    """The serving tasks that each window can have. The `windows` have the most."""
    serving_total: int | None
    sampling: str


def check_timeline(
    declaration: syntax.Declaration,
    start: PolicyState,
    names: PolicyVocabulary,
    shares: Mapping[str, Decimal | None],
) -> ServeTimeline:
    """`start` is the policy of the first window, and `shares` has each task's own `share`."""
    report = names.scope.report
    errors = len(report)
    block = TimelineBlock(declaration, report, WINDOW.example)
    block.require_window()
    given = block.read_or_default(TimelineAttributes)
    changes = block.plans(names)
    stated: dict[str, WindowAttributes] = {}
    plans: list[ServeWindowPlan] = []
    for line, planned in zip(block.windows, changes, strict=True):
        sizes = WindowAttributes()
        with report.gathering():
            own = Block(line, report)
            sizes = own.read(WindowAttributes)
            quota = own.written.get("hidden") or block.written.get("hidden")
            if quota and given.sampling != QUOTAS:
                message = f"`sampling = {given.sampling}` has no quotas"
                report.error("misplaced", quota.name.span, message, "Remove `hidden`, or `sampling`.")
            change = next((each.span for each in reversed(planned.changes) if each.steps), None)
            hidden = given.hidden if sizes.hidden is None else sizes.hidden
            weights = _window_weights(line.label, sizes, shares)
            plans.append(
                ServeWindowPlan(line.label.span, change, weights, hidden, (quota or line.label).span)
            )
        stated[planned.name] = sizes
    lengths = (NO_TASKS,) * len(stated)
    if len(report) == errors:
        with report.gathering():
            written = {name: sizes.serve for name, sizes in stated.items()}
            lengths = fit_lengths(block, written, given.serve, "serve", noun="serving tasks")
    windows = [
        ServeWindow(name, length.most, sizes.test, start)
        for (name, sizes), length in zip(stated.items(), lengths, strict=True)
    ]
    serving = given.serve or sum(window.serve for window in windows)
    if serving + sum(window.test for window in windows) > MAX_TASKS:
        message = f"a timeline has at most {MAX_TASKS:,} tasks"
        report.error(
            "too-many", declaration.label.span, message, "Shorten it, and compile more episodes instead."
        )
    return ServeTimeline(tuple(windows), tuple(plans), changes, lengths, given.serve, given.sampling)


def _mix(node: syntax.Expr, shares: Mapping[str, Decimal | None]) -> dict[str, Decimal | None]:
    """`[a, b]`, or `mix(a = 70%, b)` for other shares than the tasks' own."""
    items: Sequence[syntax.Expr | syntax.Attribute]
    if isinstance(node, syntax.Call) and node.function.id == "mix":
        items, defaults = node.written, dict.fromkeys(shares)
    else:
        items, defaults = attributes.items(node, lambda item: item), shares
    chosen: dict[str, Decimal | None] = {}
    for item in items:
        has_share = isinstance(item, syntax.Attribute)
        name = attributes.one_of(item.name if has_share else item, shares, "a task")
        if name in chosen:
            raise spec_error("duplicate", item.span, f"`{name}` is listed twice", "Write `mix(a = 70%, b)`.")
        chosen[name] = attributes.share(item.value) if has_share else defaults[name]
    if not chosen:
        raise spec_error("missing", node.span, "this window has no kind of task", "Name at least one.")
    return chosen


def _window_weights(
    label: syntax.Name, given: WindowAttributes, own_shares: Mapping[str, Decimal | None]
) -> dict[str, Decimal]:
    """Tasks without a share divide what the others leave."""
    if given.serve and not given.serve.least and not given.test:
        hint = "Add `serve = …` and `test = …`."
        raise spec_error("missing", label.span, f"`{label.id}` has no tasks", hint)
    shares = _mix(given.tasks, own_shares) if given.tasks else own_shares
    span = (given.tasks or label).span
    left = 1 - sum(share for share in shares.values() if share)
    unshared = [name for name, share in shares.items() if share is None]
    if unshared and left <= 0:
        message = f"the other tasks' shares leave nothing for `{unshared[0]}`"
        raise spec_error("out-of-range", span, message, "Lower them, or give it a `share` too.")
    weights: dict[str, Decimal] = {}
    for name, share in shares.items():
        if share is None:
            weights[name] = Decimal(left) / len(unshared)
        elif share:
            weights[name] = share
    if shares and not weights:
        raise spec_error("out-of-range", span, "every task here has a share of 0%", "Raise one.")
    return weights
