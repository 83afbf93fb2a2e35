"""Which of a run's figures to work out. Breakdowns are much of the work, and few readers need them all."""

from __future__ import annotations

from typing import NamedTuple

from .scorer import Group


class Selection(NamedTuple):
    """Every metric of the whole run, and some `metrics` of some `breakdowns`. None means all of them.

    A breakdown that is named comes without those that lie within it.
    """

    breakdowns: tuple[str, ...] | None = None
    metrics: tuple[str, ...] | None = None

    def has_group(self, group: Group) -> bool:
        if not group or self.breakdowns is None:
            return True
        return len(group) == 2 and group[0] in self.breakdowns

    def has_metric(self, group: Group, metric: str) -> bool:
        return not group or self.metrics is None or metric in self.metrics


ALL_FIGURES = Selection()
WHOLE_RUN = Selection(breakdowns=())
