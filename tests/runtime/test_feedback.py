"""Agents and methods get notices, and only the scores that `feedback` reports. Judgements stay true."""

import pytest
from msgspec.structs import astuple

from driftlab import eventlog, runtime
from driftlab.compiler import InputError
from driftlab.eventlog.events import Judged, Observed
from driftlab.runtime import Method
from tests.support import explore, serve
from tests.support.cli import driftlab
from tests.support.server import ModelServer, Raw
from tests.support.specs import write_spec

IMPERFECT = {"feedback.noise": "30%", "feedback.delay": 1, "feedback.share": "70%"}


class Listener(Method):
    block = 2
    heard = []

    def update(self, state, records):
        self.heard.append([(record.task.time, record.score) for record in records])

    def context(self, state, task):
        return []


def heard(folder, tasks, **feedback):
    """What a method is given in each update while the oracle, which always scores 100, plays."""
    Listener.heard.clear()
    spec, log = serve.loans(folder, tasks, 2), folder / f"{len(list(folder.iterdir()))}.db"
    (score,) = runtime.run(spec, log, agent="oracle", method=Listener, set={"feedback": feedback})
    assert score.metrics["overall"].value == 1
    return list(Listener.heard)


def recorded(log, run, kind):
    with eventlog.Log(log) as reader:
        return [astuple(event.data)[0] for event in reader.events(run, kind)]


def observed(folder, **feedback):
    log = folder / f"{len(list(folder.iterdir()))}.db"
    changes = {"feedback": feedback, "timeline.cases": 12}
    runtime.run(explore.pumps(folder), log, agent="oracle", episodes=1, branch="required", set=changes)
    return [each for each in recorded(log, "oracle", Observed) if each.phase != "assess"]


def test_a_serving_score_comes_so_many_tasks_late(tmp_path):
    times = [[time for time, _ in update] for update in heard(tmp_path, 4, delay=3)]
    assert times == [[0], [1, 2], [3, 4]]


def test_a_share_of_serving_scores_is_reported_and_a_share_of_those_is_random(tmp_path):
    def scores(**feedback):
        return dict(pair for update in heard(tmp_path, 30, **feedback) for pair in update)

    low, high = scores(noise="20%"), scores(noise="80%", share="50%")
    assert len(low) == 60 and 18 <= len(high) <= 42
    assert 0 < list(low.values()).count(0) < 15 and set(high.values()) == {0, 100}
    assert all(high[time] == 0 for time in high if low[time] == 0)


def test_utilities_come_late_and_are_otherwise_the_same(tmp_path):
    prompt, late = observed(tmp_path), observed(tmp_path, delay=1)
    assert [o.probes for o in late if o.phase == "act"] == [
        (),
        *(o.probes for o in prompt if o.phase == "act"),
    ][:4]
    assert late[1].unanswered == ("probe_001", "probe_002")
    assert [o.feedback.cases for o in late if o.feedback] == [
        (),
        *(o.feedback.cases for o in prompt if o.feedback),
    ][:3]


def test_totals_add_up_only_what_is_reported(tmp_path):
    true = {c.id: c.utility for o in observed(tmp_path) if o.feedback for c in o.feedback.cases}
    reports = [o.feedback for o in observed(tmp_path, noise="50%", share="50%") if o.feedback]
    told = {case.id: case.utility for report in reports for case in report.cases}
    assert 8 < len(told) < 28 and 0 < sum(told[name] != true[name] for name in told) < len(told)
    assert reports[-1].cumulative_utility == pytest.approx(sum(told.values()))


@pytest.mark.parametrize("protocol", ["explore", "serve"])
def test_a_run_with_notices_and_imperfect_feedback_resumes_replays_and_forks(tmp_path, protocol):
    notice = ("change { ", 'change { notice = "Mind the gap."; ')
    if protocol == "explore":
        spec, script = explore.pumps(tmp_path, notice), explore.play
        options, fork = {"episodes": 1}, {"at": "b4", "change": "reverse shake"}
    else:
        text = serve.LOANS.replace(*notice).replace("serve = 24; test = 8", "serve = 6; test = 2")
        spec, script = write_spec(tmp_path, text), serve.copycat
        options, fork = {"method": "history"}, {"at": "late", "change": "set held = [maps]"}
    log, failing = tmp_path / "log.db", [True]

    def fail_at_the_notice(seen):
        return Raw(400, "no") if failing and "Mind the gap." in seen.text else script(seen)

    with ModelServer(fail_at_the_notice) as server:
        options |= {"model": server.profile(tmp_path), "set": IMPERFECT}
        assert runtime.run(spec, log, name="broken", **options)[0].status == "incomplete"
        assert "Mind the gap." not in server.requests[0].text
        failing.clear()
        runtime.resume(log)
        resumed = {seen.text for seen in server.requests}
        server.requests.clear()
        runtime.run(spec, log, name="whole", **options)
        assert {seen.text for seen in server.requests} == resumed
        assert all(
            message.text for seen in server.requests for message in seen.messages if message.role == "user"
        )
        forked = runtime.fork(log, "whole", name="fork", **fork)
    assert forked.status == "finished" and any("--set feedback.noise=30%" in note for note in forked.notes)
    assert [each.difference for each in runtime.replay(log)] == [None] * 3


def test_runs_that_differ_only_in_feedback_are_paired(tmp_path):
    spec, log, config = explore.pumps(tmp_path), tmp_path / "log.db", tmp_path / "run.yaml"
    config.write_text("set:\n  feedback.noise: 50%\n")
    common = ("run", spec, "--agent", "oracle", "--episodes", "1", "--log", log)
    driftlab(*common, "--name", "clean")
    driftlab(*common, "--name", "noisy", "--config", config)
    driftlab(*common, "--name", "longer", "--set", "timeline.batches=5")
    assert recorded(log, "clean", Judged) == recorded(log, "noisy", Judged)
    comparison = eventlog.compare(log, "clean", "noisy")
    assert comparison.paired == 1 and "different feedback" in comparison.notes[0]
    with pytest.raises(eventlog.LogError, match="different episodes"):
        eventlog.compare(log, "clean", "longer")


def test_compiled_episodes_refuse_set(tmp_path):
    driftlab("compile", explore.pumps(tmp_path), "-o", tmp_path / "built", "--episodes", "1")
    with pytest.raises(InputError, match="compiled already"):
        runtime.run(tmp_path / "built", tmp_path / "log.db", agent="oracle", set=IMPERFECT)


def test_the_scientist_learns_through_noise_and_delay(tmp_path):
    changes = {"feedback.noise": "10%", "feedback.delay": 1, "timeline.probes": 16, "timeline.batches": 8}
    (score,) = runtime.run(
        explore.pumps(tmp_path), tmp_path / "log.db", agent="scientist", episodes=2, set=changes
    )
    assert all(score.by["batches"][batch].metrics["exact_accuracy"].value > 0.8 for batch in "678")
