"""Finds a column of a log that gives its label away, such as the sum paid or a note on the decision."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...language import ir
from ...tables.rows import Row
from ..episode import ServeEpisode
from ..world.workspace import World

GIVES_AWAY = 0.97
"""The informedness from which a column does. It allows for a few slips of the pen."""
_FEWEST = 5
"""A value in fewer rows could match a label by chance."""


class Clue(NamedTuple):
    """The informedness of looking the label up by one column: over all labels, and for its best `label`."""

    overall: float
    best: float
    label: str

    def __str__(self) -> str:
        return (
            "gives the label away" if self.overall >= GIVES_AWAY else f"tells which rows are `{self.label}`"
        )


def clue_in(cells: Sequence[object], labels: Sequence[object]) -> Clue:
    sizes, counts = Counter(map(str, labels)), Counter(map(str, cells))

    def look(text: str) -> object:
        """What is plain to see. Of a quantity, which a rule may well limit, only whether it is 0."""
        if len(counts) > len(sizes) + 1 and re.fullmatch(r"-?[\d.]+", text):
            return bool(text.strip("0."))
        if counts[text] >= _FEWEST:
            return text
        mentioned = tuple(label for label in sizes if len(label) > 2 and label.casefold() in text.casefold())
        return mentioned or re.sub(r"\d+", "#", text)

    looks, by_look = {text: look(text) for text in counts}, defaultdict(Counter[str])
    for cell, label in zip(cells, labels, strict=True):
        by_look[looks[str(cell)]][str(label)] += 1
    groups = [group for group in by_look.values() if group.total() >= _FEWEST]
    groups.append(sizes - sum(groups, Counter[str]()))

    def alone(label: str) -> float:
        own, others = sizes[label], len(labels) - sizes[label]
        return sum(max(0, each[label] / own - (each.total() - each[label]) / others) for each in groups)

    common = [label for label, size in sizes.items() if _FEWEST <= size < len(labels)]
    if not common:
        return Clue(0, 0, "")
    recall = sum(max(group[label] / sizes[label] for label in common) for group in groups)
    best = max(common, key=alone)
    return Clue((recall - 1) / max(len(common) - 1, 1), alone(best), best)


def clues(episode: ServeEpisode) -> Iterator[tuple[str, str, Clue]]:
    """Each table and field that is shown beside a label, with what it tells of that."""
    for kind in (kind for kind in episode.visible.kinds if kind.labels):
        assert isinstance(kind.answer, ir.Get) and isinstance(kind.answer.row, ir.Var)
        shared, subject = World(episode.visible).shared, kind.answer.row.name
        ids = [str(task.arguments[subject]) for task in episode.visible.tasks if task.kind == kind.name]
        rows = [Row(shared, id) for id in ids]
        labels = [row[kind.answer.field] for row in rows]
        for table in (row.table for row in rows[:1]):
            yield table.name, "id", clue_in(ids, labels)
            for field in (field for field in table.fields if field.shown):
                yield table.name, field.name, clue_in([row.cell(field) for row in rows], labels)
