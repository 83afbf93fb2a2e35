"""`toy.scorer`: the metrics, and a table for `export`."""

from collections.abc import Iterator

from driftlab.eventlog.metrics.scorer import COUNT, Group, MetricTerm, Scored, Scorer, TaskTable

from .records import ToyBriefing, ToyJudgement, ToyObservation


def _guess_rows(scored: Scored[ToyJudgement]) -> Iterator[dict[str, object]]:
    for guess in scored.judgement.guesses:
        yield {"round": scored.task, "guess": guess, "code": scored.judgement.code}


class ToyScorer(Scorer[ToyJudgement]):
    briefing = ToyBriefing
    observation = ToyObservation
    judgement = ToyJudgement

    headline = ("opened", "guesses")
    ranges = {"guesses": COUNT}
    tables = {"guesses": TaskTable({"round": str, "guess": int, "code": int}, _guess_rows)}

    def terms(self, scored: Scored[ToyJudgement]) -> Iterator[tuple[list[Group], list[MetricTerm]]]:
        judgement = scored.judgement
        groups = [(), ("scenarios", scored.scenario), ("windows", judgement.window)]
        yield groups, [MetricTerm("opened", judgement.opened), MetricTerm("guesses", len(judgement.guesses))]
