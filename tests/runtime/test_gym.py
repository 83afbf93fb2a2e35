import json

import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from driftlab.runtime.gym import DriftEnv
from tests.support.explore import pumps
from tests.support.serve import kettles, loans
from tests.support.specs import episodes_of


def call(tool, **arguments):
    return json.dumps({"tool": tool, "arguments": arguments})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", [pumps, loans, kettles, lambda _: "which_trail"])
def test_it_passes_gymnasiums_own_checker(tmp_path, source):
    check_env(DriftEnv(source(tmp_path), episodes=2), skip_render_check=True)


def rewards_for_stopping(env):
    rewards, done = [], False
    prompt, info = env.reset(seed=0)
    while not done:
        assert "side question" not in prompt
        choices = [{"context_id": case.id, "action_id": "stop"} for case in info["observation"].cases]
        prompt, reward, done, _, info = env.step(call("submit_action_batch", actions=choices))
        rewards.append(reward)
    with pytest.raises(ResetNeeded):
        env.step("again")
    return rewards


def test_explore_rewards_each_batch_and_puts_no_side_questions(tmp_path):
    spec = pumps(tmp_path, ("probes = 4", "probes = 0"), ("min_probes = 2", ""))
    dense = rewards_for_stopping(DriftEnv(spec, episodes=1))
    assert 0 < sum(dense[:-1]) <= sum(dense) < 1


def test_serve_plays_the_serving_tasks_only(tmp_path):
    env = DriftEnv(loans(tmp_path, serve=12))
    env.reset()
    assert [env.step(call("finish"))[2] for _ in range(24)] == [False] * 23 + [True]


def test_serve_shows_the_policy_its_scores(tmp_path):
    env = DriftEnv(loans(tmp_path))
    assert "out of 100" not in env.reset()[0].partition("user:")[2]
    assert "0 out of 100" in env.step(call("finish"))[0]


def test_clarify_searches_locally_and_rewards_the_right_answer():
    env, (episode,) = DriftEnv("which_trail", episodes=1), episodes_of("which_trail", episodes=1)
    env.reset(options={"episode": 0})
    assert (
        episode.hidden.answer
        in env.step(call("search", query=episode.hidden.answer))[4]["messages"][-1]["content"]
    )
    assert env.step(call("answer", answer=episode.hidden.answer, confidence=90))[1:3] == (1, True)
