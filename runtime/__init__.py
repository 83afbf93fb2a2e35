"""Playing agents through episodes, and everything that plays a log again.

(result,) = run("card_fraud", "runs.db", agent="scientist", episodes=8)
"""

from ..eventlog.messages import Message, Reply, Tool
from ..eventlog.records import Action
from .commands.audit import audit
from .commands.explain import explain
from .commands.fork import fork, rejudge
from .commands.replay import replay
from .commands.resume import Mismatch, resume
from .commands.run import run
from .commands.session import Session, Transition
from .core.agent import Agent, Task, ToolResult, Turn
from .core.environment import Step
from .core.method import Method, Record, StoreMethod

__all__ = [
    "Action",
    "Agent",
    "Message",
    "Method",
    "Mismatch",
    "Record",
    "Reply",
    "Session",
    "Step",
    "StoreMethod",
    "Task",
    "Tool",
    "ToolResult",
    "Transition",
    "Turn",
    "audit",
    "explain",
    "fork",
    "rejudge",
    "replay",
    "resume",
    "run",
]
