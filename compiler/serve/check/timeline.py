"""Checks the `timeline`: its windows, and the changes between them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from ...language import attributes, syntax, types
from ...language.blocks import Block
from ...language.diagnostics import Report, Span, spec_error
from ...language.typecheck import Scope
from ...timeline.check import TimelineBlock, name_or_any
from ...timeline.lengths import Length, fit_lengths
from ...timeline.model import WindowPlan
from ...timeline.priors import without_prior
from ..episode import PolicyState, ServeWindow
from ..model import QUOTAS, NumberRange, ParamValue, ServeWindowPlan
from .rules import constant
from .timeline_forms import MAX_TASKS, NO_TASKS, WINDOW, TimelineAttributes, WindowAttributes

_LARGEST_END = 10**15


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
            return name, _number_range(line.value, whole=wanted == types.INTEGER)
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


def _number_range(node: syntax.Range, *, whole: bool) -> NumberRange:
    if whole:
        return NumberRange(
            *attributes.bounds(node, lambda end: attributes.whole(end, -_LARGEST_END, _LARGEST_END))
        )
    return NumberRange(*attributes.bounds(node))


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
    block, given = TimelineBlock(declaration, report, WINDOW.example), TimelineAttributes()
    block.require_window()
    with report.gathering():
        given = block.read(TimelineAttributes)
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
            plans.append(_window(own, sizes, block, given.hidden, change, shares))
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


def _window(
    block: Block,
    given: WindowAttributes,
    timeline: Block,
    hidden: Decimal | None,
    change: Span | None,
    shares: Mapping[str, Decimal | None],
) -> ServeWindowPlan:
    label = block.owner.label
    if given.serve and not given.serve.least and not given.test:
        raise spec_error(
            "missing", label.span, f"`{label.id}` has no tasks", "Add `serve = …` and `test = …`."
        )
    quota = block.written.get("hidden") or timeline.written.get("hidden") or label
    weights = _weights(_mix(given.tasks, shares) if given.tasks else shares, (given.tasks or label).span)
    return ServeWindowPlan(
        label.span, change, weights, hidden if given.hidden is None else given.hidden, quota.span
    )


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


def _weights(shares: Mapping[str, Decimal | None], span: Span) -> dict[str, Decimal]:
    """Tasks without a share divide what the others leave."""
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
