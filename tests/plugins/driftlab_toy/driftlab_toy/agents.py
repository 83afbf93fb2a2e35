"""The agent `bisect`."""

from driftlab.runtime import Action, Agent, Turn


class Bisect(Agent):
    """Halves the codes that its hints so far leave open."""

    def act(self, turn: Turn) -> Action:
        low, high = 1, turn.briefing.highest
        observations = [*(step.observation for step in turn.history), turn.observation]
        for step, result in zip(turn.history, observations[1:], strict=True):
            if result.hint == "higher":
                low = step.action.arguments["code"] + 1
            elif result.hint == "lower":
                high = step.action.arguments["code"] - 1
        return Action("guess", {"code": (low + high) // 2})
