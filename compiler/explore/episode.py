"""An explore episode, as datasets and logs store it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from ..episode import BaseEpisode
from ..language.ir import Term

Family = Literal["additive", "conjunctive", "disjunctive", "lexicographic", "formula"]
Direction = Literal["rising", "falling"]
Settable = Literal["param", "weight", "threshold", "band", "evidence", "typical"]

FIXED_RULES = "fixed_rules"
"""In the certificate of an episode whose spec leaves none of its factors or params open."""

Case = tuple[float, ...]
"""A value for each field, in the order of `Visible.fields`, with at most two decimals."""


class CaseField(Struct, frozen=True):
    """`low` and `high` bound probes. They and `typical` are shown only with `show_ranges`."""

    name: str
    type: Literal["integer", "decimal"]
    low: float
    high: float
    typical: tuple[float, float] | None
    about: str
    unit: str


class ExploreAction(Struct, frozen=True):
    name: str
    about: str


class Constraint(Struct, frozen=True):
    """A `require` line, which every case and probe meets. `text` is the condition as it was written."""

    condition: Term
    text: str
    message: str


class Visible(Struct, frozen=True):
    """What an agent may learn without playing. Fields are in shuffled order; actions weakest first."""

    role: str
    brief: str
    fields: tuple[CaseField, ...]
    actions: tuple[ExploreAction, ...]
    constraints: tuple[Constraint, ...]
    show_ranges: bool
    batches: int
    cases: int
    """In each batch."""
    probes: int
    """At most, before each batch."""
    open_ended: bool = False
    """The rule is a formula, so it need not belong to one of the four families."""


class Factor(Struct, frozen=True, omit_defaults=True):
    """An active field. `weight` is signed and additive only; `threshold` is in the field's own units.

    A formula's factor has no direction when the evidence does not move one way with it.
    """

    field: str
    direction: Direction | None
    weight: float | None = None
    threshold: float | None = None


class HiddenRule(Struct, frozen=True, omit_defaults=True):
    """The hidden rule of one window. Factors are in priority order."""

    family: Family
    factors: tuple[Factor, ...]
    knots: tuple[float, float, float]
    """The evidence that becomes the scores -0.5, 0 and 0.5."""
    bias: float = 0.0
    band: float = 0.0
    evidence: Term | None = None
    """A formula's expression over fields and `params`, and in `text` as it was written."""
    text: str = ""
    params: dict[str, float] = {}
    typical: dict[str, tuple[float, float]] = {}
    """The fields whose cases have shifted. It decides no action, but is restored along with the rule."""


class RuleEdit(Struct, frozen=True, omit_defaults=True):
    """One step of a change with its choices made. It is relative, so it applies to a fork's rule too.

    `name` is the factor, param, family or window that the verb acts on. `refit` and `recalibrate` end a
    change: the first centres the rule on the population again, and the second also finds new knots.
    """

    verb: Literal[
        "set", "introduce", "remove", "replace", "reverse", "switch", "restore", "refit", "recalibrate"
    ]
    name: str = ""
    factors: tuple[Factor, ...] = ()
    """The factor that enters, or for `switch` every factor as it was sampled for the new family."""
    what: Settable | None = None
    number: float | None = None
    """What `set` sets, unless that is an `expression`. For `switch`, the band."""
    expression: Term | None = None
    text: str = ""
    """New evidence as it was written."""
    typical: tuple[float, float] | None = None


class ExploreWindow(Struct, frozen=True):
    name: str
    batches: int
    rule: HiddenRule
    edits: tuple[RuleEdit, ...] = ()
    """They lead from the window before to `rule`. An imported episode has none."""
    notice: Term | None = None
    """What is posted at its start. `mechanism.notices` gives the text on show."""


class Branch(Struct, frozen=True):
    """One way to play the episode. All branches share the first window."""

    name: str
    cases: str
    """Its key in `Hidden.later_cases`."""
    changes: bool = True
    """If not, the first window's rule holds throughout."""
    keep_cases: bool = False
    """Feedback has all utilities, and finished batches stay in context and can be probed from."""
    min_probes: int = 0


class Hidden(Struct, frozen=True):
    """The rules, and the cases before they are revealed. Cases are in order of play."""

    windows: tuple[ExploreWindow, ...]
    branches: tuple[Branch, ...]
    """The first is the default."""
    first_cases: tuple[Case, ...]
    later_cases: dict[str, tuple[Case, ...]]
    case_ids: dict[str, tuple[str, ...]] = {}
    """An imported episode's own case ids, for each key of `later_cases`, first window included."""


class ExploreEpisode(BaseEpisode, frozen=True, kw_only=True, tag="explore"):
    visible: Visible
    hidden: Hidden
