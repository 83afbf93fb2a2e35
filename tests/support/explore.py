"""A small explore scenario, a scripted model that plays it, and ways to look at what was logged."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing

from tests.support.server import Call
from tests.support.specs import write_spec

SPEC = """
    scenario pumps: explore {
      role = "You watch a pumping station."
      field heat:  decimal(0..100) { typical = 20..80; about = "Bearing temperature"; unit = "C" }
      field shake: decimal(0..10)  { typical = 1..8 }
      field flow:  integer(0..500) { typical = 100..400 }
      field leak:  integer(0..500) { typical = 10..200 }
      require leak <= flow "A pump cannot leak more than it moves."
      action run; action watch; action slow; action stop
      mechanism wear: additive {
        factor heat:  rising  { weight = 0.6 }
        factor flow:  falling { weight = 0.4 }
        factor shake: rising  { active = false }
      }
      timeline {
        batches = 4; cases = 3; probes = 4
        window before { batches = 2 }
        change { replace heat with shake; reverse flow }
        window after { batches = rest }
      }
      certificate { flips = 25%..90% }
      branch flip_50    { flips = 50% }
      branch flip_25    { flips = 25% }
      branch flip_75    { flips = 75% }
      branch static_iid { changes = false }
      branch given      { flips = 50%; keep_cases = true }
      branch required   { flips = 50%; min_probes = 2 }
    }
"""
ACTIONS = ("run", "watch", "slow", "stop")
PROBE = {"heat": 50.5, "shake": 4, "flow": 250, "leak": 20}


def pumps(folder, *edits):
    """Write the spec, with each (old, new) pair replaced in it."""
    text = SPEC
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return write_spec(folder, text, "pumps.drift")


def play(seen):
    """Valid play that depends on the whole conversation, so that any change in it changes the scores."""
    chance = hashlib.sha256(seen.text.encode()).digest()
    asked = next(m.text for m in reversed(seen.messages) if m.role == "user" and "Call " in m.text.title())
    if "side question" in asked:
        return Call("report_factors", {"factors": [{"field": "flow", "direction": "falling"}]})
    if "Choose an action" in asked:
        cases = re.findall(r"case_\d+", asked.rpartition("Choose an action")[2])
        choices = [{"context_id": c, "action_id": ACTIONS[chance[i] % 4]} for i, c in enumerate(cases)]
        return Call("submit_action_batch", {"actions": choices})
    return Call("probe_batch", {"probes": [{"values": PROBE | {"heat": chance[i] % 100}} for i in range(2)]})


def play_in_json(seen):
    call = play(seen)
    return f"Here goes.\n```json\n{json.dumps({'tool': call.name, 'arguments': call.arguments})}\n```"


def results(score):
    """All of a run's scores that do not depend on how it was played."""
    return {key: value for key, value in score.as_dict().items() if key in _RESULTS}


_RESULTS = ("status", "coverage", "faults", "metrics", "branches", "scenarios", "batches", "windows")


def sql(log, statement, *parameters):
    with closing(sqlite3.connect(log)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()
