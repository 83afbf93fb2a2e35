"""`Session`: an episode that a trainer steps, held against what a run does."""

import copy
import pickle

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.runtime import Session
from tests.support.explore import ACTIONS, pumps
from tests.support.serve import loans

FINISH = {"name": "finish", "arguments": {}}


def always_stop(observation):
    if observation.phase == "probe":
        return "request_next_batch", {}
    if observation.phase == "assess":
        return "report_factors", {"factors": []}
    choices = [{"context_id": case.id, "action_id": ACTIONS[-1]} for case in observation.cases]
    return "submit_action_batch", {"actions": choices}


def test_explore_rewards_each_batch_and_the_rewards_add_up_to_the_runs_score(tmp_path):
    class Stopper(runtime.Agent):
        def act(self, turn):
            return runtime.Action(*always_stop(turn.observation))

    (score,) = runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Stopper, episodes=1)
    session, rewards = Session(pumps(tmp_path)), []
    session.open()
    while not session.done:
        name, arguments = always_stop(session.observation)
        call = {"id": "mine", "type": "function", "function": {"name": name, "arguments": arguments}}
        transition = session.step({"role": "assistant", "content": None, "tool_calls": [call]})
        assert transition.messages[0]["tool_call_id"] == "mine"
        rewards.append(transition.reward)
    assert sum(rewards) == pytest.approx(score.metrics["exact_accuracy"].value)
    assert sum(rewards[:-1]) > 0 == sum(rewards[::2])


@pytest.mark.parametrize("method", ["rag", "history"])
def test_each_task_is_sent_what_a_run_would_send(tmp_path, method):
    sent = set()

    class Finisher(runtime.Agent):
        def act(self, turn):
            sent.add(tuple(message.text for message in turn.messages()))
            return runtime.Action("finish")

    spec = loans(tmp_path, serve=14)
    runtime.run(spec, tmp_path / "log.db", agent=Finisher, method=method)
    session, shown = Session(spec, method=method), set()
    for task in session.tasks:
        session.open(task)
        shown.add(tuple(message["content"] for message in session.messages))
        assert session.step(FINISH).done
    assert shown == sent


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda session: pickle.loads(pickle.dumps(session))])
def test_a_copy_goes_its_own_way(tmp_path, duplicate):
    session = Session(loans(tmp_path), method="history")
    session.open(session.training_tasks[3], played_by="oracle")
    session.step({"name": "read_docs"})
    before, twin = session.messages, duplicate(session)
    assert twin.messages == before
    assert str(before).count("100 out of 100") == 3

    twin.step(FINISH)
    twin.open()
    assert (twin.task, session.messages) == (session.training_tasks[4], before)
    session.step(FINISH)
    session.open()
    assert session.messages == twin.messages


def test_a_methods_exception_is_raised_with_its_traceback(tmp_path):
    class Broken(runtime.Method):
        def update(self, state, records):
            return state

        def context(self, state, task):
            return [1 / 0]

    with pytest.raises(InputError, match="ZeroDivisionError"):
        Session(loans(tmp_path), method=Broken).open()


def test_closing_it_closes_the_methods_store(tmp_path):
    open_stores = set()

    class Store(runtime.StoreMethod):
        def start(self):
            open_stores.add(self)

        def update(self, state, records):
            (self.folder / "last").write_text(records[-1].text)

        def context(self, state, task):
            return [file.read_text() for file in self.folder.iterdir()]

        def close(self, state):
            open_stores.discard(self)

    session = Session(loans(tmp_path), method=Store)
    session.open(session.training_tasks[2], played_by="oracle")
    assert ("100 out of 100" in str(session.messages), len(open_stores)) == (True, 1)
    session.close()
    assert not open_stores


@pytest.mark.parametrize(
    "option",
    [{"set": {"feedback.noise": "10%"}}, {"prompts": "mine"}, {"judge": "j"}, {"output_format": "x"}],
)
def test_an_option_that_would_have_no_effect_is_refused(option):
    with pytest.raises(InputError, match=f"`{next(iter(option))}`"):
        Session("card_fraud", **option)


def test_every_form_of_an_assistant_message_is_read_alike(tmp_path):
    session = Session(loans(tmp_path), output_format="json")
    session.open()
    text = '{"tool": "finish", "arguments": {}}'
    for message in ({"name": "policy", "content": text}, {"content": [{"type": "text", "text": text}]}):
        assert copy.copy(session).step({"role": "assistant", **message}).done
    with pytest.raises(InputError, match="text or a dict"):
        session.step(object())
