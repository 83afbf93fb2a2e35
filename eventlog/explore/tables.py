"""The table that only explore exports: a row for each case that the agent acted on."""

from __future__ import annotations

from collections.abc import Iterator

from ..metrics.scorer import Scored, TaskTable
from .records import ExploreJudgement


def _case_rows(scored: Scored[ExploreJudgement]) -> Iterator[dict[str, object]]:
    action_names: dict[int | None, str] = dict(enumerate(scored.judgement.actions))
    for number, batch in enumerate(scored.judgement.batches, 1):
        for case in batch.cases:
            yield {
                "branch": scored.task,
                "batch": number,
                "window": batch.window,
                "case": case.id,
                "best_action": action_names[case.best],
                "chosen_action": action_names.get(case.chosen),
                "old_best_action": action_names.get(case.old_best),
                "correct": case.chosen == case.best,
                "utility": case.utility,
                "best_utility": case.utilities[case.best],
            }


CASES = TaskTable(
    columns={
        "branch": str,
        "batch": int,
        "window": int,
        "case": str,
        "best_action": str,
        "chosen_action": str,
        "old_best_action": str,
        "correct": bool,
        "utility": float,
        "best_utility": float,
    },
    rows=_case_rows,
)
