"""What the demo says around its scores."""

from __future__ import annotations

from collections.abc import Sequence

from ....eventlog import RunScore
from .console import heading, say

_BAR_WIDTH = 40


def introduce() -> None:
    say("A hidden rule decides what to do with each card payment, and midway it changes without notice.")
    say("`oracle` knows the rule, `random` guesses, and `scientist` sees only what a model would.\n")


def tell_the_story(results: Sequence[RunScore], log: str | None) -> None:
    """The scientist's curve around the change, and what to try next."""
    learner = next(result for result in results if result.name == "scientist")
    heading("\nThe scientist's exact accuracy, in batches from the change")
    curve = {
        int(offset): group.metrics["exact_accuracy"] for offset, group in learner.by["since_change"].items()
    }
    for offset, estimate in sorted(curve.items()):
        if estimate.value is not None and estimate.n == learner.coverage.scored:
            bar = "#" * round(estimate.value * _BAR_WIDTH)
            remark = "  <- the rule has changed" if offset == 0 else ""
            say(f"{offset:+3d}  {bar:<{_BAR_WIDTH}}  {estimate.value:.2f}{remark}")
    heading("\nNext")
    if log is None:
        log = "demo.db"
        say(f"  driftlab demo --log {log}")
    say(f"  driftlab view {log}")
    say(f"  driftlab explain {log} --run scientist --episode 0")
    say("  driftlab new my_benchmark")
