"""What the scientist believes, as its method hands it to its agent: one text of JSON for each finding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec
from msgspec import Struct

from ....compiler.language.evaluate import Values
from ....compiler.language.ir import Term
from ....compiler.serve.episode import PolicyRule
from ....compiler.serve.world.policy import Policy
from ..request_data import Handbook
from .likings import Liking
from .seen_rows import UNKNOWABLE


class _Finding(Struct, frozen=True, tag_field="finding"):
    pass


class ParamValue(_Finding, frozen=True, tag="value"):
    """A param of the documents, or of a new rule, has this value."""

    name: str
    value: Term


class Lapsed(_Finding, frozen=True, tag="lapsed"):
    """A documented rule is not in force."""

    name: str


class NewRule(_Finding, frozen=True, tag="rule"):
    """A rule that the documents lack. `position` counts the rules in force that are tried before it."""

    rule: PolicyRule
    position: int


class PitchPlan(_Finding, frozen=True, tag="pitch"):
    """One mechanism's taste: the liking for each attribute that has been tried."""

    mechanism: str
    likings: tuple[tuple[str, Liking], ...]


Finding = ParamValue | Lapsed | NewRule | PitchPlan

_decoder = msgspec.json.Decoder(Finding)


def as_texts(findings: Iterable[Finding]) -> list[str]:
    return [msgspec.json.encode(finding).decode() for finding in findings]


@lru_cache(maxsize=64)
def findings_in(memory: tuple[str, ...]) -> Sequence[Finding]:
    """The findings among a task's memory. Another method's texts mean nothing to the scientist."""
    findings = []
    for text in memory:
        with suppress(msgspec.DecodeError):
            findings.append(_decoder.decode(text))
    return findings


class BelievedPolicy(Policy):
    """The documented policy, amended by some findings."""

    def __init__(self, handbook: Handbook, findings: Sequence[Finding]) -> None:
        rules = [rule for rule in handbook.visible.rules if Lapsed(rule.name) not in findings]
        values = dict(handbook.visible.values)
        for finding in findings:
            if isinstance(finding, NewRule):
                rules.insert(finding.position, finding.rule)
            elif isinstance(finding, ParamValue):
                values[finding.name] = finding.value
        super().__init__(rules, values)

    def decider(self, action: str, arguments: Values) -> PolicyRule | None:
        """A rule that cannot be evaluated on the rows that were seen does not hold."""
        for rule in self.rules.values():
            with suppress(*UNKNOWABLE):
                if action in rule.actions and self.holds(rule.name, arguments):
                    return rule
        return None


@lru_cache(maxsize=16)
def believed_policy(handbook: Handbook, memory: tuple[str, ...]) -> BelievedPolicy:
    """Compiling the rules is slow, and most tasks have the memory of the one before."""
    return BelievedPolicy(handbook, findings_in(memory))
