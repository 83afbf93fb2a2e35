"""How many wrong reports noisy feedback can account for."""

from __future__ import annotations

import math


def accountable(reports: int, noise: float, risk: float) -> int:
    """The most wrong ones that noise gives among some reports, except with the probability `risk`."""
    if noise in (0, 1):
        return int(reports * noise)
    # The binomial terms are kept as logarithms, since with many reports the first ones underflow.
    log_term, below = reports * math.log1p(-noise), 0.0
    for wrong in range(reports):
        below += math.exp(log_term)
        if below >= 1 - risk:
            return wrong
        log_term += math.log((reports - wrong) / (wrong + 1) * noise / (1 - noise))
    return reports
