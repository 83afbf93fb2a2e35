"""What the steps of a change can name, and whether the factors that they name are active when needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...errors import suggest
from ...language import attributes, syntax
from ...language.attributes import Flag
from ...language.descriptions import ANY, Takes, expression, words
from ...language.diagnostics import Report, SpecError, spec_error
from ...language.typecheck import Scope
from ...language.types import DECIMAL, INTEGER, Type
from ...timeline.check import name_or_any
from ...timeline.forms import EARLIER_WINDOW, ChangeAttributes, change_form, verb_form
from ...timeline.model import ChangeStep, RejectedSample, impossible
from ...timeline.priors import without_prior
from ..expressions import numeric_term
from ..model import FAMILIES, ExploreTimeline, Formula, Interval, Mechanism, Setting
from .fields import read_typical
from .mechanism import (
    FAMILY_WORDS,
    MechanismChecker,
    read_band,
    read_formula,
    read_param,
    read_threshold,
    read_weight,
)


class _ExploreChangeAttributes(ChangeAttributes):
    recalibrate: Flag = False
    """Fits the quartiles of the evidence again, which otherwise only `introduce`, `remove` and `switch` do. A
    formula whose change shifts all its values usually needs it."""


_A_FACTOR = Takes("a factor", ANY, ("factor",))
_SETTABLE = words(band="A lexicographic mechanism's band.", evidence="Another formula.")
_SETTABLE_PARTS = words(
    weight="A factor's weight. The other weights are scaled to fit.",
    threshold="A factor's threshold.",
    typical="A field's typical range. The cases shift, and the rule stays.",
)
CHANGE = change_form(
    verb_form(
        "set",
        "Gives `FACTOR.weight`, `FACTOR.threshold` or `band` a number or a range, or `FIELD.typical` a "
        "range. In a formula, it gives a param a range or an expression over params such as `-p`, or sets "
        "`evidence`.",
        name=Takes("a target", _SETTABLE, ("field", "param")),
        member=Takes("a part", _SETTABLE_PARTS),
        value=expression("a value", "param", "field"),
    )
    | verb_form(
        "redraw",
        "Gives a formula's param another value from its type or range.",
        name=Takes("a param", ANY, ("param",)),
    )
    | verb_form("introduce", "Makes one more factor active.", name=_A_FACTOR)
    | verb_form("remove", "Makes a factor inactive.", name=_A_FACTOR)
    | verb_form(
        "replace",
        "An inactive factor takes an active one's place, and its weight unless it states one. A successor "
        "that is left out is sampled for each episode.",
        name=_A_FACTOR,
        link=_A_FACTOR,
    )
    | verb_form("reverse", "Makes a factor point the other way.", name=_A_FACTOR)
    | verb_form(
        "switch",
        "Puts the same factors in another family.",
        name=Takes("the mechanism", ANY, ("mechanism",)),
        link=Takes("a family", FAMILY_WORDS | ANY),
    )
    | verb_form(
        "restore",
        "Brings back the rule and the typical ranges of an earlier window. `restore any` takes one that "
        "differs from the present.",
        name=EARLIER_WINDOW,
    ),
    _ExploreChangeAttributes,
)


class RuleVocabulary:
    """Explore's `ChangeVocabulary`: the factors of a mechanism, or the params of a formula."""

    flags = _ExploreChangeAttributes.model_fields.keys() - ChangeAttributes.model_fields

    def __init__(self, mechanism: MechanismChecker) -> None:
        self._mechanism = mechanism

    @property
    def params(self) -> Mapping[str, Type]:
        return self._mechanism.params

    def operand(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        if line.kind.id == "redraw":
            return self._redrawn(line, name)
        self._require_factors(line)
        if line.kind.id == "reverse" and name.id in self._mechanism.irreversible:
            hint = "Reverse another factor, or take this one out of the mechanism's `irreversible`."
            raise spec_error("bad-change", name.span, f"`{name.id}` is irreversible", hint)
        return self._factor(name)

    def alternative(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        self._require_factors(line)
        name_or_any(line.label, [self._mechanism.name], "the mechanism")
        return name_or_any(name, FAMILIES, "a family")

    def assignment(self, line: syntax.Set, report: Report) -> tuple[str, Setting]:
        if isinstance(line.target, syntax.Member) and line.target.field.id == "typical":
            return self._shift(line.target.row, line.value)
        if self._mechanism.is_formula:
            return self._formula_assignment(line, report)
        match line.target:
            case syntax.Name(_, "band"):
                return "", Setting("band", read_band(line.value))
            case syntax.Member(_, syntax.Name() as owner, syntax.Name(_, "weight" | "threshold" as what)):
                name = self._factor(owner)
                if name and what == "weight":
                    return name, Setting(what, read_weight(line.value))
                if name:
                    return name, Setting(what, read_threshold(line.value, name, self._mechanism.world))
        hint = "Here a change can set `FACTOR.weight`, `FACTOR.threshold`, `band` or `FIELD.typical`."
        raise spec_error("unknown-name", line.target.span, f"`{line.target.span.text}` cannot be set", hint)

    def _shift(self, owner: syntax.Expr, value: syntax.Expr) -> tuple[str, Setting]:
        name, world = attributes.one_of(owner, self._mechanism.fields, "a field"), self._mechanism.world
        if all(field.name != name for field in world.fields):
            raise SpecError([])  # The field's own error is reported.
        typical = read_typical(value, world.field(name))
        return name, Setting("typical", Interval(*typical))

    def _formula_assignment(self, line: syntax.Set, report: Report) -> tuple[str, Setting]:
        mechanism = self._mechanism
        match line.target:
            case syntax.Name(_, "evidence"):
                scope = replace(mechanism.scope, report=report)
                return "", Setting("evidence", read_formula(line.value, scope, mechanism.fields))
            case syntax.Name(_, name) if name in mechanism.params:
                whole = mechanism.params[name] == INTEGER
                if isinstance(line.value, syntax.Range):
                    return name, Setting("param", read_param(line.value, whole=whole))
                term = numeric_term(
                    Scope(report, mechanism.params), line.value, INTEGER if whole else DECIMAL
                )
                return name, Setting("param", Formula(term, line.value.span))
        target = line.target.span
        hint = suggest(target.text, [*mechanism.params, "evidence"])
        raise spec_error("unknown-name", target, f"`{target.text}` is not a param", hint)

    def _redrawn(self, line: syntax.Declaration, name: syntax.Name) -> str | None:
        if not self._mechanism.is_formula:
            message = "`redraw` works on params, and only a formula has them"
            hint = "Write `replace any with any`, `reverse any` or `set FACTOR.weight = 0.2..0.6`."
            raise spec_error("bad-change", line.kind.span, message, hint)
        if name.id in self._mechanism.fixed_params:
            raise without_prior(name)
        return name_or_any(name, self._mechanism.params, "a param")

    def _require_factors(self, line: syntax.Declaration) -> None:
        if self._mechanism.is_formula:
            message = f"`{line.kind.id}` works on factors, and a formula lists none"
            hint = "Give the formula a `param` and `set` that, or write `set evidence = …`."
            raise spec_error("bad-change", line.kind.span, message, hint)

    def _factor(self, name: syntax.Name) -> str | None:
        if name.id in self._mechanism.fields and name.id not in self._mechanism.factors:
            hint = f"Add it to the mechanism, with its direction: `factor {name.id}: rising`."
            raise spec_error("unknown-name", name.span, f"`{name.id}` is a field but not a factor", hint)
        return name_or_any(name, self._mechanism.factors, "a factor")


def pin_factors(mechanism: Mechanism, timeline: ExploreTimeline) -> Mechanism:
    """The mechanism, with each factor that a change names made active or inactive at the start as it needs.

    Raises `SpecError` at the first step that no sample could carry out.
    """
    tracker = _ActivityTracker(mechanism)
    try:
        for window in timeline.windows:
            for change in window.changes:
                tracker.follow(change.steps, change.named)
            tracker.remember(window.name)
    except RejectedSample as rejection:
        raise rejection.as_error() from None
    return replace(mechanism, candidates=tracker.candidates)


class _ActivityTracker:
    """Follows what is known of the factors from one window to the next."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.candidates = dict(mechanism.candidates)
        self._states: dict[str, bool | None] = {}
        """What earlier steps settled, or None where `any` may have. The other factors are as at the start."""
        self._growth = 0
        """How many more are active than at the start."""
        self._windows: dict[str | None, tuple[dict[str, bool | None], int]] = {}
        self._touched = 0
        """How many of the active factors the current change has used."""
        self._least, self._most = mechanism.active

    def remember(self, window: str) -> None:
        self._windows[window] = self._states.copy(), self._growth

    def follow(self, steps: Sequence[ChangeStep[Setting]], named: Sequence[str]) -> None:
        self._touched = 0
        for step in steps:
            if step.verb == "restore" and step.name is None:
                self._states = dict.fromkeys(self.candidates)
            elif step.verb == "restore":
                states, self._growth = self._windows[step.name]
                self._states = states.copy()
            elif step.verb in ("replace", "reverse", "introduce", "remove"):
                self._move(step, named)
            elif step.value and step.value.what in ("weight", "threshold"):
                self._need(step, step.name, active=True)

    def _move(self, step: ChangeStep[Setting], named: Sequence[str]) -> None:
        leaves, enters = step.verb in ("replace", "remove"), step.verb in ("replace", "introduce")
        entrant = step.name if step.verb == "introduce" else step.target
        if step.verb != "introduce":
            self._need(step, step.name, active=True)
        if enters:
            self._need(step, entrant, active=False)
        if leaves:
            self._settle(step.name, named, active=False)
        if enters:
            self._settle(entrant, named, active=True)
        if step.verb != "remove":
            self._touched += 1
        if self._most + self._growth < 1:
            raise impossible(step, "it would leave no factor", "Introduce another one first.")

    def _settle(self, name: str | None, named: Sequence[str], *, active: bool) -> None:
        self._growth += 1 if active else -1
        if name:
            self._states[name] = active
        else:
            self._states |= {each: None for each in self.candidates if each not in named}

    def _need(self, step: ChangeStep[Setting], name: str | None, *, active: bool) -> None:
        if name is None:
            self._need_some(step, active)
            return
        if name not in self._states and self.candidates[name].active is None:
            self._pin(step, name, active)
            return
        known = self._states.get(name, self.candidates[name].active)
        if active and known is False:
            hint = "Name an active factor, or `introduce` this one first."
            raise impossible(step, f"`{name}` is not active there", hint)
        if not active and known is True:
            hint = f"Keep it in reserve with `factor {name}: … {{ active = false }}`, or name another."
            raise impossible(step, f"`{name}` is active already there", hint)

    def _need_some(self, step: ChangeStep[Setting], active: bool) -> None:
        if active and self._most + self._growth <= self._touched:
            hint = "Each `any` takes a factor that the change has not touched. Have more active."
            raise impossible(step, "no other factor is active", hint)
        if not active and self._least + self._growth >= len(self.candidates):
            hint = "Keep a factor in reserve: add `factor` lines and say how many are `active = …`."
            raise impossible(step, "every factor is active already", hint)

    def _pin(self, step: ChangeStep[Setting], name: str, active: bool) -> None:
        self.candidates[name] = replace(self.candidates[name], active=active)
        states = [candidate.active for candidate in self.candidates.values()]
        if states.count(True) > self._most or len(states) - states.count(False) < self._least:
            state, remedy = ("active", "Raise") if active else ("inactive", "Lower")
            cause = f"the changes need too many factors to be {state} at the start"
            raise impossible(step, cause, f"{remedy} the mechanism's `active`.")
