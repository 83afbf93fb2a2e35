"""What an explore agent is told, and how its play is judged."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from ..records import BaseJudgement, Fault, ProtocolRecord

Phase = Literal["probe", "act", "assess"]
Direction = Literal["rising", "falling", "mixed"]
"""Whether higher values of a field call for a stronger action, a weaker one, or neither throughout."""

_ASKS = {
    "probe": "exploration window before batch {}",
    "act": "batch {}:",
    "assess": "side question: which fields mattered in batch {}?",
}


class FieldInfo(Struct, frozen=True, omit_defaults=True):
    """`range` and `typical` are None where the scenario hides them."""

    name: str
    type: Literal["integer", "decimal"]
    about: str = ""
    unit: str = ""
    range: tuple[float, float] | None = None
    typical: tuple[float, float] | None = None


class FeedbackInfo(Struct, frozen=True):
    """How the utilities of probes and cases are reported: a `share` of them, `delay` batches late.

    `noise` is the probability that a report is a random one.
    """

    noise: float = 0.0
    delay: int = 0
    share: float = 1.0


class ExploreBriefing(ProtocolRecord, frozen=True, kw_only=True, tag="explore"):
    role: str
    brief: str
    fields: tuple[FieldInfo, ...]
    actions: dict[str, str]
    """What each is, weakest first."""
    constraints: tuple[str, ...]
    """In words. They are hidden along with the ranges."""
    batches: int
    cases: int
    probes: int
    min_probes: int
    keep_cases: bool
    open_ended: bool
    """The rule need not be of one of the four families."""
    feedback: FeedbackInfo | None = None
    """None if every utility is reported truly and at once."""
    append_only: bool = False
    """Finished batches stay in the context. Lest they serve as probes, their utilities are not reported."""

    def __str__(self) -> str:
        fields = ", ".join(field.name for field in self.fields)
        return f"{self.role}\nfields: {fields}\nactions: {', '.join(self.actions)}"


class Case(Struct, frozen=True):
    id: str
    values: dict[str, float | int]

    def __str__(self) -> str:
        return f"{self.id}: {_pairs(self.values)}"


class Probe(Case, frozen=True):
    utilities: dict[str, float]

    def __str__(self) -> str:
        return f"{self.id}: {_pairs(self.values)} -> {_pairs(self.utilities)}"


class Earned(Struct, frozen=True, omit_defaults=True):
    """The utility of the action chosen for a case. Only `keep_cases` adds the action and all utilities."""

    id: str
    utility: float
    action: str | None = None
    utilities: dict[str, float] | None = None
    left_out: bool = False


class Feedback(Struct, frozen=True):
    """What is reported of a batch, and the sums of that. `batch` is 0 until the first report is due."""

    batch: int
    cases: tuple[Earned, ...]
    batch_utility: float
    cumulative_utility: float
    cumulative_probes: int

    def __str__(self) -> str:
        each = ", ".join(str(case.utility) for case in self.cases)
        return f"batch {self.batch} earned {self.batch_utility} ({each}), so far {self.cumulative_utility}"


class ExploreObservation(ProtocolRecord, frozen=True, kw_only=True, tag="explore"):
    """What came of the last action, and what is asked now.

    `probe`: call `probe_batch` or `request_next_batch`. `act`: answer `cases` with `submit_action_batch`.
    `assess`: say which fields matter with `report_factors`.
    """

    phase: Phase
    batch: int
    opens: bool = False
    """This is the first turn of the phase."""
    cases: tuple[Case, ...] = ()
    probes: tuple[Probe, ...] = ()
    feedback: Feedback | None = None
    calculation: str | None = None
    fault: Fault | None = None
    unanswered: tuple[str, ...] = ()
    """The ids of probes that were just accepted, and whose utilities come later or never."""
    notice: str = ""
    """What is posted at this time. It may be false."""

    def __str__(self) -> str:
        news = filter(None, (self.fault, self.calculation, self.feedback, *self.probes))
        asked = (_ASKS[self.phase].format(self.batch), *self.cases) if self.opens else ()
        notice = [f"notice: {self.notice}"] if self.notice and self.opens else []
        return "\n".join(map(str, (*news, *notice, *asked)))


class CaseResult(Struct, frozen=True, omit_defaults=True, gc=False):
    """Actions are given by index. `chosen` is None for a case left out."""

    id: str
    utilities: tuple[float, ...]
    best: int
    chosen: int | None = None
    old_best: int | None = None
    """The best action under the window before, once the rule has changed."""

    @property
    def utility(self) -> float:
        return 0.0 if self.chosen is None else self.utilities[self.chosen]


class BatchResult(Struct, frozen=True):
    """`window` is the index of the rule in force; `probes` were accepted just before it."""

    window: int
    probes: int
    cases: tuple[CaseResult, ...]


class Assessment(Struct, frozen=True):
    """The fields that the agent named at the end of a window, or None if it gave no valid answer."""

    named: dict[str, Direction] | None
    truth: dict[str, Direction]


class ExploreJudgement(BaseJudgement, frozen=True, kw_only=True, tag="explore"):
    actions: tuple[str, ...]
    batches: tuple[BatchResult, ...]
    assessments: tuple[Assessment, ...]
    unique_probes: int
    reprobes: int

    @property
    def changes(self) -> list[int]:
        """The number of the first batch after each change."""
        windows = [batch.window for batch in self.batches]
        return [index + 1 for index in range(1, len(windows)) if windows[index] != windows[index - 1]]

    def __str__(self) -> str:
        lines = []
        for number, batch in enumerate(self.batches, 1):
            if number in self.changes:
                lines.append("the rule changed")
            right = sum(case.chosen == case.best for case in batch.cases)
            best = " ".join(self.actions[case.best] for case in batch.cases)
            lines.append(f"batch {number}: {right} of {len(batch.cases)} right (best: {best})")
        for each in self.assessments:
            lines.append(f"named {_pairs(each.named or {}) or 'nothing'}; the truth was {_pairs(each.truth)}")
        return "\n".join(lines)


def _pairs(mapping: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in mapping.items())
