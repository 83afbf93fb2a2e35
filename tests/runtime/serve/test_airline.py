"""The manual's airline desk does what its page says."""

import re

from driftlab import runtime
from driftlab.runtime.serve.environment.base import EpisodeContext
from tests.support.specs import ROOT, episodes_of


def test_the_airline_desk(tmp_path):
    page = (ROOT / "docs" / "serve.md").read_text("utf-8")
    for name, text in re.findall(r"^```\w+ (\S+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        (tmp_path / name).write_text(text, "utf-8")
    spec = tmp_path / "airline.drift"
    oracle, docs = runtime.run(spec, log=tmp_path / "log.db", agent=["oracle", "docs"])
    assert [oracle.metrics["overall"].value, docs.metrics["hidden"].value] == [1, 0]

    context, amounts, calls = EpisodeContext(*episodes_of(spec)), set(), {}
    for placed in context.tasks.values():
        due = context.referee.case(placed.task).outcome(context.policies[placed.window]).calls
        calls.setdefault(placed.task.kind, set()).add(tuple(call.action for call in due))
        for window, policy in enumerate(context.policies):
            paid = context.referee.case(placed.task).outcome(policy).calls
            amounts |= {(window, call.arguments["amount"]) for call in paid if call.action == "compensate"}
    assert calls["swap"] == {("upgrade", "cancel")}  # however long ago it was booked
    assert calls["add"] == {("add_passengers",)} and () in calls["drop"]
    assert amounts == {(0, "50.00"), (1, "75.00")}
