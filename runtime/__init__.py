"""Playing agents through episodes, and everything that plays a log again.

(result,) = run("card_fraud", "runs.db", agent="scientist", episodes=8)
"""

from ..eventlog.messages import Message, Reply, Tool
from ..eventlog.records import Action
from .agent import Agent, Step, Turn
from .explaining import explain
from .forking import fork, rejudge
from .method import Method, Record
from .replaying import replay
from .resuming import Mismatch, resume
from .starting import run

__all__ = [
    "Action",
    "Agent",
    "Message",
    "Method",
    "Mismatch",
    "Record",
    "Reply",
    "Step",
    "Tool",
    "Turn",
    "explain",
    "fork",
    "rejudge",
    "replay",
    "resume",
    "run",
]
