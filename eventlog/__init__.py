"""The event log, and everything that is a fold over it.

for run in score("runs.db"):
    print(run.name, run.metrics["calibrated_accuracy"].value)

with Log("runs.db") as log:
    calls = list(log.events("scientist", events.Called))
"""

from . import events
from .compare import Comparison, compare
from .errors import LogError
from .events import Event
from .merge import merge
from .messages import Price
from .reader import Log
from .score import RunScore, score
from .statistics import Estimate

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
