"""What a model is sent in serve."""

from __future__ import annotations

from ..core.prompt_builder import Conversation
from ..core.view import View
from .environment import MAX_CALLS


def build_messages(view: View, conversation: Conversation) -> None:
    """The method's memory, the task, and its turns so far. Each remembered text is a message of its own."""
    if view.briefing.published:
        conversation.whole_system(view.briefing.role, *view.memory)
        conversation.user(view.briefing.text)
    else:
        _open(view, conversation)
    results = [*(step.observation for step in view.history), view.observation][1:]
    for step, result in zip(view.history, results, strict=True):
        conversation.exchange(step, conversation.render("result", observation=result))


def _open(view: View, conversation: Conversation) -> None:
    render = conversation.render
    conversation.system(render("system", briefing=view.briefing, calls=MAX_CALLS))
    if view.memory:
        for text in (render("memory"), *view.memory):
            conversation.user(text)
    if view.briefing.notice:
        conversation.user(render("notice", notice=view.briefing.notice))
    conversation.user(render("task", briefing=view.briefing))
