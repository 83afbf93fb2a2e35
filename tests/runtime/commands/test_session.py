"""`Session`: an episode that a trainer steps, held against what a run does."""

import copy
import inspect
import pickle
import runpy
from pathlib import Path
from statistics import fmean

import pytest

from driftlab import compiler, runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log
from driftlab.eventlog.metrics import aggregate
from driftlab.runtime import Session
from tests.support.explore import ACTIONS, pumps
from tests.support.serve import loans
from tests.support.specs import write_spec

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


def test_an_episode_is_the_one_that_compile_gives_until_a_used_file_is_edited(tmp_path):
    pumps(tmp_path)
    spec = write_spec(tmp_path, 'use "pumps.drift"\nscenario mine: pumps { episodes = 3 }')

    def first_batch(source, **options):
        session = Session(source, **options)
        session.open()
        session.step({"name": "request_next_batch"})
        return session.observation.cases

    for seed in (1, 2):
        expected = [first_batch(each) for each in compiler.compile(spec, seed=seed).only_split()]
        assert [first_batch(spec, seed=seed, episode=each) for each in range(3)] == expected
    with pytest.raises(InputError, match="episodes 0 to 2, not 3"):
        Session(spec, episode=3)
    pumps(tmp_path, ("cases = 3", "cases = 5"))
    assert len(first_batch(spec)) == 5


def test_an_append_only_context_grows_by_each_step_and_shows_no_utility_of_a_case(tmp_path):
    session = Session(pumps(tmp_path), append_only=True)
    session.open()
    while True:
        before, (name, arguments) = session.messages, always_stop(session.observation)
        transition = session.step({"name": name, "arguments": arguments})
        if transition.done:
            break
        assert session.messages[: len(before)] == before
        assert session.messages[len(before) + 1 :] == transition.messages
    shown = "\n".join(message["content"] for message in before[1:])
    assert "case_001" in shown
    assert "utilit" not in shown


def test_the_records_are_those_whose_scores_have_arrived(tmp_path):
    dataset = compiler.compile(loans(tmp_path), set={"feedback.delay": 2})
    session = Session(dataset)
    session.open(session.training_tasks[5], played_by="oracle")
    assert [record.score for record in session.records] == [100] * 3
    session.open(next(iter(session.tests)))
    session.step(FINISH)
    assert len(copy.copy(session).records) == 3


def test_the_hidden_tests_are_those_that_the_documents_get_wrong(tmp_path):
    spec = loans(tmp_path)
    (docs,) = runtime.run(spec, tmp_path / "log.db", agent="docs")
    session, scores = Session(spec), {"hidden": [], "fully_specified": []}
    with Log(tmp_path / "log.db") as log:
        (plan,) = log.plan(docs.name)
        for scored in aggregate.judged(log, docs.name, plan):
            if scored.task in session.tests:
                scores[session.tests[scored.task]].append(scored.judgement.score)
    assert {*session.tests, *session.training_tasks} == {*session.tasks}
    assert {name: fmean(each) for name, each in scores.items()} == {"hidden": 0, "fully_specified": 1}


def test_the_trl_adapter_has_the_sessions_tools_and_pays_its_rewards(tmp_path):
    adapter = runpy.run_path(str(Path(__file__).parents[3] / "docs" / "adapters" / "trl_environment.py"))
    environment, row = adapter["Explore"](), adapter["rows"](seed=3)[40]
    twin, earned = Session(adapter["SOURCE"], seed=3, episode=40, append_only=True), 0
    twin.open()
    # This is how TRL finds the tools.
    methods = {
        name for name, _ in inspect.getmembers(type(environment), inspect.isfunction) if name[0] != "_"
    }
    assert methods == {"reset", "get_reward", *(tool["function"]["name"] for tool in twin.tools)}
    assert environment.reset(**row).startswith(twin.briefing.role)
    while not twin.done:
        name, arguments = always_stop(twin.observation)
        for choice in arguments.get("actions", ()):
            choice["action_id"] = next(iter(twin.briefing.actions))
        transition = twin.step({"name": name, "arguments": arguments})
        earned += transition.reward
        assert transition.messages[-1]["content"] in getattr(environment, name)(**arguments)
    assert environment.request_next_batch() == "The task is over."
    assert environment.get_reward() == earned > 0
