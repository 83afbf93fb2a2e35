import heapq
import json
import re
from contextlib import suppress
from itertools import pairwise

import pytest

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.runtime import Method
from driftlab.runtime.commands.dry_run import estimate
from driftlab.runtime.config.options import Options
from tests.support.explore import sql
from tests.support.serve import copycat, loans, time_of
from tests.support.server import Answer, Call, ModelServer, Raw
from tests.support.specs import ROOT, episodes_of


def play(folder, method, serve=8, test=4, script=copycat, arguments=None, **profile):
    log = folder / f"{len(list(folder.glob('*.db')))}.db"
    with ModelServer(script) as server:
        model = server.profile(folder, **profile)
        (score,) = runtime.run(
            loans(folder, serve, test), log, model=model, method=method, method_args=arguments
        )
    return score, server.requests, log


def test_a_model_that_can_only_copy_does_better_with_a_memory(tmp_path):
    # Only before the change: after it, the copier repeats a stale success for as long as it remembers one.
    blind, rag, history = (
        play(tmp_path, method, 36, 8)[0].by["windows"]["early"].metrics["overall"].value
        for method in ("blind", "rag", "history")
    )
    assert rag == history == 1 > blind


@pytest.mark.parametrize("method", ["blind", "rag", "history", "notes", "rules"])
def test_nothing_hidden_reaches_a_prompt(tmp_path, method):
    _, requests, _ = play(tmp_path, method)
    sent = "".join(str(seen.body) for seen in requests)
    assert not re.findall(r"Secret|held|early|\blate\b|intended|[hH]idden|\btest\b", sent)


def test_the_bulletin_tells_each_window_its_own_policy(tmp_path):
    _, requests, _ = play(tmp_path, "bulletin")
    for placed in episodes_of(loans(tmp_path, 8, 4))[0].stream():
        told = next(seen.text for seen in requests if placed.task.text in seen.text)
        assert ("held back: maps, law", "held back: poetry, law")[placed.window] in told


def test_rag_recalls_eight_tasks_of_earlier_blocks(tmp_path):
    _, requests, _ = play(tmp_path, "rag", 24)
    for seen in requests:
        times = list(map(int, re.findall(r"Earlier task, at time (\d+)", seen.text)))
        assert len(times) == (8 if time_of(seen) >= 12 else 0)
        assert times == sorted(times) and all(time < time_of(seen) // 12 * 12 for time in times)


def test_history_keeps_the_latest_tasks_that_fit_and_drops_several_at_once(tmp_path):
    _, requests, _ = play(tmp_path, "history", arguments={"characters": 1200})
    shown = [[int(time) for time in re.findall(r"Earlier task, at time (\d+)", s.text)] for s in requests]
    assert shown[-1] == list(range(shown[-1][0], 16))
    assert max(map(len, shown)) <= 8
    oldest = sorted({times[0] for times in shown if times})
    assert len(oldest) > 1
    assert all(later - earlier > 1 for earlier, later in pairwise(oldest))


@pytest.mark.parametrize("thought", ["<think>hm</think>", "[THINK]hm[/THINK]", "<thinking>hm</thinking>"])
def test_notes_hold_no_reasoning_and_stay_when_the_model_writes_none(tmp_path, thought):
    def script(seen):
        if seen.tools:
            return copycat(seen)
        return Answer("No.", finish="refused") if "Your notes" in seen.text else f"{thought}Mind maps."

    score, requests, _ = play(tmp_path, "notes", script=script)
    assert "Your notes:\nMind maps.\n" in requests[-1].text
    assert score.usage.by_role["method"].calls == 4


@pytest.mark.parametrize("method", ["notes", "rules"])
def test_a_writer_sees_the_tools_reason_codes_and_documents(tmp_path, method):
    _, requests, _ = play(tmp_path, method, 4, 2)
    (system,) = {seen.messages[0].text for seen in requests if not seen.tools}
    assert "- get_loan: Read the matching `loan` records." in system
    assert '"enum": ["reserved", "overdue"]' in system
    assert '<document name="policy">' in system


def revised(folder, *revisions):
    """What the agent is given at each time, and the tasks shown at each update. Only even times succeed."""
    replies, given, shown = iter(revisions), {}, []
    due = {
        placed.time: placed.tag.hidden
        for placed in episodes_of(loans(folder, 12, 2))[0].stream()
        if placed.phase == "serve"
    }

    def script(seen):
        if not seen.tools:
            shown.append(list(map(int, re.findall(r"Earlier task, at time (\d+)", seen.text))))
            return json.dumps(next(replies, "I would rather not."))
        given[time := time_of(seen)] = seen.text
        if seen.last.role == "tool" or time % 2:
            return Call("finish")
        loan = re.search(r"Renew (\S+),", seen.last.text)[1]
        return Call("refuse", {"reason": "reserved"}) if due.get(time) else Call("renew", {"l": loan})

    play(folder, "rules", 12, 2, script)
    return given, shown


def add(text, *evidence):
    return {"add": [{"text": text, "evidence": evidence}]}


def test_a_rule_is_a_guess_until_a_success_confirms_it_and_its_failures_stay_in_view(tmp_path):
    given, shown = revised(
        tmp_path,
        add("Refuse maps.", 1, 3, 99),
        add("Unfounded.", 99),
        {"tests": [{"rule": 1, "supported_by": [8]}, {"rule": 9}]},
    )
    assert "Rule 1 (a guess): Refuse maps.\nAdded at time 3.\nFailures that it would explain: 2," in given[4]
    assert "Unfounded" not in given[8]
    assert "Rule 1 (confirmed): Refuse maps.\nAdded at time 3.\nSuccesses with it: 1," in given[12]
    assert shown[2] == list(range(12))
    assert shown[3] == [time for time in range(16) if time not in (1, 3)]


def test_a_rule_that_has_worked_gives_way_only_to_failures_or_to_one_that_takes_over(tmp_path):
    given, _ = revised(
        tmp_path,
        {"add": [{"text": "Try law.", "evidence": [1]}, {"text": "Refuse maps.", "evidence": [2]}]},
        {"retire": [2]} | add("A whim.", 5),
        {"retire": [2]} | add("Refuse maps and law.", 2),
        {"tests": [{"rule": 4, "contradicted_by": [13]}]},
        {"tests": [{"rule": 4, "contradicted_by": [17]}]},
    )
    rules = {time: re.findall(r"Rule (\d) \((.*?)\)", text) for time, text in given.items()}
    guesses = [("1", "a guess"), ("3", "a guess")]
    assert rules[8] == [("2", "confirmed"), *guesses]
    assert rules[12] == [("4", "confirmed"), *guesses]
    assert rules[16] == [("4", "confirmed, but it has failed since"), *guesses]
    assert rules[20] == guesses


def test_embeddings_recall_the_nearest_tasks_and_a_fork_embeds_none_again(tmp_path):
    log, spec = tmp_path / "log.db", loans(tmp_path, 12, 4)

    def by_shelf(body):
        vectors = [
            [shelf in text for shelf in ("fiction", "maps", "poetry", "law")] for text in body["input"]
        ]
        data = [{"index": index, "embedding": list(map(int, each))} for index, each in enumerate(vectors)]
        server.embedded.append(body)
        return Raw(200, {"data": data[::-1]})

    with ModelServer(copycat) as server:
        server._embeddings = by_shelf
        options = {"model": server.profile(tmp_path), "extra_model": server.profile(tmp_path, "small")}
        options |= {"method": "embeddings", "method_args": {"embedder": "small", "retrieved": 1}}
        (score,) = runtime.run(spec, log, **options)
        runtime.fork(log, at="late", name="fork")
    (estimated,) = estimate(spec, Options.gather(options))
    assert score.usage.by_role["extra:small"].calls == estimated.by_role["extra:small"].calls == 22
    assert len(server.embedded) == 22 + 17
    shelves = [re.findall(r"shelf (\w+)\.", seen.text) for seen in server.requests if time_of(seen) >= 12]
    assert shelves and all(recalled == current for recalled, current in shelves)


@pytest.mark.parametrize("method", ["blind", "bulletin", "rag", "history", "notes"])
def test_doubling_a_stream_about_doubles_the_log(tmp_path, method):
    def size(log):
        columns = {"events": "data", "texts": "body", "requests": "parts"}
        return sum(sql(log, f"SELECT sum(length({c})) FROM {table}")[0][0] for table, c in columns.items())

    short, long = (size(play(tmp_path, method, 16 * n, 4 * n)[2]) for n in (1, 2))
    assert 1.6 < long / short < 2.15


class Meddler(Method):
    """Tries to learn from every task that it sees, tests too."""

    block = 2

    def __init__(self):
        self.asked = 0

    def start(self):
        return {"times": []}

    def update(self, state, records):
        state["times"] += [record.task.time for record in records]
        return state

    def context(self, state, task):
        self.asked += 1
        state["times"].append("now")
        return [f"asked {self.asked}, times {state['times']}"]


def test_no_task_changes_memory_through_context(tmp_path):
    _, requests, _ = play(tmp_path, Meddler)
    for seen in requests:
        assert f"asked 1, times {[*range(time_of(seen) // 2 * 2), 'now']}" in seen.text


def test_nor_through_a_large_state_that_it_changes_in_c(tmp_path):
    class Entry:  # a local class, which no name finds
        hits = 0

    class Heap(runtime.Method):
        def start(self):
            return {"heap": [[number, Entry()] for number in range(100)], "count": lambda entry: entry.hits}

        def update(self, state, records):
            return state

        def context(self, state, task):
            _, entry = heapq.heappop(state["heap"])
            entry.hits += 1
            return [f"hits {state['count'](entry)} of {len(state['heap'])}"]

    _, requests, _ = play(tmp_path, Heap)
    assert requests and all("hits 1 of 99" in seen.text for seen in requests)


def test_the_documented_method_runs(tmp_path):
    manual = (ROOT / "docs" / "agents.md").read_text("utf-8")
    (source,) = (code for code in re.findall(r"```python.*?\n(.*?)```", manual, re.S) if "(Method)" in code)
    (tmp_path / "lessons.py").write_text(source, "utf-8")
    score, requests, _ = play(tmp_path, f"{tmp_path}/lessons.py:Lessons")
    assert score.status == "finished" and score.usage.by_role["method"].calls > 0
    assert "Lesson from time" in requests[-1].text


def test_a_methods_exception_errors_the_stream_with_the_users_traceback(tmp_path):
    class Broken(Meddler):
        def update(self, state, records):
            return state["scores"]

    score, _, _ = play(tmp_path, Broken)
    (error,) = score.errors
    assert (score.status, error.place) == ("incomplete", "early/serve/1/update/Broken")
    assert 'return state["scores"]' in error.message and "memory.py" not in error.message


def test_a_method_cannot_play_on_after_a_failed_call(tmp_path):
    class Stoic(Meddler):
        async def update(self, state, records):
            with suppress(Exception):
                await self.chat("Anything?")
            return state

    score, _, _ = play(
        tmp_path, Stoic, script=lambda seen: copycat(seen) if seen.tools else Raw(500), retries=0
    )
    assert (score.status, score.coverage.scored, len(score.errors)) == ("incomplete", 0, 1)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"update": lambda *_: None}, "Odd.update must return the new state, and it returned None"),
        ({"context": lambda *_: [1]}, "Odd.context must give strings, not 1"),
        ({"start": lambda _: (n for n in ())}, "Odd and its state are copied for each task"),
    ],
)
def test_a_method_that_breaks_the_interface_is_told_how(tmp_path, members, message):
    method = type("Odd", (Meddler,), members)
    (score,) = runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent="docs", method=method)
    assert message in score.errors[0].message


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("rga", "serve has no method `rga`. Did you mean `rag`?"),
        ("notes", "`notes` needs a model"),
        ("embeddings", "Give --extra-model embedder.yaml"),
        (type("Half", (), {"update": None}), "must be a class with the method `context`"),
        (type("Odd", (Meddler,), {"block": 0}), "`block` must be a whole number from 1, not 0"),
    ],
)
def test_a_bad_method_is_refused_before_anything_is_written(tmp_path, method, message):
    with pytest.raises(InputError, match=re.escape(message)):
        runtime.run(loans(tmp_path, 8, 4), tmp_path / "log.db", agent="docs", method=method)
    assert not (tmp_path / "log.db").exists()


def test_restarting_also_sets_aside_what_a_method_asked_for_a_task_that_never_began(tmp_path):
    class Curious(Method):
        question, answers = "Old?", []

        def update(self, state, records):
            return state

        async def context(self, state, task):
            await self.chat(self.question)
            return self.answers[:1] or 1 / 0

    log = tmp_path / "log.db"
    with ModelServer(lambda seen: copycat(seen) if seen.tools else "Hm.") as server:
        runtime.run(loans(tmp_path, 8, 4), log, model=server.profile(tmp_path), method=Curious)
        Curious.question, Curious.answers = "New?", ["None."]
        assert runtime.resume(log, restart_unfinished=True)[0].status == "finished"


def test_resume_asks_the_embedder_again_where_it_gave_no_vectors(tmp_path):
    log = tmp_path / "log.db"
    with ModelServer(copycat) as server:
        working, server._embeddings = server._embeddings, lambda body: Raw(200, {"data": []})
        embedder = server.profile(tmp_path, "embedder", extra_body={"dimensions": 32})
        options = {"agent": "docs", "method": "embeddings", "extra_model": embedder}
        (stopped,) = runtime.run(loans(tmp_path, 12, 4), log, **options)
        assert "a vector for each text" in stopped.errors[0].message
        server._embeddings = working
        assert runtime.resume(log)[0].status == "finished"
    assert {body.get("dimensions") for body in server.embedded} == {32}
