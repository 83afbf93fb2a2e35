import re

import pytest

from driftlab import runtime
from driftlab.compiler.explore.mechanism import best_actions, utilities
from driftlab.eventlog import Log
from driftlab.eventlog.events import Observed
from driftlab.runtime.explore.baselines import probe, report, submit
from tests.support.cli import driftlab
from tests.support.explore import ACTIONS, PROBE, pumps
from tests.support.specs import episodes_of


def test_each_mistake_gets_its_kind_and_each_change_its_time_to_recover(tmp_path):
    spec = pumps(tmp_path, ("flip_50    { flips = 50% }", "flip_50 { flips = 100% }"))
    (episode,) = episodes_of(spec, episodes=1)
    old, new = (window.rule for window in episode.hidden.windows)

    class Slow(runtime.Agent):
        """Leaves out batch 1, misjudges 2, keeps to the old rule in 3, and is right in 4."""

        def act(self, turn):
            seen = turn.observation
            if seen.phase != "act":
                return probe([PROBE, PROBE | {"heat": 70}]) if seen.phase == "probe" else report({})
            if seen.batch == 1:
                return runtime.Action("submit_action_batch", {"actions": []})
            best = best_actions(
                new if seen.batch == 4 else old,
                episode.visible,
                [tuple(c.values.values()) for c in seen.cases],
            )
            return submit(seen, [ACTIONS[index - (seen.batch == 2)] for index in best])

    runtime.run(spec, tmp_path / "log.db", agent=Slow, episodes=1)
    (found,) = runtime.explain(tmp_path / "log.db", episode="0")
    decisions = found.episodes[0].decisions
    assert [d.mistakes for d in decisions] == [
        {"invalid_reply": 3},
        {"never_probed": 3},
        {"followed_old_rule": 3},
        {},
    ]
    assert decisions[1].evidence.endswith(
        "4 probes, and the feedback of 1 batch. Its probes never varied flow."
    )
    assert ("heat" in decisions[1].rule, "shake" in decisions[2].rule) == (True, True)
    assert [(change.window, change.median) for change in found.changes] == [("after", 1)]
    assert "3 followed old rule" in driftlab("explain", tmp_path / "log.db", "--task", "b3").stdout


class Steady(runtime.Agent):
    """Varies every field in its probes, and always takes the weakest action."""

    def act(self, turn):
        seen = turn.observation
        if seen.phase == "probe":
            return probe([PROBE, {"heat": 70, "shake": 1, "flow": 100, "leak": 5}])
        return submit(seen, [ACTIONS[0]] * len(seen.cases)) if seen.phase == "act" else report({})


def explained(folder, *edits):
    runtime.run(pumps(folder, *edits), folder / "log.db", agent=Steady, episodes=1)
    return runtime.explain(folder / "log.db", episode="0")[0].episodes[0]


def test_each_wrong_case_has_its_values_its_factor_and_both_utilities(tmp_path):
    decisions = explained(tmp_path).decisions
    assert [len(d.reasons) for d in decisions] == [sum(d.mistakes.values()) for d in decisions]
    (episode,) = episodes_of(pumps(tmp_path), episodes=1)
    rule, cases = episode.hidden.windows[0].rule, episode.hidden.first_cases
    best = best_actions(rule, episode.visible, cases).tolist()
    place = next(place for place, action in enumerate(best) if action)
    values = dict(zip((field.name for field in episode.visible.fields), cases[place], strict=True))
    earned = [round(each, 2) + 0.0 for each in utilities(rule, episode.visible, cases)[place].tolist()]
    reason = next(reason for decision in decisions for reason in decision.reasons)
    assert reason.startswith(f"case_{place + 1:03d}: heat = {values['heat']:g} C, flow = {values['flow']:g}.")
    assert "weighed most" in reason
    assert reason.endswith(
        f"Chose run (utility {earned[0]:.2f}); "
        f"best was {ACTIONS[best[place]]} (utility {earned[best[place]]:.2f})."
    )
    assert reason in driftlab("explain", tmp_path / "log.db", "--episode", "0").stdout


def test_late_reports_are_no_evidence_yet_and_no_failure_to_probe(tmp_path):
    decisions = explained(tmp_path, ("certificate {", "feedback { delay = 1 }\ncertificate {")).decisions
    counts = [re.search(r"(\d+) probes, and the feedback of (\d+)", d.evidence).groups() for d in decisions]
    assert counts == [("0", "0"), ("2", "0"), ("0", "0"), ("2", "0")]
    assert all("no report of 2 further probes" in d.evidence for d in decisions)
    assert not any("never_probed" in d.mistakes for d in decisions)


def test_missing_reports_are_counted_as_the_agent_met_them(tmp_path):
    decisions = explained(tmp_path, ("certificate {", "feedback { share = 30% }\ncertificate {")).decisions
    with Log(tmp_path / "log.db") as log:
        seen = [event.data.observation for event in log.events(log.names()[0], Observed)]
    told = next(each.feedback for each in seen if each.feedback)
    assert f"left out {3 - len(told.cases)} of 3 cases" in decisions[1].evidence
    assert f": {sum(len(each.probes) for each in seen if each.batch <= 2)} probe" in decisions[1].evidence


@pytest.mark.parametrize("step", ['notice = "All is new."', "set heat.typical = 40..90"])
def test_a_window_with_the_same_rule_keeps_its_evidence_and_needs_no_recovery(tmp_path, step):
    later = f"window after {{ batches = 1 }}\nchange {{ {step} }}\nwindow last {{ batches = 1 }}"
    found = explained(tmp_path, ("window after { batches = rest }", later))
    assert [recovery.window for recovery in found.recoveries] == ["after"]
    assert "4 probes, and the feedback of 1 batch." in found.decisions[3].evidence
    after, last = found.eras[1:]
    assert (last.clauses[:-1], last.rule) == (after.clauses, after.rule)
    assert re.search("All is new|heat 40..90", last.clauses[-1].text)
