"""Checks the `timeline`: its windows, and the changes between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Expression, Share, reader
from ...language.blocks import Block, Form
from ...language.diagnostics import Report, Span, mistake
from ...language.evaluate import evaluator
from ...language.typecheck import Scope
from ..episode import Edit, PolicyState, ServeWindow
from ..model import ServeWindowPlan
from ..policy import edited
from .rules import constant

MAX_WINDOWS = 200
MAX_TASKS = 100_000

_FORMS = {
    "window": Form("window w0 { serve = 60; test = 40 }", needs="name body"),
    "change": Form("change { set limit = 400 }", needs="body", repeats=True),
}
_VERBS = {
    "set": Form("set limit = 400"),
    "introduce": Form("introduce a_rule", may=""),
    "remove": Form("remove a_rule", may=""),
    "replace": Form("replace a_rule with another", needs="name link", may=""),
    "reverse": Form("reverse a_flag", may=""),
    "restore": Form("restore a_window", may=""),
    "switch": Form("switch a_mechanism to a_profile", needs="name link", may="", link="to"),
}
_Tasks = Annotated[int, reader(lambda node: attributes.whole(node, 0, MAX_TASKS))]


class _TimelineAttributes(Attributes):
    hidden: Share | None = None


class _WindowAttributes(Attributes):
    serve: _Tasks = 0
    test: _Tasks = 0
    tasks: Expression | None = None
    hidden: Share | None = None


@dataclass(frozen=True)
class Changeable:
    """What a change can name."""

    scope: Scope
    params: Mapping[str, types.Type]
    rules: Sequence[str]
    profiles: Mapping[str, Sequence[str]]

    def edits(
        self, line: syntax.Statement, state: PolicyState, earlier: Sequence[ServeWindow]
    ) -> Iterator[Edit]:
        """What one line of a change does to a state. `replace` and `reverse` come down to the other verbs."""
        if isinstance(line, syntax.Set):
            name = self._named(line.target, self.params, "a param")
            yield Edit("set", name, constant(line.value, self.params[name], self.scope))
        if not isinstance(line, syntax.Declaration):
            return
        match line.kind.id, line.link:
            case ((("introduce" | "remove") as verb), _):
                yield Edit(verb, self._named(line.label, self.rules, "a rule"))
            case "replace", syntax.Link(_, _, target):
                yield Edit("remove", self._named(line.label, self.rules, "a rule"))
                yield Edit("introduce", self._named(target, self.rules, "a rule"))
            case "switch", syntax.Link(_, _, target):
                name = self._named(line.label, self.profiles, "a mechanism")
                yield Edit(
                    "switch", name, profile=attributes.one_of(target, self.profiles[name], "a profile")
                )
            case "restore", _:
                windows = [window.name for window in earlier]
                yield Edit("restore", attributes.one_of(line.label, windows, "an earlier window"))
            case _:
                flags = [name for name, kind in self.params.items() if kind in (types.FLAG, types.UNKNOWN)]
                name = self._named(line.label, flags, "a param that is true or false")
                yield Edit("set", name, ir.Const(not evaluator(state.values[name])({})))

    def _named(self, node: syntax.Expr, known: Sequence[str] | Mapping[str, object], what: str) -> str:
        """A name of the right sort. One of another sort gets the verbs that suit it."""
        name = attributes.word(node).id
        advice = (
            (self.params, f"It is a param: write `set {name} = …`."),
            (
                self.rules,
                f"It is a rule: write `introduce {name}`, `remove {name}` or `replace {name} with …`.",
            ),
            (self.profiles, f"It is a mechanism: write `switch {name} to …`."),
        )
        for names, hint in advice:
            if name in names and name not in known:
                raise mistake("wrong-type", node.span, f"`{name}` is not {what}", hint)
        return attributes.one_of(node, known, what)


def lines_of(change: syntax.Declaration, report: Report) -> list[syntax.Statement]:
    """The well-formed lines of a change."""
    block = Block(change, report, _VERBS)
    for name, attribute in block.written.items():
        hint = f"Write `set {name} = …`."
        report.error("misplaced", attribute.name.span, "each line of a change starts with a verb", hint)
    return block.statements


@dataclass(frozen=True)
class ServeTimeline:
    windows: tuple[ServeWindow, ...]
    plans: tuple[ServeWindowPlan, ...]


def check_timeline(
    declaration: syntax.Declaration,
    start: PolicyState,
    names: Changeable,
    shares: Mapping[str, Decimal | None],
) -> ServeTimeline:
    """`shares` has each task's own `share`."""
    report = names.scope.report
    block, given = Block(declaration, report, _FORMS), _TimelineAttributes()
    with report.gathering():
        given = block.read(_TimelineAttributes)
    windows: list[ServeWindow] = []
    plans: list[ServeWindowPlan] = []
    state, edits, change = start, [], None
    for part in (s for s in block.statements if isinstance(s, syntax.Declaration)):
        if part.kind.id == "change":
            change = part.kind.span
            state = _change(part, state, edits, windows, names)
            continue
        windows.append(ServeWindow(part.label.id, 0, 0, state))
        with report.gathering():
            own = Block(part, report)
            sizes = own.read(_WindowAttributes)
            windows[-1] = ServeWindow(part.label.id, sizes.serve, sizes.test, state, tuple(edits))
            plans.append(_window(own, sizes, block, given.hidden, change, shares))
        edits, change = [], None
    _check_ends(block, windows, change)
    return ServeTimeline(tuple(windows), tuple(plans))


def _check_ends(block: Block, windows: Sequence[ServeWindow], pending: Span | None) -> None:
    report, at = block.report, block.owner.label.span
    if not any(isinstance(s, syntax.Declaration) and s.kind.id != "change" for s in block.owner.body or ()):
        report.error("missing", at, "this timeline has no window", f"Add `{_FORMS['window'].example}`.")
    elif pending and windows:
        report.error("misplaced", pending, "no window follows this change", "Add one, or remove the change.")
    if len(windows) > MAX_WINDOWS or sum(window.serve + window.test for window in windows) > MAX_TASKS:
        message = f"a timeline has at most {MAX_WINDOWS} windows and {MAX_TASKS:,} tasks"
        report.error("too-many", at, message, "Shorten it, and compile more episodes instead.")


def _change(
    change: syntax.Declaration,
    state: PolicyState,
    edits: list[Edit],
    earlier: Sequence[ServeWindow],
    names: Changeable,
) -> PolicyState:
    """The state after a change, whose edits are added to `edits`."""
    report, start, before = names.scope.report, state, len(names.scope.report)
    if not earlier:
        hint = "Declare the params and rules as they stand at the start."
        report.error("misplaced", change.kind.span, "no window comes before this change", hint)
    for line in lines_of(change, report):
        with report.gathering():
            for edit in names.edits(line, state, earlier):
                edits.append(edit)
                old, state = state, edited(state, edit, earlier)
                # After a mistake, the state is not the one that the author has in mind.
                if not report and _same(old, state):
                    hint = "Remove this line, or see what the earlier changes left in force."
                    report.error("no-change", line.span, f"this changes nothing: {_already(edit)}", hint)
    if not before and not report and _same(start, state):
        report.error("no-change", change.kind.span, "this change leaves the policy as it was", "Remove it.")
    return state


def _same(first: PolicyState, second: PolicyState) -> bool:
    def meaning(state: PolicyState) -> object:
        return state.active, state.profiles, {name: evaluator(v)({}) for name, v in state.values.items()}

    return meaning(first) == meaning(second)


def _already(edit: Edit) -> str:
    return {
        "set": f"`{edit.name}` has this value already",
        "introduce": f"`{edit.name}` is active already",
        "remove": f"`{edit.name}` is not active",
        "switch": f"`{edit.profile}` is in force already",
        "restore": f"the policy of `{edit.name}` is in force already",
    }[edit.verb]


def _window(
    block: Block,
    given: _WindowAttributes,
    timeline: Block,
    hidden: Decimal | None,
    change: Span | None,
    shares: Mapping[str, Decimal | None],
) -> ServeWindowPlan:
    label = block.owner.label
    if not given.serve and not given.test:
        raise mistake("missing", label.span, f"`{label.id}` has no tasks", "Add `serve = …` and `test = …`.")
    quota = block.written.get("hidden") or timeline.written.get("hidden") or label
    weights = _weights(_mix(given.tasks, shares) if given.tasks else shares, (given.tasks or label).span)
    return ServeWindowPlan(
        label.span, change, weights, hidden if given.hidden is None else given.hidden, quota.span
    )


def _mix(node: syntax.Expr, shares: Mapping[str, Decimal | None]) -> dict[str, Decimal | None]:
    """`[a, b]`, or `mix(a = 70%, b)` for other shares than the tasks' own."""
    mixed = isinstance(node, syntax.Call) and node.function.id == "mix"
    chosen: dict[str, Decimal | None] = {}
    for item in (
        node.written if isinstance(node, syntax.Call) and mixed else attributes.items(node, lambda n: n)
    ):
        weighed = isinstance(item, syntax.Attribute)
        name = attributes.one_of(item.name if weighed else item, shares, "a task")
        if name in chosen:
            raise mistake("duplicate", item.span, f"`{name}` is listed twice", "Write `mix(a = 70%, b)`.")
        chosen[name] = attributes.share(item.value) if weighed else None if mixed else shares[name]
    if not chosen:
        raise mistake("missing", node.span, "this window has no kind of task", "Name at least one.")
    return chosen


def _weights(shares: Mapping[str, Decimal | None], span: Span) -> dict[str, Decimal]:
    """Tasks without a share divide what the others leave."""
    left = 1 - sum(share for share in shares.values() if share)
    unshared = [name for name, share in shares.items() if share is None]
    if unshared and left <= 0:
        message = f"the other tasks' shares leave nothing for `{unshared[0]}`"
        raise mistake("out-of-range", span, message, "Lower them, or give it a `share` too.")
    weights = {
        name: Decimal(left) / len(unshared) if s is None else s for name, s in shares.items() if s != 0
    }
    if shares and not weights:
        raise mistake("out-of-range", span, "every task here has a share of 0%", "Raise one.")
    return weights
