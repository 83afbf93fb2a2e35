"""What a model is sent in clarify."""

from __future__ import annotations

from ..core.prompt_builder import Conversation
from ..core.view import View


def build_messages(view: View, conversation: Conversation) -> None:
    """The question and every turn so far. Nothing is ever left out, so each request extends the last."""
    briefing, render = view.briefing, conversation.render
    first, *later = [*(step.observation for step in view.history), view.observation]
    conversation.system(render("system", briefing=briefing))
    conversation.user(render("question", briefing=briefing))
    conversation.user(render("result", observation=first, briefing=briefing))
    for step, observation in zip(view.history, later, strict=True):
        conversation.exchange(step, render("result", observation=observation, briefing=briefing))
