"""Checking `change` blocks: each on its own, and then that the factors they name are active when needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, cast

from ...errors import suggest
from ...language import attributes, syntax
from ...language.attributes import Attributes, Flag
from ...language.blocks import Block, Form
from ...language.diagnostics import Report, SpecError, mistake
from ...language.typecheck import Scope
from ...language.types import DECIMAL, INTEGER
from ..episode import Family
from ..model import FAMILIES, Assign, Change, ExploreTimeline, Formula, Mechanism, Move, Restore, Step, Switch
from .expressions import numeric_term
from .mechanism import MechanismChecker, read_band, read_formula, read_param, read_threshold, read_weight

MAX_STEPS = 64

_FORMS = {
    "replace": Form("replace distance with speed", may="link", repeats=True),
    "reverse": Form("reverse distance", may="", repeats=True),
    "introduce": Form("introduce speed", may="", repeats=True),
    "remove": Form("remove distance", may="", repeats=True),
    "restore": Form("restore first_window", may=""),
    "switch": Form("switch risk to conjunctive", needs="name link", may="", link="to"),
    "set": Form("set limit = 60"),
}


class _Change(Attributes):
    recalibrate: Flag = False


def check_change(
    declaration: syntax.Declaration, mechanism: MechanismChecker, earlier: Sequence[str], report: Report
) -> Change:
    """A change that follows the `earlier` windows. Steps with mistakes are reported and left out."""
    block, stated, steps = Block(declaration, report, _FORMS), _Change(), []
    with report.gathering():
        stated = block.read(_Change)
    if not 0 < len(declaration.body or ()) <= MAX_STEPS:
        message = f"a change needs 1 to {MAX_STEPS} steps"
        hint = f"For instance `change {{ {'set limit = 60' if mechanism.is_formula else 'reverse any'} }}`."
        raise mistake("bad-change", declaration.label.span, message, hint)
    for statement in block.statements:
        with report.gathering():
            if isinstance(statement, syntax.Set):
                steps.append(_assign(statement, mechanism))
            elif isinstance(statement, syntax.Declaration):
                steps.append(_step(statement, mechanism, earlier))
    return Change(tuple(steps), stated.recalibrate, declaration.label.span)


def _step(line: syntax.Declaration, mechanism: MechanismChecker, earlier: Sequence[str]) -> Step:
    verb = line.kind.id
    if verb == "restore":
        return Restore(attributes.one_of(line.label, earlier, "an earlier window"), line.span)
    if mechanism.is_formula:
        hint = "Give the formula a `param` and `set` that, or write `set evidence = …`."
        raise mistake(
            "bad-change", line.kind.span, f"`{verb}` works on factors, and a formula lists none", hint
        )
    if verb == "switch":
        assert line.link is not None
        attributes.one_of(line.label, [mechanism.name], "the mechanism")
        family = attributes.one_of(line.link.target, (*FAMILIES, "any"), "a family")
        return Switch(None if family == "any" else cast(Family, family), line.span)
    factor, successor = (
        name and _factor(name, mechanism) for name in (line.label, line.link and line.link.target)
    )
    return Move(
        cast(Literal["replace", "reverse", "introduce", "remove"], verb), factor, successor, line.span
    )


def _factor(name: syntax.Name, mechanism: MechanismChecker) -> str | None:
    if name.id in mechanism.fields and name.id not in mechanism.factors:
        hint = f"Add it to the mechanism, with its direction: `factor {name.id}: rising`."
        raise mistake("unknown-name", name.span, f"`{name.id}` is a field but not a factor", hint)
    return None if name.id == "any" else attributes.one_of(name, mechanism.factors, "a factor")


def _assign(line: syntax.Set, mechanism: MechanismChecker) -> Assign:
    match line.target, mechanism.is_formula:
        case syntax.Name(_, "evidence"), True:
            return Assign(
                "evidence", "", read_formula(line.value, mechanism.scope, mechanism.fields), line.span
            )
        case syntax.Name(_, name), True if name in mechanism.params:
            whole = mechanism.params[name] == INTEGER
            if isinstance(line.value, syntax.Range):
                return Assign("param", name, read_param(line.value, whole=whole), line.span)
            scope = Scope(mechanism.scope.report, mechanism.params)
            term = numeric_term(scope, line.value, INTEGER if whole else DECIMAL)
            return Assign("param", name, Formula(term, line.value.span), line.span)
        case syntax.Name(_, "band"), False:
            return Assign("band", "", read_band(line.value), line.span)
        case syntax.Member(_, syntax.Name() as owner, syntax.Name(_, "weight" | "threshold" as what)), False:
            if name := _factor(owner, mechanism):
                value = (
                    read_weight(line.value)
                    if what == "weight"
                    else read_threshold(line.value, name, mechanism.world)
                )
                return Assign(what, name, value, line.span)
    target = line.target.span
    if mechanism.is_formula:
        hint = suggest(target.text, [*mechanism.params, "evidence"])
        raise mistake("unknown-name", target, f"`{target.text}` is not a param", hint)
    hint = "In this mechanism a change can set `FACTOR.weight`, `FACTOR.threshold` or `band`."
    raise mistake("unknown-name", target, f"`{target.text}` cannot be set", hint)


@dataclass
class _Cast:
    """What is known of the factors in one window.

    `states` has those that earlier steps settled, with None where `any` may have touched them.
    The others are as at the start. `growth` is how many more are active than at the start.
    """

    states: dict[str, bool | None]
    growth: int = 0


def follow(mechanism: Mechanism, timeline: ExploreTimeline) -> Mechanism:
    """The mechanism, with each factor that a change names made active or inactive at the start as it needs.

    Raises `SpecError` at the first step that no draw could carry out.
    """
    follower = _Follower(mechanism)
    casts = {timeline.windows[0].name: follower.cast}
    for change, window in zip(timeline.changes, timeline.windows[1:], strict=True):
        follower.cast = replace(follower.cast, states=dict(follower.cast.states))
        follower.touched = 0
        for step in change.steps:
            if isinstance(step, Restore):
                follower.cast = replace(casts[step.window], states=dict(casts[step.window].states))
            elif isinstance(step, Move):
                follower.move(step, change.named)
            elif isinstance(step, Assign) and step.what in ("weight", "threshold"):
                follower.need(step, step.owner, active=True)
        casts[window.name] = follower.cast
    return replace(mechanism, candidates=follower.candidates)


class _Follower:
    def __init__(self, mechanism: Mechanism) -> None:
        self.candidates = dict(mechanism.candidates)
        self.cast = _Cast({})
        self.touched = 0
        """How many of the active factors the current change has used."""
        self._least, self._most = mechanism.active

    def move(self, step: Move, named: Sequence[str]) -> None:
        leaves, enters = step.verb in ("replace", "remove"), step.verb in ("replace", "introduce")
        entrant = step.factor if step.verb == "introduce" else step.successor
        if step.verb != "introduce":
            self.need(step, step.factor, active=True)
        if enters:
            self.need(step, entrant, active=False)
        for name, state, moves in ((step.factor, False, leaves), (entrant, True, enters)):
            if moves and name:
                self.cast.states[name] = state
            elif moves:
                self.cast.states |= {each: None for each in self.candidates if each not in named}
        self.cast.growth += enters - leaves
        self.touched += step.verb != "remove"
        if self._most + self.cast.growth < 1:
            raise _impossible(step, "it would leave no factor", "Introduce another one first.")

    def need(self, step: Step, name: str | None, *, active: bool) -> None:
        if name is None:
            self._need_some(step, active)
        elif name not in self.cast.states and self.candidates[name].active is None:
            self._pin(step, name, active)
        elif self.cast.states.get(name, self.candidates[name].active) is (not active):
            hint = "Name an active factor, or `introduce` this one first."
            if not active:
                hint = f"Keep it in reserve with `factor {name}: … {{ active = false }}`, or name another."
            raise _impossible(step, f"`{name}` is {'not active' if active else 'active already'} there", hint)

    def _need_some(self, step: Step, active: bool) -> None:
        if active and self._most + self.cast.growth <= self.touched:
            hint = "Each `any` takes a factor that the change has not touched. Have more active."
            raise _impossible(step, "no other factor is active", hint)
        if not active and self._least + self.cast.growth >= len(self.candidates):
            hint = "Keep a factor in reserve: add `factor` lines and say how many are `active = …`."
            raise _impossible(step, "every factor is active already", hint)

    def _pin(self, step: Step, name: str, active: bool) -> None:
        self.candidates[name] = replace(self.candidates[name], active=active)
        states = [candidate.active for candidate in self.candidates.values()]
        if states.count(True) > self._most or len(states) - states.count(False) < self._least:
            cause = (
                f"the changes need too many factors to be {'active' if active else 'inactive'} at the start"
            )
            raise _impossible(step, cause, f"{'Raise' if active else 'Lower'} the mechanism's `active`.")


def _impossible(step: Step, cause: str, hint: str) -> SpecError:
    return mistake("bad-change", step.span, f"`{step.span.text}` cannot be done: {cause}", hint)
