from driftlab import runtime
from driftlab.compiler.explore.mechanism import best_actions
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
