"""What agents are told at a change.

A window stores the notice that is posted at its start, as a template. It is rendered with that window's
params when it is shown, so a true notice stays true after a fork has changed those.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..language.evaluate import EvaluationError, Values, evaluator, written
from ..language.ir import Term
from .model import RejectedSample, ValueT, WindowPlan


def shown_notices(windows: Iterable[tuple[Term | None, Values]]) -> list[str]:
    """The text on show in each window, given what each posts and its params. Empty where there is none."""
    texts: list[str] = []
    text = ""
    for posted, params in windows:
        if posted is not None:
            text = written(evaluator(posted)(params))
        texts.append(text)
    return texts


def check_notice(plan: WindowPlan[ValueT], params: Values) -> None:
    """Raise `RejectedSample` if a window's notice has no text with these params."""
    try:
        shown_notices([(plan.notice, params)])
    except EvaluationError as error:
        span = next(change.span for change in reversed(plan.changes) if change.notice is not None)
        message = f"the notice before `{plan.name}` has no value: {error}"
        raise RejectedSample("no-value", span, message, "Correct the expression in braces.") from None
