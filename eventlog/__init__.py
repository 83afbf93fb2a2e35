"""The event log, and everything that is a fold over it.

for run in score("runs.db"):
    print(run.name, run.metrics["calibrated_accuracy"].value)

with Log("runs.db") as log:
    calls = list(log.events("scientist", events.Called))
"""

from . import events
from .errors import LogError
from .events import Event
from .messages import Price
from .metrics.compare import Comparison, compare
from .metrics.intervals import Estimate
from .metrics.run_score import RunScore, score
from .store.merge import merge
from .store.reader import Log

__all__ = [
    "Comparison",
    "Estimate",
    "Event",
    "Log",
    "LogError",
    "Price",
    "RunScore",
    "compare",
    "events",
    "merge",
    "score",
]
