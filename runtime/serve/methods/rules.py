"""The method `rules`: the model keeps explicit, dated rules, and tests them against each new score.

After each block the model is shown its rules and the new tasks. It says which tasks bear each rule out and
which contradict it, which rules to retire, and which to add. The bookkeeping is done here, so that it cannot
drift as rewritten notes do: a rule's text and date never change, its evidence is tasks that the model was
shown, and a rule that keeps failing is retired whatever the model thinks of it.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from pydantic import PositiveInt

from ....eventlog.encoding import safe
from ....eventlog.messages import Message, Reply
from ....eventlog.serve.records import ServeBriefing
from ....prompts import Prompts
from ...core.method import Record
from ...replies.verdicts import Unreadable, only_object
from .built_in import BuiltIn

_RULE_CHARACTERS = 400
_FAILURES_TO_RETIRE = 2
_RETIRED_SHOWN = 8
_UNEXPLAINED_KEPT = 8


class _RuleTest(Struct):
    rule: int
    supported_by: list[int] = []
    contradicted_by: list[int] = []


class _NewRule(Struct):
    text: str
    evidence: list[int] = []


class _Revision(Struct):
    """The model's reply. Tasks are named by their times, and rules by their numbers."""

    tests: list[_RuleTest] = []
    retire: list[int] = []
    add: list[_NewRule] = []


@dataclass
class LearnedRule:
    number: int
    text: str
    added_at: int
    supported_by: list[int]
    contradicted_by: list[int] = field(default_factory=list)
    retired_at: int | None = None

    @property
    def keeps_failing(self) -> bool:
        """One contradiction may be a noisy score. Several with no support since are a change."""
        failures = [time for time in self.contradicted_by if time > self.supported_by[-1]]
        return len(failures) >= _FAILURES_TO_RETIRE


@dataclass
class Rulebook:
    active: dict[int, LearnedRule] = field(default_factory=dict)
    retired: list[LearnedRule] = field(default_factory=list)
    unexplained: list[Record] = field(default_factory=list)
    """The latest tasks that lost points and support no rule. A pattern may take several blocks to show."""

    def revise(self, revision: _Revision, shown: Collection[int], now: int) -> None:
        for test in revision.tests:
            if rule := self.active.get(test.rule):
                against = {time for time in test.contradicted_by if time in shown}
                support = {time for time in test.supported_by if time in shown}
                rule.contradicted_by = sorted({*rule.contradicted_by, *against})
                rule.supported_by = sorted({*rule.supported_by, *(support - against)})
        for rule in list(self.active.values()):
            if rule.number in revision.retire or rule.keeps_failing:
                self.retire(rule, now)
        for new in revision.add:
            text = " ".join(new.text.split())[:_RULE_CHARACTERS]
            evidence = sorted({time for time in new.evidence if time in shown})
            if text and evidence and all(text != rule.text for rule in self.active.values()):
                number = len(self.active) + len(self.retired) + 1
                self.active[number] = LearnedRule(number, text, now, evidence)

    def retire(self, rule: LearnedRule, now: int) -> None:
        rule.retired_at = now
        self.retired.append(self.active.pop(rule.number))


class Rules(BuiltIn):
    """Beyond `most` rules, those that have gone longest without support are retired."""

    block = 4
    needs_model = True

    def __init__(self, prompts: Prompts, *, most: PositiveInt = 30) -> None:
        super().__init__(prompts)
        self._most = most

    def start(self) -> Rulebook:
        return Rulebook()

    async def update(self, state: Rulebook, records: Sequence[Record]) -> Rulebook:
        render, shown, now = self._prompts.render, [*state.unexplained, *records], records[-1].task.time
        system = render("serve/rules_system.j2", role=records[0].task.role, characters=_RULE_CHARACTERS)
        rules = render("serve/rules_review.j2", active=self._lines(state), retired=self._retired_lines(state))
        texts = (rules, *(record.text for record in shown), render("serve/rules_ask.j2"))
        reply = await self.chat([Message("system", system), *(Message("user", text) for text in texts)])

        state.revise(_revision_in(reply), {record.task.time for record in shown}, now)
        by_last_support = sorted(state.active.values(), key=lambda rule: rule.supported_by[-1])
        for rule in by_last_support[: -self._most]:
            state.retire(rule, now)
        explained = {time for rule in state.active.values() for time in rule.supported_by}
        unexplained = [each for each in shown if each.score < 100 and each.task.time not in explained]
        state.unexplained = unexplained[-_UNEXPLAINED_KEPT:]
        return state

    def context(self, state: Rulebook, task: ServeBriefing) -> list[str]:
        return [self._prompts.render("serve/rules.j2"), *self._lines(state)] if state.active else []

    def _lines(self, state: Rulebook) -> list[str]:
        return [self._prompts.render("serve/rule.j2", rule=rule) for rule in state.active.values()]

    def _retired_lines(self, state: Rulebook) -> list[str]:
        return [self._prompts.render("serve/rule.j2", rule=rule) for rule in state.retired[-_RETIRED_SHOWN:]]


def _revision_in(reply: Reply) -> _Revision:
    """A reply that cannot be read changes nothing. The tasks that lost points are then shown again."""
    try:
        return msgspec.convert(safe(only_object(reply, "tests", "retire", "add")), _Revision, strict=False)
    except (Unreadable, msgspec.ValidationError):
        return _Revision()
