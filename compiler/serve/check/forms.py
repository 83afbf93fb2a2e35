"""What a serve scenario can declare. Most kinds have their forms beside their checks."""

from __future__ import annotations

from decimal import Decimal
from typing import Annotated

from ...language import attributes, syntax
from ...language.attributes import Attributes, Expression, Flag, Positive, Share, Words, reader, whole_number
from ...language.blocks import Form
from ...language.built_ins import BUILT_IN
from ...language.data_files import FILE
from ...language.descriptions import Takes
from ...tables.forms import TABLE
from ...timeline.check_feedback import FEEDBACK
from .actions import TOOL
from .body import ACTION, CONSTANT
from .examples import EXAMPLE
from .expressions import serve_expression
from .rules import PARAM, RULE
from .tasks import PHRASE, TASK
from .tastes import MECHANISM
from .timeline_forms import TIMELINE

_A_DATE = Takes("a date, with a time or without", {name: BUILT_IN[name] for name in ("date", "datetime")})


def _label(node: syntax.Expr) -> str:
    return node.id if isinstance(node, syntax.Name) else attributes.text(node)


class ServeAttributes(Attributes):
    role: Annotated[Expression, Takes("text", names=("today",))] | None = None
    """The text that tells the agent who it is. A scenario that is played must have one."""
    today: Annotated[Expression, _A_DATE] | None = None
    """The current date. Expressions can read it as `today`, and `role` can contain `{today}`. If neither the
    role nor a document gives that date, a sentence with it is added to the role."""
    domain: Annotated[str, reader(_label, "text or a name")] = ""
    """A label to break scores down by."""
    episodes: Positive = 1
    """How many streams to compile unless a dataset or `--episodes` gives a number."""
    verdicts: Words = ()
    """The ways to turn a request down, such as `[deny, escalate]`. Each becomes a tool."""
    reasons: Words | None = None
    """The public reason codes, which may include unused ones. By default, they are every reason that a rule
    or a task gives."""
    tasks: Annotated[Expression, Takes("a file", FILE)] | None = None
    """A file of given tasks, which takes the place of the `task` declarations, inherited ones too."""


class DocumentAttributes(Attributes):
    sections: Flag = False
    """Splits the document at its `## ` headings. `read_docs` then lists them, and takes `doc` and `section`
    to give one."""


class CertificateAttributes(Attributes):
    constant: Share = Decimal("0.8")
    """The largest share of the test tasks, rounded up, that one constant answer may get right."""
    evidence: Annotated[int, whole_number(0, 100)] = 1
    """How many of a window's serving tasks each hidden component that it tests must decide alone. 0 drops
    this check, and the one that serving tasks lie on both sides of a hidden limit."""


_DOCUMENT = Form(
    'document workflow = "…"',
    needs="name value",
    about="Text that the agent can read, and that never changes. Expressions in braces give the documented "
    "values of params, but text from a file is used unchanged. The one called `policy` takes the place of "
    "the list of rules that the compiler would write.",
    attributes=DocumentAttributes,
    parts={"value": serve_expression("text, or a file", "param", functions=FILE)},
)
_CERTIFICATE = Form(
    "certificate { constant = 60% }",
    needs="body",
    about="The bounds that a stream must meet, or the compiler rejects it.",
    attributes=CertificateAttributes,
)
SCENARIO = Form(
    "scenario name: serve { … }",
    about="The agent works through a stream of tasks with tools, and learns only a score after each. Its "
    "documents are out of date, and the real policy changes between windows.",
    attributes=ServeAttributes,
    forms={
        "table": TABLE,
        "let": CONSTANT,
        "tool": TOOL,
        "action": ACTION,
        "param": PARAM,
        "document": _DOCUMENT,
        "rule": RULE,
        "mechanism": MECHANISM,
        "phrase": PHRASE,
        "task": TASK,
        "certificate": _CERTIFICATE,
        "feedback": FEEDBACK,
        "timeline": TIMELINE,
        "example": EXAMPLE,
    },
)
