"""`driftlab import` and `driftlab summary`."""

import csv
import json

import pytest

from driftlab import compiler
from driftlab.compiler.importers.interactcomp import read_interactcomp
from tests.support.clarify import QUESTIONS, diligent, encrypted, write_lines
from tests.support.cli import driftlab, driftlab_json
from tests.support.server import Answer, Call, ModelServer, Raw, Usage, in_turn
from tests.support.specs import outside_data


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def summarised(folder, entries, script, status=0):
    """Import, play and summarise some questions. A million tokens cost a dollar."""
    file, log = write_lines(folder / "q.jsonl", entries), folder / "runs.db"
    imported = driftlab("import", "interactcomp", file, "-o", folder / "data")
    with ModelServer(script) as server:
        settings = {"price": {"input": 1, "output": 1}, "retries": 0}
        roles = [
            f"--{role}={server.profile(folder, role, **settings)}" for role in ("model", "responder", "judge")
        ]
        driftlab(
            "run", folder / "data", "--log", log, "--mode=ask_only", "--concurrency=1", *roles, status=status
        )
    return imported.stderr, driftlab("summary", log, "-o", folder / "out").stderr


def costing_a_dollar(reply):
    calls, text = ([reply], "") if isinstance(reply, Call) else ([], reply)
    return Answer(text, calls, usage=Usage(1_000_000, 0))


def test_each_task_has_its_own_cost_and_not_a_running_total(tmp_path):
    summarised(tmp_path, QUESTIONS, lambda seen: costing_a_dollar(diligent(seen)))
    first, second = rows(tmp_path / "out/tasks.csv")
    assert first == {
        "run": "model-ask_only",
        "id": "7",
        "repeat": "0",
        "domain": "Travel",
        "status": "scored",
        "question": "Which bridge?",
        "correct_answer": "Quill Bridge",
        "prediction": "A guess",
        "confidence": "70.0",
        "score": "1",
        "cost": "4.0",
        "searches": "0",
        "asks": "1",
        "answers": "1",
        "invalid_replies": "0",
        "history": 'ask(question="Is it old?") -> yes\nanswer(answer="A guess", confidence=70)',
    }
    assert (second["correct_answer"], second["cost"]) == ("青石塔", "4.0")
    (model,) = json.loads((tmp_path / "out/models_summary.json").read_text("utf-8"))["runs"]
    expected = {"average_score": 1, "average_cost": 4, "total_cost": 8, "agent_cost": 4, "judge_cost": 2}
    assert model.items() >= (expected | {"calibration_error": 0.3}).items()
    assert rows(tmp_path / "out/models_summary.csv") == [
        {k: "" if v is None else str(v) for k, v in model.items()}
    ]


def test_mismatches_list_wrong_answers_parse_faults_and_errors(tmp_path):
    scripts = {
        "model": in_turn("Hmm.", Call("answer", {"answer": "=1+1", "confidence": 5})),
        "judge": in_turn("Well, yes and no", "no", Raw(500, "down")),
    }
    summarised(tmp_path, QUESTIONS, lambda seen: scripts[seen.model](seen), status=1)
    assert [
        (row["id"], row["kind"], row["found"], row["expected"])
        for row in rows(tmp_path / "out/mismatches.csv")
    ] == [
        ("7", "invalid_reply", "Hmm.", ""),
        ("7", "unreadable_judge", "Well, yes and no", ""),
        ("7", "wrong_answer", "'=1+1", "Quill Bridge"),
        ("b", "error", "", ""),
    ]
    tasks = rows(tmp_path / "out/tasks.csv")
    assert [(row["status"], row["score"]) for row in tasks] == [("scored", "0"), ("errored", "")]


@pytest.mark.parametrize("protected", [True, False])
def test_importing_encrypted_questions_warns_and_a_summary_says_what_it_leaves_out(tmp_path, protected):
    imported, summary = summarised(tmp_path, map(encrypted, QUESTIONS) if protected else QUESTIONS, diligent)
    assert ["training data" in imported, "--include-protected" in summary] == [protected] * 2


def test_a_bad_file_writes_nothing(tmp_path):
    for entries, words in ((QUESTIONS * 2, "q.jsonl:3: the id `7`"), ([], "holds no episodes")):
        file = write_lines(tmp_path / "q.jsonl", entries)
        assert words in driftlab("import", "interactcomp", file, "-o", tmp_path / "data", status=2).stderr
    assert not (tmp_path / "data").exists()


def test_adaexplore_imports_and_has_no_summary(tmp_path):
    file = outside_data("adaexplore_reconstructed.jsonl")
    assert (
        driftlab_json("import", "adaexplore", file, "-o", tmp_path / "data")["splits"]["test"]["episodes"]
        == 4
    )
    driftlab("run", tmp_path / "data", "--agent=oracle", "--limit=1", "--log", tmp_path / "runs.db")
    assert (
        "no clarify run" in driftlab("summary", tmp_path / "runs.db", "-o", tmp_path / "out", status=2).stderr
    )


def test_an_id_that_is_a_number_is_not_also_taken_for_a_position(tmp_path):
    summarised(tmp_path, [entry | {"id": n} for n, entry in enumerate(QUESTIONS, 1)], diligent)
    shown = driftlab("show", tmp_path / "runs.db", "--episode", 1).stdout
    assert [entry["question"] in shown for entry in QUESTIONS] == [True, False]


def notes_of_import(folder, format, file):
    driftlab("import", format, file, "-o", folder / "data")
    return compiler.compile(folder / "data").notes


def test_an_import_says_how_it_differs_from_the_published_questions(tmp_path):
    whole = outside_data("InteractComp210.jsonl")
    assert notes_of_import(tmp_path, "interactcomp", whole) == ()
    first, second, _, *rest = map(json.loads, whole.read_text("utf-8").splitlines())
    file = write_lines(
        tmp_path / "q.jsonl", [first | {"answer": second["answer"]}, second, *rest, QUESTIONS[1]]
    )
    assert notes_of_import(tmp_path, "interactcomp", file) == (
        "its import is not InteractComp as published: "
        "it lacks the ids 3; it alters the ids 1; it adds the ids b.",
    )


def test_a_published_question_is_protected_even_if_it_comes_decrypted(tmp_path):
    first = next(read_interactcomp(outside_data("InteractComp210.jsonl")))
    plain = write_lines(
        tmp_path / "q.jsonl", [QUESTIONS[0] | {"question": first.visible.question}, QUESTIONS[1]]
    )
    assert ["protected" in episode.labels for episode in read_interactcomp(plain)] == [True, False]


def test_the_scores_of_your_own_questions_and_of_their_forks_say_that_they_are_not_published(tmp_path):
    summarised(tmp_path, QUESTIONS, diligent)
    with ModelServer(diligent) as server:
        driftlab("rejudge", tmp_path / "runs.db", "--judge", server.profile(tmp_path))
    notes = [run["notes"] for run in driftlab_json("score", tmp_path / "runs.db")["runs"]]
    assert notes == [["its questions are not those that InteractComp published."]] * 2
