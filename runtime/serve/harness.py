"""How a stream is put to an agent. `published.py` overrides it for tasks imported from ServeLearnBench."""

from __future__ import annotations

from typing import Any

from ...prompts import Prompts
from ..core.environment import TaskResult, View
from ..core.method import Record
from ..core.prompt_builder import Conversation
from .environment.base import BaseServeEnvironment, EpisodeContext
from .environment.pitches import PitchEnvironment
from .environment.requests import MAX_CALLS, ServeEnvironment


class Harness:
    def environment(self, context: EpisodeContext, task: str) -> type[BaseServeEnvironment[Any]]:
        is_pitch = context.referee.kinds[context.tasks[task].task.kind].pitch
        return PitchEnvironment if is_pitch else ServeEnvironment

    def method(self, registered: type) -> type:
        """What plays for a registered method."""
        return registered

    def record_text(self, result: TaskResult, record: Record, prompts: Prompts) -> str:
        """A finished task, written out for a model."""
        return prompts.render("serve/record.j2", task=record.task, steps=record.steps, score=record.score)

    def open_conversation(self, view: View, conversation: Conversation) -> None:
        """The method's memory and the task. Each remembered text is a message of its own."""
        render = conversation.render
        conversation.system(render("system", briefing=view.briefing, calls=MAX_CALLS))
        if view.memory:
            for text in (render("memory"), *view.memory):
                conversation.user(text)
        if view.briefing.notice:
            conversation.user(render("notice", notice=view.briefing.notice))
        lasts = "phase" if view.briefing.words else "task"  # a pitch takes one turn
        conversation.user(render("task", briefing=view.briefing), lasts)
