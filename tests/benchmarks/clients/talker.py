"""driftlab: a plug-in agent that holds one conversation in each episode of `talk.drift`, and then answers."""

import json
from pathlib import Path

from driftlab.runtime import Action, Message, Turn

_waiting = iter(json.loads(Path("conversations.json").read_bytes()))


class Talker:
    async def act(self, turn: Turn) -> Action:
        if turn.observation.phase == "assess":
            return Action("report_factors", {"factors": [{"field": "length", "direction": "rising"}]})
        messages = []
        for line in next(_waiting):
            messages.append(Message("user", line))
            messages.append((await turn.chat(messages)).message)
        choices = [{"context_id": case.id, "action_id": "keep"} for case in turn.observation.cases]
        return Action("submit_action_batch", {"actions": choices})
