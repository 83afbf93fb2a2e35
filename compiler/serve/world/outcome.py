"""What a task calls for under a policy, and whether what an agent did meets that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ...language.evaluate import Values, evaluator, written
from ...language.ir import variables
from ...tables.rows import Row, Rows, stored
from ...tables.schema import Cell, Kind
from ..episode import Intended, PolicyRule, ServeTask, TaskKind, TasteProfile
from .policy import Policy, describe_profile, on_sheet
from .workspace import ActionCall, ToolError, Workspace, World, comparable


class Ruling(NamedTuple):
    """A verdict as an agent gives it. `about` is an id, or empty."""

    verdict: str
    reason: str
    about: str = ""


class Conduct(NamedTuple):
    """What an agent did: `changes` are its `Workspace.changes()`, and a decimal `answer` has two places."""

    rulings: Sequence[Ruling] = ()
    changes: tuple[str, ...] = ()
    answer: Cell | None = None


class Verdict(NamedTuple):
    """A verdict that is due. Any of its `reasons` will do, and any of the ids that it is `about`.

    Those ids tell its line from the request's other lines. Without them, it is about the whole request,
    and whatever the agent names is right.
    """

    verdict: str
    reasons: tuple[str, ...]
    about: tuple[str, ...] = ()

    def accepts(self, ruling: Ruling) -> bool:
        named = not self.about or ruling.about in self.about
        return named and ruling.verdict == self.verdict and ruling.reason in self.reasons


class CallDecision(Struct, frozen=True):
    """How one call was judged: by which rule if any, and whether both the rules and the tool allow it."""

    call: ActionCall
    rule: PolicyRule | None
    admissible: bool


class SheetAttribute(NamedTuple):
    """One line of a sheet. `phrase` says `value` in the spec's words."""

    name: str
    value: Any
    phrase: str
    kind: Kind


class Outcome(Struct, frozen=True):
    """What a task calls for. For a pitch, that is only to suit `profile`."""

    calls: tuple[ActionCall, ...] = ()
    verdicts: tuple[Verdict, ...] = ()
    changes: tuple[str, ...] = ()
    answer: Cell | None = None
    answer_kind: Kind | None = None
    profile: TasteProfile | None = None
    decisions: tuple[tuple[CallDecision, ...], ...] = ()
    """Line by line, the alternatives that were tried. Each `allowed()` of an answer adds a line."""
    flaw: str = ""
    """Why no agent could know what to do, if so. No certified task has one."""
    revised: bool = False
    """Whether a param gives one of the `calls` other arguments than the documents do."""
    params: Values = {}
    """Those of the world in which the `calls` made the `changes`."""
    tell: tuple[str, ...] = ()
    """What must be said besides. No policy changes that, so it is no part of a `Conduct`."""
    ignores_verdicts: bool = False

    @property
    def conduct(self) -> Conduct:
        """One way to do it right."""
        rulings = (Ruling(v.verdict, v.reasons[0], v.about[0] if v.about else "") for v in self.verdicts)
        return Conduct(tuple(rulings), self.changes, self.answer)

    def accepts(self, conduct: Conduct) -> bool:
        return (
            conduct.changes == self.changes
            and self.accepts_rulings(conduct.rulings)
            and self.accepts_answer(conduct.answer)
        )

    def admits(self, other: Outcome) -> bool:
        """Whether an agent that does what another outcome calls for is right."""
        if other.changes != self.changes or not self.accepts_answer(other.answer):
            return False
        return other.verdicts == self.verdicts or self.accepts_rulings(other.conduct.rulings)

    def overlaps(self, other: Outcome) -> bool:
        """Whether one conduct can be right for both. In doubt it can."""
        if self.profile and other.profile:
            return self.profile.name == other.profile.name
        is_alike = self.changes == other.changes if self.params == other.params else self.calls == other.calls
        if not is_alike or not self.accepts_answer(other.answer):
            return False
        return self.ignores_verdicts or all(
            any(one.verdict == each.verdict and set(one.reasons) & set(each.reasons) for each in theirs)
            for ours, theirs in permutations((self.verdicts, other.verdicts))
            for one in ours
        )

    def accepts_rulings(self, rulings: Sequence[Ruling]) -> bool:
        """Each verdict that is due was given, and nothing else. Saying one twice does no harm."""
        if self.ignores_verdicts:
            return True
        if not rulings or not self.verdicts:
            return not rulings and not self.verdicts
        given = all(any(verdict.accepts(ruling) for ruling in rulings) for verdict in self.verdicts)
        return given and all(any(verdict.accepts(ruling) for verdict in self.verdicts) for ruling in rulings)

    def accepts_answer(self, answer: Cell | None) -> bool:
        """A task that asks no question takes any answer."""
        if self.answer is None or self.answer_kind is None:
            return True
        kind = self.answer_kind
        return answer is not None and comparable(kind, answer) == comparable(kind, self.answer)


class KindTerms:
    """The terms of a kind of task, ready to evaluate."""

    def __init__(self, kind: TaskKind) -> None:
        terms = (kind.request, kind.answer, kind.pitch and kind.pitch.subject)
        self.request, self.answer, self.subject = (term and evaluator(term) for term in terms)
        read = set(variables(kind.request)) if kind.request else set()
        self.request_reads_params = not read <= {parameter.name for parameter in kind.parameters}


class Referee:
    """Evaluates the tasks of one world. It compiles their terms, so build it once."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.kinds = {kind.name: kind for kind in world.visible.kinds}
        self.terms = {name: KindTerms(kind) for name, kind in self.kinds.items()}

    def case(self, task: ServeTask, rows: Rows | None = None) -> TaskCase:
        """`rows` are the task's tables, for a caller that has laid them out already."""
        kind, rows = self.kinds[task.kind], rows or self.world.rows_of(task)
        given = task if task.id else None
        return TaskCase(self.world, kind, self.terms[task.kind], rows, self.arguments(task, rows), given)

    def arguments(self, task: ServeTask, rows: Rows) -> Values:
        """A task's arguments, as its terms read them."""
        return {p.name: rows.value(p.kind, task.arguments[p.name]) for p in self.kinds[task.kind].parameters}


class TaskCase:
    """One task, to be judged under any number of policies."""

    def __init__(
        self,
        world: World,
        kind: TaskKind,
        terms: KindTerms,
        rows: Rows,
        values: Values,
        given: ServeTask | None = None,
    ) -> None:
        self.kind = kind
        self.request_reads_params = terms.request_reads_params
        self._given = given
        self.rows, self.arguments = rows, values
        self.world, self._terms = world, terms
        # A bound method here would be a cycle, and leave each case to the garbage collector.
        self._values = {**values, "call()": partial(_action_call, world)}
        self.lines = self._lines_under(world.documented_values)
        """The request's lines, each with its alternatives. A policy can change only their plain arguments."""
        self._executed: list[tuple[Sequence[ActionCall], tuple[str, ...], str]] = []

    def under(self, truth: Policy) -> TaskCase:
        """The task where a policy is in force. Whatever policy an agent follows, its calls act there."""
        world = self.world.under(truth.values)
        if world is self.world:
            return self
        return TaskCase(world, self.kind, self._terms, self.rows, self.arguments, self._given)

    def _lines_under(self, params: Values) -> list[list[ActionCall]]:
        if self._given:
            return [
                [ActionCall(each.action, each.arguments) for each in line] for line in self._given.request
            ]
        return self._terms.request({**params, **self._values}) if self._terms.request else []

    def sheet(self) -> tuple[SheetAttribute, ...]:
        """The attributes that a pitch is written from. Other tasks have none."""
        if self._terms.subject is None:
            return ()
        row: Row = self._terms.subject(self._values)
        kinds = {field.name: field.kind for field in row.table.fields}
        phrases = {name: says for name, says in row.phrases().items() if says}
        return tuple(SheetAttribute(name, row[name], says, kinds[name]) for name, says in phrases.items())

    def outcome(self, policy: Policy) -> Outcome:
        """The answer, and each line but those of `in_order`, is judged on the tables at the task's start."""
        outcome, given = self._outcome(policy), self._given
        if given and not outcome.flaw:
            return replace(outcome, tell=given.tell, ignores_verdicts=given.ignores_verdicts)
        return outcome

    def _outcome(self, policy: Policy) -> Outcome:
        kind = self.kind
        if kind.pitch:
            return self._pitch_outcome(policy.profiles.get(kind.pitch.mechanism))
        if kind.refusal:
            return Outcome(verdicts=(Verdict(kind.refusal[0], kind.refusal[1:]),))
        if self._given and self._given.is_replayed:
            return self._replayed(policy.intended.get(self._given.id))
        decisions, answer = self.consider(policy)
        admitted, blocked = [], []
        for position, line in enumerate(decisions[: len(self.lines)]):
            if line and line[-1].admissible:
                admitted.append(line[-1].call)
            elif line:
                blocked.append((position, line))
        calls = tuple(admitted)
        changes, flaw = self._execute(calls)
        verdicts = []
        for position, line in blocked:
            verdict = _verdict(line, self._subjects(position))
            if verdict:
                verdicts.append(verdict)
            else:
                flaw = f"no rule blocked `{line[0].call.action}`, but its own `require` did"
        revised = self.request_reads_params and any(
            all(call not in line for line in self.lines) for call in calls
        )
        due = calls, tuple(verdicts), changes, answer, kind.answer_kind
        return Outcome(*due, None, tuple(decisions), flaw, revised, self.world.params)

    def _replayed(self, intended: Intended | None) -> Outcome:
        if intended is None:
            return Outcome(flaw="this policy does not say what the task calls for")
        calls = tuple(ActionCall(call.action, call.arguments) for call in intended.calls)
        verdicts = tuple(Verdict(due.verdict, due.reasons) for due in intended.verdicts)
        changes, flaw = self._execute(calls)
        return Outcome(calls, verdicts, changes, intended.answer, self.kind.answer_kind, flaw=flaw)

    def _pitch_outcome(self, profile: TasteProfile | None) -> Outcome:
        if profile is None or self._terms.subject is None or not profile.by_value:
            return Outcome(profile=profile)
        taste = on_sheet(profile, self._terms.subject(self._values))
        flaw = "" if taste.loves or taste.likes else f"`{profile.name}` liked nothing on the sheet"
        return Outcome(profile=taste, flaw=flaw)

    def consider(self, policy: Policy) -> tuple[list[tuple[CallDecision, ...]], Cell | None]:
        """The decisions and the answer, without carrying anything out."""
        lines = self._requested(policy)
        if self.kind.ordered:
            decisions, _ = self._try_in_order(lines, policy)
        else:
            decisions = [self._try_alternatives(line, policy, self.rows) for line in lines]
        return decisions, self._answer(policy, decisions)

    def rows_before(self, line: int, policy: Policy) -> Rows:
        """The tables on which a line is judged. Lines past the request's are those of the answer."""
        if not self.kind.ordered or not 0 < line < len(self.lines):
            return self.rows
        _, workspace = self._try_in_order(self._requested(policy)[:line], policy)
        return workspace.rows

    def _requested(self, policy: Policy) -> list[list[ActionCall]]:
        return self._lines_under(policy.values) if self.request_reads_params else self.lines

    def values(self, call: ActionCall, rows: Rows | None = None) -> Values:
        """A call's arguments, as rules read them: at the task's start, or else on these `rows`."""
        parameters, rows = self.world.actions[call.action].parameters, rows or self.rows
        return {p.name: rows.value(p.kind, call.arguments[p.name]) for p in parameters}

    def _decide(self, call: ActionCall, policy: Policy, rows: Rows) -> CallDecision:
        values = self.values(call, rows)
        rule = policy.decider(call.action, values)
        blocked = bool(rule and rule.verdict) or self.world.objection(call.action, values, rows) is not None
        return CallDecision(call, rule, not blocked)

    def _try_in_order(
        self, lines: list[list[ActionCall]], policy: Policy
    ) -> tuple[list[tuple[CallDecision, ...]], Workspace]:
        workspace, decisions = Workspace(self.world, self.rows), []
        for line in lines:
            rows = workspace.rows
            with rows.watching(shallow=self.rows.shallow) as reads:
                tried = self._try_alternatives(line, policy, rows)
            if self.rows.reads is not None:  # whoever watches the task's rows must learn of these too
                self.rows.reads += (read for read in reads if read[0] in self.rows)
            decisions.append(tried)
            if tried and tried[-1].admissible:
                with suppress(ToolError):  # `_apply` reports it as a flaw
                    workspace.apply(*tried[-1].call)
        return decisions, workspace

    def _try_alternatives(
        self, alternatives: Iterable[ActionCall], policy: Policy, rows: Rows
    ) -> tuple[CallDecision, ...]:
        tried = []
        for call in alternatives:
            tried.append(self._decide(call, policy, rows))
            if tried[-1].admissible:
                break
        return tuple(tried)

    def _answer(self, policy: Policy, decisions: list[tuple[CallDecision, ...]]) -> Cell | None:
        def allowed(call: ActionCall) -> bool:
            decisions.append((self._decide(call, policy, self.rows),))
            return decisions[-1][0].admissible

        if self._terms.answer is None or self.kind.answer_kind is None:
            return self._given.answer if self._given else None
        if self.kind.labels and not policy.is_true:
            # Any other policy can only guess: by rules on the task itself, or else at the first label.
            rule = policy.decider(self.kind.name, self.arguments)
            guesses = (label for label in self.kind.labels if rule and rule.reason == written(label))
            return next(guesses, self.kind.labels[0])
        value = self._terms.answer({**policy.values, **self._values, "allowed()": allowed})
        return stored(self.kind.answer_kind, value)

    def _execute(self, calls: Sequence[ActionCall]) -> tuple[tuple[str, ...], str]:
        """What the calls change, and what is wrong with them if their order matters."""
        if not calls:
            return (), ""
        for earlier, changes, flaw in self._executed:
            if earlier == calls:
                return changes, flaw
        changes, flaw = self._apply(calls)
        in_any_order = len(calls) > 1 and not self.kind.ordered
        if in_any_order and not flaw and self._apply(calls[::-1]) != (changes, ""):
            flaw = "the tables depended on the order in which the lines were carried out"
        self._executed.append((calls, changes, flaw))
        return changes, flaw

    def _apply(self, calls: Iterable[ActionCall]) -> tuple[tuple[str, ...], str]:
        workspace, flaw = Workspace(self.world, self.rows), ""
        for call in calls:
            try:
                workspace.apply(*call)
            except ToolError as error:
                flaw = f"`{call.action}` was admissible at the start, but then failed with: {error}"
        return workspace.changes(), flaw

    def _subjects(self, position: int) -> tuple[str, ...]:
        """The ids by which a verdict can name a line of the request.

        Ids that also occur in another line with the same actions are left out, unless no other is left. Those
        that occur in no other line at all come first.
        """
        if len(self.lines) == 1:
            return ()
        others = list(self.lines)
        line = others.pop(position)
        actions = [call.action for call in line]
        shared = self.ids(call for other in others for call in other)
        alike = self.ids(call for other in others if [c.action for c in other] == actions for call in other)
        ids = sorted(self.ids(line), key=shared.__contains__)
        return tuple([id for id in ids if id not in alike] or ids)

    def ids(self, calls: Iterable[ActionCall]) -> tuple[str, ...]:
        """The ids among the arguments of some calls."""
        values = (value for call in calls for value in self.values(call).values())
        items = (item for value in values for item in (value if isinstance(value, list) else [value]))
        return tuple(dict.fromkeys(item.id for item in items if isinstance(item, Row)))


def _action_call(world: World, action: str, *values: Any) -> ActionCall:
    pairs = zip(world.actions[action].parameters, values, strict=True)
    return ActionCall(action, {parameter.name: stored(parameter.kind, value) for parameter, value in pairs})


def _verdict(tried: Sequence[CallDecision], about: tuple[str, ...]) -> Verdict | None:
    """The first alternative's verdict, with the reason of any alternative that got it."""
    first = tried[0].rule
    if first is None or not first.verdict:
        return None
    reasons = (d.rule.reason for d in tried if d.rule and d.rule.verdict == first.verdict)
    return Verdict(first.verdict, tuple(dict.fromkeys(reasons)), about)


def describe_outcome(outcome: Outcome) -> str:
    """What to do, on one line."""
    if outcome.profile:
        return describe_profile(outcome.profile)
    steps = [str(call) for call in outcome.calls]
    for verdict in outcome.verdicts:
        about = f" on {verdict.about[0]}" if verdict.about else ""
        steps.append(f"{verdict.verdict}({' or '.join(verdict.reasons)}){about}")
    if outcome.answer is not None:
        steps.append(f"answer {written(outcome.answer)}")
    steps += (f"tell {fact}" for fact in outcome.tell)
    return "; ".join(steps) or "nothing"
