"""What a model is sent in explore."""

from __future__ import annotations

from itertools import pairwise

from ...eventlog.explore.records import ExploreBriefing, ExploreObservation
from ..core.prompt_builder import Conversation
from ..core.view import View


def build_messages(view: View, conversation: Conversation) -> None:
    """All turns so far, except that of a finished batch only the feedback stays.

    Nothing that stays was ever preceded by what goes, so earlier reasoning stays valid. Only a side
    question, which offers another tool, changes what came before.
    """
    briefing: ExploreBriefing = view.briefing
    now: ExploreObservation = view.observation
    render = conversation.render

    def stays(observation: ExploreObservation) -> bool:
        is_current = (observation.batch, observation.phase) == (now.batch, now.phase)
        return observation.phase != "act" or is_current or briefing.keep_cases

    def open_phase(observation: ExploreObservation) -> None:
        if observation.opens and stays(observation):
            if observation.notice and observation.phase != "assess":
                conversation.user(render("notice", notice=observation.notice))
            conversation.user(render("ask", observation=observation, briefing=briefing))

    observations = [*(step.observation for step in view.history), now]
    conversation.system(render("system", briefing=briefing))
    open_phase(observations[0])
    for step, (before, after) in zip(view.history, pairwise(observations), strict=True):
        feedback = render("feedback", feedback=after.feedback) if after.feedback else ""
        if stays(before):
            result = "\n".join(filter(None, (render("result", observation=after), feedback)))
            conversation.exchange(step, result, rewritten=now.phase == "assess" != before.phase)
        else:
            conversation.user(feedback)
        open_phase(after)
