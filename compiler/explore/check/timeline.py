"""Checking the `timeline` and the `branch` lines."""

from __future__ import annotations

from typing import Annotated

from ...language import attributes, syntax
from ...language.attributes import Attributes, Count, Flag, Share, reader
from ...language.blocks import Block, Form
from ...language.diagnostics import Report, mistake
from ..episode import Branch
from ..model import Change, ExploreTimeline, Variant, WindowPlan
from .changes import check_change
from .fields import at_most, declared
from .mechanism import MechanismChecker

MAX_BATCHES = 1000
MAX_CASES = 10_000
MAX_PROBES = 256
MAX_WINDOWS = 50
MAX_BRANCHES = 32

_USUAL_BATCHES = 12
_NATURAL = "natural"
_FORMS = {
    "window": Form("window before { batches = 5..7 }"),
    "change": Form("change { reverse any }", needs="body", may="name", repeats=True),
}


def _length(node: syntax.Expr) -> tuple[int, int] | None:
    if isinstance(node, syntax.Name):
        attributes.one_of(node, ["rest"], "a number of batches, a range or `rest`")
        return None
    low, high = attributes.bounds(node, lambda end: attributes.whole(end, 1, MAX_BATCHES))
    return int(low), int(high)


class _Timeline(Attributes):
    batches: Annotated[int, reader(lambda node: attributes.whole(node, 1, MAX_BATCHES))] | None = None
    cases: Annotated[int, reader(lambda node: attributes.whole(node, 1, MAX_CASES))] = 8
    probes: Annotated[int, reader(lambda node: attributes.whole(node, 0, MAX_PROBES))] = 16


class _ExploreWindowAttributes(Attributes):
    batches: Annotated[tuple[int, int] | None, reader(_length)] = None


class _Branch(Attributes):
    flips: Share | None = None
    changes: Flag = True
    keep_cases: Flag = False
    min_probes: Count = 0


def switches(timeline: syntax.Declaration) -> bool:
    """Whether some change of a timeline brings in another family."""
    changes = [each for each in timeline.body or () if isinstance(each, syntax.Declaration)]
    steps = [step for change in changes for step in change.body or ()]
    return any(isinstance(step, syntax.Declaration) and step.kind.id == "switch" for step in steps)


def check_timeline(
    declaration: syntax.Declaration, mechanism: MechanismChecker | None, report: Report
) -> ExploreTimeline | None:
    """The timeline, unless it has mistakes. Without a mechanism its changes cannot be checked."""
    mistakes = len(report)
    block, stated = Block(declaration, report, _FORMS), _Timeline()
    if len(report) == mistakes:
        _check_order(block)
    with report.gathering():
        stated = block.read(_Timeline)
    lengths: dict[str, tuple[int, int] | None] = {}
    for window in at_most(block, "window", MAX_WINDOWS):
        with report.gathering():
            lengths[window.label.id] = Block(window, report).read(_ExploreWindowAttributes).batches
    timeline = None
    if len(report) == mistakes:
        with report.gathering():
            timeline = _measured(block, stated, lengths or {"all": None})
    changes = _changes(block, mechanism) if mechanism else ()
    if timeline is None or mechanism is None or len(report) > mistakes:
        return None
    return ExploreTimeline(timeline.batches, timeline.cases, timeline.probes, timeline.windows, changes)


def _check_order(block: Block) -> None:
    """Windows and changes take turns, and a window stands at both ends."""
    lines = [each for each in block.statements if isinstance(each, syntax.Declaration)]
    for before, line in zip([None, *lines], lines, strict=False):
        if line.kind.id == "window" and before and before.kind.id == "window":
            message = f"nothing changes between `{before.label.id}` and `{line.label.id}`"
            block.report.error(
                "missing", line.label.span, message, "Put a `change { … }` between them, or merge them."
            )
        elif line.kind.id == "change" and (before is None or before.kind.id == "change"):
            hint = (
                "Merge the two changes, or put a window between them." if before else "Start with a window."
            )
            block.report.error("misplaced", line.kind.span, "no window comes before this change", hint)
        elif line.kind.id == "change" and line is lines[-1]:
            hint = "End with a window: `window after { batches = rest }`."
            block.report.error("misplaced", line.kind.span, "no window comes after this change", hint)


def _changes(block: Block, mechanism: MechanismChecker) -> tuple[Change, ...]:
    windows, changes = declared(block, "window"), []
    for place, line in enumerate(block.all("change")[:MAX_WINDOWS], 1):
        with block.report.gathering():
            changes.append(check_change(line, mechanism, windows[:place], block.report))
    return tuple(changes)


def _measured(block: Block, stated: _Timeline, lengths: dict[str, tuple[int, int] | None]) -> ExploreTimeline:
    """The timeline without its changes. `rest` becomes the range that the other windows leave."""
    rest = [window for window in block.all("window") if lengths[window.label.id] is None]
    if len(rest) > 1:
        message = f"`{rest[0].label.id}` and `{rest[1].label.id}` both take the rest of the batches"
        raise mistake("bad-length", rest[1].label.span, message, "Give all windows but one `batches = …`.")
    least, most = (sum(length[end] for length in lengths.values() if length) for end in (0, 1))
    takes_rest = None in lengths.values()
    total = stated.batches or (_USUAL_BATCHES if takes_rest else None)
    span = block.written["batches"].value.span if stated.batches else block.owner.label.span
    taken = f"{least}" if least == most else f"{least} to {most}"
    if total and takes_rest and most >= total:
        message = f"the other windows take {taken} of {total} batches, leaving none for `{rest[0].label.id}`"
        raise mistake(
            "bad-length", span, message, f"Shorten them, or give the timeline `batches = {most + 4}`."
        )
    if total and not takes_rest and not least <= total <= most:
        hint = "Make them agree, or give the last window `batches = rest`."
        raise mistake(
            "bad-length", span, f"the timeline has {total} batches, but its windows have {taken}", hint
        )
    if (total or most) * stated.cases > MAX_CASES:
        message = f"an episode would have {(total or most) * stated.cases:,} cases"
        raise mistake("too-large", span, message, f"The limit is {MAX_CASES:,}. Lower `batches` or `cases`.")
    left = ((total or 0) - most, (total or 0) - least)
    windows = tuple(WindowPlan(name, length or left) for name, length in lengths.items())
    return ExploreTimeline(total, stated.cases, stated.probes, windows, ())


def check_branches(scenario: Block, probes: int | None) -> tuple[Variant, ...]:
    """The branches, or the one that there is when none is declared. `probes` is the timeline's, if known."""
    variants: list[Variant] = []
    for line in at_most(scenario, "branch", MAX_BRANCHES):
        with scenario.report.gathering():
            block, name = Block(line, scenario.report), line.label
            stated = block.read(_Branch)
            if name.id == "all":
                raise mistake(
                    "duplicate", name.span, "`--branch all` means every branch", "Choose another name."
                )
            if probes is not None and stated.min_probes > probes:
                message = f"{stated.min_probes} probes are required, but the timeline allows {probes}"
                hint = "Lower `min_probes`, or raise the timeline's `probes`."
                raise mistake("out-of-range", block.written["min_probes"].value.span, message, hint)
            flips = None if stated.flips is None else float(stated.flips)
            key = _NATURAL if flips is None else f"flip_{flips * 100:g}"
            branch = Branch(name.id, key, stated.changes, stated.keep_cases, stated.min_probes)
            variants.append(Variant(branch, flips, name.span))
    return tuple(variants) or (Variant(Branch("default", _NATURAL), None, scenario.owner.label.span),)
