"""How long windows are, and where each begins. The unit is the protocol's, such as explore's batches."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..language import attributes, syntax
from ..language.diagnostics import spec_error
from .check import TimelineBlock


class Length(NamedTuple):
    """The least and the greatest length of a window."""

    least: int
    most: int


def read_length(node: syntax.Expr, unit: str, limit: int, *, least: int = 1) -> Length | None:
    """A number or a range of them, or None for `rest`."""
    if isinstance(node, syntax.Name):
        attributes.one_of(node, ["rest"], f"a number of {unit}, a range or `rest`")
        return None
    low, high = attributes.bounds(node, lambda end: attributes.whole(end, least, limit))
    return Length(int(low), int(high))


def fit_lengths(
    block: TimelineBlock,
    written: Mapping[str, Length | None],
    total: int | None,
    unit: str,
    *,
    noun: str = "",
) -> tuple[Length, ...]:
    """The windows' lengths, with `rest` as the range that the others leave of `total`.

    `unit` is the attribute that states a length, and `noun` what messages call it, if that differs.
    Raises `SpecError` if the lengths cannot add up.
    """
    noun = noun or unit
    rest = [window.label for window in block.windows if written[window.label.id] is None]
    if len(rest) > 1:
        message = f"`{rest[0].id}` and `{rest[1].id}` both take the rest of the {noun}"
        raise spec_error("bad-length", rest[1].span, message, f"Give all windows but one `{unit} = …`.")
    stated = [length for length in written.values() if length]
    if total is None and rest:
        message = f"`{rest[0].id}` takes the rest, but the timeline has no total"
        raise spec_error("bad-length", rest[0].span, message, f"Give the timeline `{unit} = …`.")
    if total is None:
        return tuple(stated)

    least = sum(length.least for length in stated)
    most = sum(length.most for length in stated)
    taken = f"{least}" if least == most else f"{least} to {most}"
    span = block.written[unit].value.span if unit in block.written else block.owner.label.span
    if rest and most >= total:
        message = f"the other windows take {taken} of {total} {noun}, leaving none for `{rest[0].id}`"
        hint = f"Shorten them, or give the timeline `{unit} = {most + 4}`."
        raise spec_error("bad-length", span, message, hint)
    if len(stated) == len(written) and not least <= total <= most:
        message = f"the timeline has {total} {noun}, but its windows have {taken}"
        hint = f"Make them agree, or give the last window `{unit} = rest`."
        raise spec_error("bad-length", span, message, hint)
    return tuple(length or Length(total - most, total - least) for length in written.values())


def sample_lengths(ranges: Sequence[Length], total: int | None, rng: random.Random) -> list[int]:
    """Each window's length, within its range and such that the later ones can still make up the total."""
    lengths: list[int] = []
    for position, (least, most) in enumerate(ranges):
        if total is not None:
            left, later = total - sum(lengths), ranges[position + 1 :]
            least = max(least, left - sum(length.most for length in later))
            most = min(most, left - sum(length.least for length in later))
        lengths.append(rng.randint(least, most))
    return lengths


def locate(lengths: Sequence[int], offset: int) -> tuple[int, int]:
    """The position of the window that an offset falls in, and the offset within it. All count from 0."""
    starts = list(accumulate(lengths[:-1], initial=0))
    position = bisect_right(starts, offset) - 1
    return position, offset - starts[position]
