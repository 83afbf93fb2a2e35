"""Checking the `timeline` and the `branch` lines."""

from __future__ import annotations

from typing import Annotated

from ...language import attributes, syntax
from ...language.attributes import Attributes, Count, Flag, Share, reader, whole_number
from ...language.blocks import Block, Form, at_most
from ...language.descriptions import Takes
from ...language.diagnostics import Report, spec_error
from ...timeline.check import TimelineBlock, fit_lengths, read_length
from ...timeline.forms import REST, timeline_forms
from ...timeline.model import Length, WindowPlan
from ..episode import Branch
from ..model import ExploreTimeline, Variant
from .changes import CHANGE, RuleVocabulary

MAX_BATCHES = 1000
MAX_CASES = 10_000
MAX_PROBES = 256
MAX_BRANCHES = 32

_USUAL_BATCHES = 12
_NATURAL = "natural"
_LENGTH = Takes(f"a whole number from 1 to {MAX_BATCHES:,}, a range of them, or `rest`", REST)


def _read_changes(node: syntax.Expr) -> Length:
    return Length(*map(int, attributes.bounds(node, attributes.whole)))


class _Timeline(Attributes):
    batches: Annotated[int, whole_number(1, MAX_BATCHES)] | None = None
    """How many batches an episode has. By default, it is 12 if a window takes the rest, and otherwise the sum
    of the windows."""
    cases: Annotated[int, whole_number(1, MAX_CASES)] = 8
    """How many cases each batch has."""
    probes: Annotated[int, whole_number(0, MAX_PROBES)] = 16
    """How many probes the agent may make before each batch."""
    changes: Annotated[Length, reader(_read_changes, "a whole number, or a range of them")] | None = None
    """How many of the windows after the first an episode has. The later ones are left out, so the lengths
    must be ranges that can fill the `batches` either way. By default, it has them all."""


def _read_batches(node: syntax.Expr) -> Length | None:
    return read_length(node, "batches", MAX_BATCHES)


class _ExploreWindowAttributes(Attributes):
    batches: Annotated[Length | None, reader(_read_batches, _LENGTH)] = None
    """How many batches the window lasts. A range is sampled for each episode. By default, it is `rest`."""


class _Branch(Attributes):
    flips: Share | None = None
    """The probability that a case after a change is a flip, which means that the change altered its best
    action. Branches with equal `flips` share their cases. By default, cases are sampled without regard to
    flips."""
    changes: Flag = True
    """With `false`, the first rule holds throughout, and no notice is shown."""
    keep_cases: Flag = False
    """Feedback has all utilities, and finished batches stay in the context."""
    min_probes: Count = 0
    """The fewest probes that the agent must make before each batch."""


_WINDOW = Form(
    "window before { batches = 5..7 }",
    about="A run of batches under one rule. If no change precedes it, it keeps the rule of the window "
    "before.",
    attributes=_ExploreWindowAttributes,
)
TIMELINE = Form(
    "timeline { window only { batches = 12 } }",
    needs="body",
    may="",
    about="Windows, with changes between them. A timeline with one window, or none, never changes.",
    attributes=_Timeline,
    forms=timeline_forms(_WINDOW, CHANGE),
)
BRANCH = Form(
    "branch flip_50 { flips = 50% }",
    about="One way to play an episode. All branches share the first window. The first is the default, and "
    "with none declared there is one, called `default`.",
    attributes=_Branch,
)


def switches(timeline: syntax.Declaration) -> bool:
    """Whether some change of a timeline brings in another family."""
    lines = [each for each in timeline.body or () if isinstance(each, syntax.Declaration)]
    return any(line.kind.id == "switch" or switches(line) for line in lines)


def check_timeline(
    declaration: syntax.Declaration, vocabulary: RuleVocabulary | None, report: Report
) -> ExploreTimeline | None:
    """The timeline, unless it has errors. Without a mechanism its changes cannot be checked."""
    errors = len(report)
    block = TimelineBlock(declaration, report, _WINDOW.example)
    stated = block.read_or_default(_Timeline)
    written = {
        window.label.id: Block(window, report).read_or_default(_ExploreWindowAttributes).batches
        for window in block.windows
    }
    total, lengths = None, ()
    if len(report) == errors:
        with report.gathering():
            total, lengths = _lengths(block, stated, written or {"all": None})
    if vocabulary is None:
        return None
    windows = block.plans(vocabulary) or (WindowPlan("all"),)
    if len(report) > errors:
        return None
    return ExploreTimeline(total, stated.cases, stated.probes, windows, lengths, stated.changes)


def _lengths(
    block: TimelineBlock, stated: _Timeline, written: dict[str, Length | None]
) -> tuple[int | None, tuple[Length, ...]]:
    """The batches of the whole timeline, if they are fixed, and of each window."""
    total = stated.batches
    if total is None and None in written.values():
        total = _USUAL_BATCHES
    lengths = fit_lengths(block, written, total, "batches")
    if stated.changes:
        _check_changes(block, stated.changes, lengths, total)
    cases = (total or sum(length.most for length in lengths)) * stated.cases
    if cases > MAX_CASES:
        span = block.written["batches"].value.span if stated.batches else block.owner.label.span
        hint = f"The limit is {MAX_CASES:,}. Lower `batches` or `cases`."
        raise spec_error("too-large", span, f"an episode would have {cases:,} cases", hint)
    return total, lengths


def _check_changes(
    block: TimelineBlock, changes: Length, lengths: tuple[Length, ...], total: int | None
) -> None:
    span = block.written["changes"].value.span
    if changes.most >= len(lengths):
        message = f"{changes.most} changes need {changes.most + 1} windows, but there are {len(lengths)}"
        raise spec_error("out-of-range", span, message, "Lower it, or add windows.")
    most = sum(length.most for length in lengths[: changes.least + 1])
    if total and most < total:
        message = f"with the fewest changes, the windows have at most {most} of the {total} batches"
        raise spec_error("bad-length", span, message, f"Let them last longer, as in `batches = 1..{total}`.")


def check_branches(scenario: Block, probes: int | None) -> tuple[Variant, ...]:
    """The branches, or the one that there is when none is declared. `probes` is the timeline's, if known."""
    variants: list[Variant] = []
    for line in at_most(MAX_BRANCHES, scenario.all("branch")):
        with scenario.report.gathering():
            block, name = Block(line, scenario.report), line.label
            stated = block.read(_Branch)
            if name.id == "all":
                raise spec_error(
                    "duplicate", name.span, "`--branch all` means every branch", "Choose another name."
                )
            if probes is not None and stated.min_probes > probes:
                message = f"{stated.min_probes} probes are required, but the timeline allows {probes}"
                hint = "Lower `min_probes`, or raise the timeline's `probes`."
                raise spec_error("out-of-range", block.written["min_probes"].value.span, message, hint)
            flips = None if stated.flips is None else float(stated.flips)
            key = _NATURAL if flips is None else f"flip_{flips * 100:g}"
            branch = Branch(name.id, key, stated.changes, stated.keep_cases, stated.min_probes)
            variants.append(Variant(branch, flips, name.span))
    return tuple(variants) or (Variant(Branch("default", _NATURAL), None, scenario.owner.label.span),)
