"""The method `rules`: the model keeps explicit, dated rules, and tests them against each new score.

After each block the model is shown its rules and some tasks. It says which tasks bear each rule out and which
contradict it, which rules to retire, and which to add. The bookkeeping is done here, so that it cannot drift
as rewritten notes do:

- A failure shows only what was wrong. So a rule is a *guess* until a success bears it out and *confirms* it.
- A failure stays in view until a confirmed rule explains it, so that those with one cause are seen together.
- A rule that has worked stays until it fails or another takes over, and one that keeps failing is retired.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from pydantic import PositiveInt

from ....eventlog.encoding import safe
from ....eventlog.messages import Reply
from ....eventlog.serve.records import ServeBriefing
from ....prompts import Prompts
from ...core.method import Record
from ...replies.verdicts import Unreadable, only_object
from .built_in import Workplace, WritingMethod

_RULE_CHARACTERS = 400
_FAILURES_TO_RETIRE = 2
_RETIRED_SHOWN = 8
_SUCCESS = 75
"""The least score that confirms a rule. A request scores 0 or 100, but few pitches are perfect."""
_FAILURES_KEPT = 16
_SUCCESSES_KEPT = 12
_FORMER_FAILURES_KEPT = 8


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
    """Its evidence is the times of tasks. `confirmed_by` are the successes among `supported_by`."""

    number: int
    text: str
    added_at: int
    supported_by: list[int] = field(default_factory=list)
    confirmed_by: list[int] = field(default_factory=list)
    contradicted_by: list[int] = field(default_factory=list)
    retired_at: int | None = None

    def support(self, times: Iterable[int], successes: Collection[int]) -> None:
        self.supported_by = sorted({*self.supported_by, *times})
        self.confirmed_by = [time for time in self.supported_by if time in successes]

    @property
    def failures(self) -> int:
        """Since it last worked. One may be a noisy score, and several are a change."""
        return sum(time > max(self.confirmed_by, default=-1) for time in self.contradicted_by)


@dataclass
class Rulebook:
    active: dict[int, LearnedRule] = field(default_factory=dict)
    retired: list[LearnedRule] = field(default_factory=list)
    successes: set[int] = field(default_factory=set)
    in_view: list[Record] = field(default_factory=list)

    def test(self, tests: Iterable[_RuleTest], shown: set[int]) -> None:
        for test in tests:
            if rule := self.active.get(test.rule):
                against = shown.intersection(test.contradicted_by)
                rule.contradicted_by = sorted({*rule.contradicted_by, *against})
                rule.support(shown.intersection(test.supported_by) - against, self.successes)

    def add(self, new: _NewRule, citable: set[int], now: int) -> None:
        text, evidence = " ".join(new.text.split())[:_RULE_CHARACTERS], citable.intersection(new.evidence)
        if text and evidence and all(text != rule.text for rule in self.active.values()):
            number = len(self.active) + len(self.retired) + 1
            self.active[number] = LearnedRule(number, text, now)
            self.active[number].support(evidence, self.successes)

    def retire(self, rule: LearnedRule, now: int) -> None:
        rule.retired_at = now
        self.retired.append(self.active.pop(rule.number))


class Rules(WritingMethod):
    """Beyond `most` rules, those that have gone longest without support are retired."""

    def __init__(self, prompts: Prompts, workplace: Workplace, *, most: PositiveInt = 30) -> None:
        super().__init__(prompts, workplace)
        self._most, self._is_former = most, workplace.former.unconfirmed_rules

    def start(self) -> Rulebook:
        return Rulebook()

    async def update(self, state: Rulebook, records: Sequence[Record]) -> Rulebook:
        state.in_view += records
        state.successes |= {each.task.time for each in records if each.score >= _SUCCESS or self._is_former}
        rules = self._prompts.render(
            "serve/rules_review.j2",
            active=self._lines(state.active.values()),
            retired=self._lines(state.retired[-_RETIRED_SHOWN:]),
            first_new=records[0].task.time,
        )
        texts = (rules, *(record.text for record in state.in_view))
        reply = await self.write("rules", records[0].task.role, _RULE_CHARACTERS, texts)
        self._revise(state, _revision_in(reply), now=records[-1].task.time)
        state.in_view = self._still_in_view(state)
        return state

    def _revise(self, state: Rulebook, revision: _Revision, now: int) -> None:
        shown = {record.task.time for record in state.in_view}
        state.test(revision.tests, shown)
        # A better wording of a rule may cite that rule's successes, and so takes over from it.
        cited = {time for new in revision.add for time in new.evidence}
        citable = shown if self._is_former else shown | state.successes
        for rule in list(state.active.values()):
            kept = (other for other in state.active.values() if other.number not in revision.retire)
            taken_over = cited.union(*(other.confirmed_by for other in kept))
            works = rule.confirmed_by and not rule.failures and taken_over.isdisjoint(rule.confirmed_by)
            is_dropped = rule.number in revision.retire and (self._is_former or not works)
            if is_dropped or rule.failures >= _FAILURES_TO_RETIRE:
                state.retire(rule, now)
        for new in revision.add:
            state.add(new, citable, now)
        by_last_support = sorted(state.active.values(), key=lambda rule: rule.supported_by[-1])
        for rule in by_last_support[: -self._most]:
            state.retire(rule, now)

    def _still_in_view(self, state: Rulebook) -> list[Record]:
        """The latest failures that no confirmed rule explains, and successes to set them against."""
        explained = {
            time for rule in state.active.values() if rule.confirmed_by for time in rule.supported_by
        }
        unexplained = [each for each in state.in_view if each.task.time not in explained]
        if self._is_former:
            return [each for each in unexplained if each.score < 100][-_FORMER_FAILURES_KEPT:]
        failures = [each for each in unexplained if each.score < _SUCCESS][-_FAILURES_KEPT:]
        successes = [each for each in state.in_view if each.score >= _SUCCESS][-_SUCCESSES_KEPT:]
        return sorted((*failures, *successes), key=lambda each: each.task.time)

    def context(self, state: Rulebook, task: ServeBriefing) -> list[str]:
        """The same for every task until the next update, so that providers can cache it."""
        confirmed_first = sorted(state.active.values(), key=lambda rule: not rule.confirmed_by)
        return [self._prompts.render("serve/rules.j2"), *self._lines(confirmed_first)] if state.active else []

    def _lines(self, rules: Iterable[LearnedRule]) -> list[str]:
        return [self._prompts.render("serve/rule.j2", rule=rule) for rule in rules]


def _revision_in(reply: Reply) -> _Revision:
    """A reply that cannot be read changes nothing. The tasks that lost points are then shown again."""
    try:
        return msgspec.convert(safe(only_object(reply, "tests", "retire", "add")), _Revision, strict=False)
    except (Unreadable, msgspec.ValidationError):
        return _Revision()
