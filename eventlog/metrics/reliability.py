"""pass^k: how often an agent gets the same thing right in all of k tries.

Something that was tried n times and passed c times passes k tries, chosen without replacement, with
probability C(c, k) / C(n, k). That is unbiased for p^k. The metric is its mean, so it is a ratio of sums
like any other. What has fewer than k scored repeats is left out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import comb
from typing import Any

from msgspec.structs import replace

from .scorer import MetricTerm, Scored, Scorer

_EVERY_K_UP_TO = 8
"""Beyond it, only powers of two are reported."""


def pass_terms(scorer: Scorer[Any], repeats: Sequence[Sequence[Scored[Any]]]) -> Iterator[MetricTerm]:
    """The terms of `pass^2` and up, from the judged tasks of each repeat of one episode."""
    if len(repeats) < 2:
        return
    tries: dict[tuple[str, int], list[MetricTerm]] = defaultdict(list)
    for tasks in repeats:
        for scored in tasks:
            for index, outcome in enumerate(scorer.passes(scored)):
                tries[scored.task, index].append(outcome)
    for outcomes in tries.values():
        passed = sum(bool(outcome.amount) for outcome in outcomes)
        for k in range(2, len(outcomes) + 1):
            if k <= _EVERY_K_UP_TO or k.bit_count() == 1:
                share = comb(passed, k) / comb(len(outcomes), k)
                yield replace(outcomes[0], metric=f"pass^{k}", amount=share)
