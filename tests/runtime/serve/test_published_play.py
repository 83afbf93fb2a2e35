"""Importing a download of ServeLearnBench, and playing it by the source's rules."""

import json
import math
import random
import re
import shutil

import pytest

from driftlab import compiler, eventlog, runtime
from driftlab.compiler.importers.published import facts
from driftlab.compiler.importers.servelearn.convert import SCENARIOS, read_servelearn
from driftlab.compiler.importers.servelearn.download import measures
from driftlab.eventlog.messages import Message, Reply, Tool, ToolCall
from driftlab.eventlog.records import Action, Fault
from driftlab.eventlog.serve.records import Review, ServeJudgement
from driftlab.runtime.replies.calls import CallReader
from driftlab.runtime.serve.environment.base import EpisodeContext
from driftlab.runtime.serve.published import PublishedEnvironment
from tests.support.cli import driftlab, driftlab_json
from tests.support.published import pitch_task, task, write_scenario
from tests.support.serve import KETTLES
from tests.support.server import APIS, Answer, Call, ModelServer
from tests.support.specs import outside_data
from tests.support.viewer import read, viewing

CANCEL = ("cancel_pending_order", {"order_id": "#pending", "reason": "no longer needed"})
REFUSE = {"decision": "refuse", "reason": "final_sale"}


def environments(folder, name, *tasks):
    serving = pitch_task("value", split="serving") if "pitch" in name else task("first", split="serving")
    context = EpisodeContext(*read_servelearn(write_scenario(folder, name, [serving, *tasks])).only_split())
    return [PublishedEnvironment(context, name) for name in context.tasks][1:]


def play(environment, *actions, review=None):
    now = environment.start()
    for action in actions:
        now = environment.step(now.state, action, review)
    return now if isinstance(now, ServeJudgement) else now.observation


def test_finish_must_fit_the_answer(tmp_path):
    def value(expect, compare):
        return {"kind": "value", "expect": expect, "compare": compare}

    cases = [
        (None, [{}, {"answer": "done"}], [REFUSE]),
        (
            {"kind": "refuse", "reasons": ["not_found", "final_sale"]},
            [REFUSE],
            [{}, REFUSE | {"reason": "x"}],
        ),
        (value("1234.50", "float"), [{"answer": "$1,234.505 in all"}], [{"answer": "1234.5 or 2"}, {}]),
        (value(2, "int"), [{"answer": 2.0}], [{"answer": "2.9"}, REFUSE | {"answer": 2}]),
        (value("Not eligible", "str_norm"), [{"answer": "not-eligible."}], [{"answer": "eligible"}]),
        (value(["a", "B"], "set"), [{"answer": ["b", "a", "a"]}], [{"answer": ["a"]}, {"answer": 1}]),
    ]
    tasks = environments(tmp_path, "retail_l1", *(task("?", answer=answer) for answer, _, _ in cases))
    for environment, (_, right, wrong) in zip(tasks, cases, strict=True):
        scores = [play(environment, Action("finish", said)).score for said in (*right, *wrong)]
        assert scores == [1] * len(right) + [0] * len(wrong)


def test_budgets_and_corrections(tmp_path):
    (shop,) = environments(tmp_path, "retail_l1", task("?", actions=[CANCEL], order_id="#pending"))
    cancel, finish, look = Action(*CANCEL), Action("finish"), Action("get_user_details", {"who": "ann"})
    malformed = [
        Action("", fault=Fault("invalid", "No call.")),
        Action("refuse"),
        Action("finish", {"decision": "refuse"}),
        Action("finish", {"decision": "no", "reason": "x"}),
        Action("finish", {"note": "x"}),
        Action("finish", {"answer": "<arg_value>3"}),
    ]
    judged = play(shop, *malformed, *[look] * 49, cancel, look, finish)
    assert (judged.score, judged.faults) == (1, {"invalid": 6})
    assert (judged.hidden, judged.changed, judged.stale, judged.by_documents) == (True, None, None, None)
    assert "calls are spent" in play(shop, *[look] * 50, cancel).error
    assert play(shop, *[look] * 50, cancel, finish).score == 0
    assert play(shop, cancel, *[look] * 98, finish).score == 1
    assert play(shop, cancel, *[look] * 99).ended == "out_of_budget"
    assert play(shop, cancel, Action("finish", output_tokens=300_000)).score == 1
    assert play(shop, Action(*CANCEL, output_tokens=256_000)).ended == "out_of_budget"


def test_a_pitch_is_judged_by_the_values_on_its_sheet(tmp_path):
    thrifty, green = environments(tmp_path, "pitch_l1", pitch_task("value"), pitch_task("eco", window=1))
    assert thrifty.briefing.sheet == {
        "price": "costs little",
        "eco": "uses recycled clay",
        "buzz": "trends online",
    }

    def score(environment, mentioned, invented=(), words=3):
        review = Review("j", dict.fromkeys(mentioned, "mentioned"), invented)
        return play(environment, Action("finish", {"pitch": "word " * words}), review=review).score

    assert [score(thrifty, ["price"]), score(thrifty, ["price", "eco", "buzz"])] == [1, 0.25]
    assert [score(green, ["price"]), score(green, ["eco", "price"])] == [0, 1]
    assert [score(green, ["eco"], words=90), score(green, ["eco"], words=91)] == [1, 0.25]
    assert score(green, ["eco"], ("Ships free!", "ships free")) == 0.5
    plain = Action("", fault=Fault("invalid", "No call."), text="It uses recycled clay.")
    assert green.query(green.start().state, plain) is None and play(green, plain).fault


def bm25_order(query, texts):
    words = [re.findall("[a-z0-9]+", text.lower()) for text in texts]
    mean = sum(map(len, words)) / len(words)

    def score(own):
        total = 0
        for token in re.findall("[a-z0-9]+", query.lower()):
            having, count = sum(token in other for other in words), own.count(token)
            rarity = math.log(1 + (len(words) - having + 0.5) / (having + 0.5))
            total += rarity * count * 2.5 / (count + 1.5 * (0.25 + 0.75 * len(own) / mean))
        return round(total, 9)

    return sorted((n for n in range(len(words)) if score(words[n])), key=lambda n: -score(words[n]))[:8]


@pytest.mark.parametrize("api", APIS)
def test_rag_puts_whole_records_in_the_system_prompt_best_first(tmp_path, api):
    rng, query = random.Random(1), "red red red lamp 1.5"
    texts = [" ".join(rng.choices(["red", "lamp", "5", "mug", "tin"], k=2)) for _ in range(13)]
    write_scenario(tmp_path, "banking_l1", [*(task(text, split="serving") for text in texts), task(query)])
    systems = {}

    def model(seen):
        systems[seen.messages[1].text] = seen.messages[0].text
        if seen.last.role == "tool":
            return Call("finish")
        return Answer("Reading.", (Call("read_docs", {"doc": "policy", "section": "limits"}),), "I wonder.")

    with ModelServer(model) as server:
        profile = server.profile(tmp_path, api=api)
        runtime.run(read_servelearn(tmp_path), log=tmp_path / "log.db", model=profile, method="rag")
        tested = systems.pop(f"Current timestamp: 13\n\n{query}")
        runtime.fork(tmp_path / "log.db", at="w0/serve/12", name="again", seed=1)
    assert systems.get(f"Current timestamp: 13\n\n{query}", tested) == tested
    assert systems[f"Current timestamp: 12\n\n{texts[11]}"] == "You work in banking."
    assert tested.startswith("You work in banking.\n\n# Your earlier tasks")
    assert [int(n) - 1 for n in re.findall(r"at position (\d+)", tested)] == bm25_order(query, texts)
    assert tested.count("reply: Reading.") == tested.count("result: Up to 5.") == 8
    assert tested.count("reasoning: I wonder.") == 8 or api == "openai-responses"  # it is encrypted


def test_only_the_whole_suite_gets_the_leaderboards_figures(tmp_path, monkeypatch):
    root = tmp_path / "clone" / "dataset"
    for name in SCENARIOS:
        # Doing nothing is right for one hidden task in two, and for the fully specified one.
        refused = task("?", answer={"kind": "refuse", "reasons": ["x"]})
        tasks = [task("!", split="serving"), task("?"), refused, task("?", category="fully_specified")]
        write_scenario(root, name, None if "pitch" in name else tasks)
        files = facts("ServeLearnBench")[name]
        for file, fact in list(files.items()):  # let these be the published ones
            monkeypatch.setitem(files, file, measures(root / file)[isinstance(fact, str)])
    out, log = tmp_path / "out", tmp_path / "log.db"
    assert list(driftlab_json("import", "servelearn", tmp_path / "clone", "-o", out)["splits"]) == list(
        SCENARIOS
    )
    seen_prompts = set()

    def model(seen):
        seen_prompts.add(seen.messages[0].text)
        return Call("finish", {"pitch": "Hello."} if "pitch" in seen.messages[0].text else {})

    with ModelServer(model) as server:
        flags = ["--method", "bulletin", "--judge", "literal"]
        driftlab("run", out, "--model", server.profile(tmp_path), *flags, "--log", log)
    assert "You work in pitch.\n\nBulletin 1." in seen_prompts
    (run,) = driftlab_json("score", log)["runs"]
    assert (run["metrics"]["avg_h"]["value"], run["metrics"]["avg_f"]["value"]) == (pytest.approx(3 / 9), 1)
    assert "Avg. H 33.3, Avg. F 100.0" in driftlab("score", log).output
    part = driftlab("run", f"{out}:retail_l2", "--agent", "oracle", "--log", tmp_path / "part.db").output
    assert "also need retail_l1, retail_l3" in " ".join(part.split()) and "avg_h" not in part

    (root / "environments/pitch_l2/system_prompt.txt").write_text("You work in PITCH.")
    told = driftlab("import", "servelearn", root, "-o", out).stderr
    (run,) = runtime.run(out, tmp_path / "altered.db", agent="oracle")
    note = "not ServeLearnBench as published: it differs in environments/pitch_l2/system_prompt.txt."
    assert note in told and f"its import is {note}" in run.notes and "avg_h" not in run.metrics
    assert not any("Avg. H" in note for note in run.notes)


def test_of_a_published_excerpt_just_the_files_that_were_cut_are_named():
    (note,) = read_servelearn(outside_data("servelearn_sample")).notes
    assert "it lacks retail_l1, retail_l2, banking_l1, banking_l2, pitch_l1, pitch_l3;" in note
    assert set(re.findall(r"\w+\.\w+", note)) == {"serving.jsonl", "test.jsonl", "world.json"}


def assert_complete(schema):
    """As Gemini, the strictest provider, demands it."""
    parts = schema["properties"] if schema["type"] == "object" else {}
    assert set(schema.get("required", ())) <= parts.keys()
    for part in [schema["items"]] if schema["type"] == "array" else parts.values():
        assert part["type"] != "object" or part["properties"]
        assert_complete(part)


@pytest.mark.parametrize(
    "arguments",
    [
        {"decisions": [{"line": 1, "action": "approve"}]},
        {"decisions": '[{"line": "1", "action": 2, "reason": null, "more": 1}]'},
        {"decisions": {"line": 1, "action": "approve"}, "case_id": 7},
        {"decisions": ["{}"], "case_id": ""},
    ],
)
def test_a_schema_is_mended_for_providers_and_calls_are_read_as_before(tmp_path, arguments):
    path = write_scenario(tmp_path, "banking_l2") / "environments/banking_l2/tools.json"
    incomplete = '"decisions": {"type": "array"}}, "required": ["decisions", "gone"]'
    path.write_text(path.read_text().replace('"decisions": {}}, "required": []', incomplete))
    (episode,) = read_servelearn(tmp_path).only_split()
    offered = PublishedEnvironment(EpisodeContext(episode), "w0/serve/0").start().tools
    for tool in offered:
        assert_complete(tool.parameters)
    published = [Tool(tool.name, tool.parameters) for tool in episode.visible.published.tools]
    assert published[-2].parameters["properties"]["decisions"] == {"type": "array"}
    reply = Reply(Message("assistant", "", (ToolCall("1", "decide_batch", json.dumps(arguments)),)))
    assert CallReader(native=True).read(reply, offered) == CallReader(native=True).read(reply, published)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("environments/retail_l1/policy.md", "", None, r"policy.md: cannot be read"),
        ("data/retail_l1/serving.jsonl", "", None, r"serving.jsonl: cannot be read"),
        ("data/retail_l1/test.jsonl", '"t2", ', '"t2" ', r"test.jsonl:2: is not valid JSON"),
        ("data/retail_l1/test.jsonl", '"t2"', '"t1"', r"test.jsonl:2: the id `t1`"),
        ("data/retail_l1/test.jsonl", '"window": 0', '"window": 7', r"test.jsonl:1: .* no window 7"),
        ("data/retail_l1/test.jsonl", '"category"', '"class"', r"test.jsonl:1: .*`category`"),
        (
            "data/retail_l1/test.jsonl",
            "[]",
            json.dumps([{"name": CANCEL[0], "kwargs": CANCEL[1]}]),
            ":1: .* fails",
        ),
        ("environments/retail_l1/world.json", "40.1", '"dear"', r"product lamp, `variants.01.price` must be"),
        ("environments/retail_l1/tools.json", "place_order", "place_bid", r"`place_bid\(.* is not a tool"),
    ],
)
def test_a_missing_file_or_a_broken_line_is_named(tmp_path, file, old, new, message):
    path = write_scenario(tmp_path, "retail_l1") / file
    if new is None:
        path.unlink()
    else:
        path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(compiler.InputError, match=message):
        read_servelearn(tmp_path)


def test_an_empty_system_prompt_is_named(tmp_path):
    (write_scenario(tmp_path, "retail_l1") / "environments/retail_l1/system_prompt.txt").write_text("\n")
    with pytest.raises(compiler.InputError, match=r"system_prompt\.txt: is empty"):
        read_servelearn(tmp_path)


def test_a_scenario_of_ours_with_a_published_name_says_that_it_is_not(tmp_path):
    (tmp_path / "own.drift").write_text(KETTLES.replace("kettles", "pitch_l1"))
    (run,) = runtime.run(tmp_path / "own.drift", log=tmp_path / "log.db", agent="oracle")
    assert any("not ServeLearnBench's published tasks" in note for note in run.notes)


def wrong_value(name, right):
    """Where it can, one that the tool accepts."""
    if name == "leg":
        return 2 if right == 1 else 1
    if name == "decisions":
        return [*right, {"line": 1, "action": "deny", "reason": "daily_cap"}]
    if name == "reason":
        others = {"no longer needed": "wrong item", "daily_cap": "over_limit"}
        return others.get(right, "daily_cap")
    return "wrong"


def published_calls(published, spoilt):
    """The calls that a published task intends. If `spoilt`, one argument, leg or reason is wrong."""
    truth = published["evaluator"]
    calls = [Call(action["name"], dict(action["kwargs"])) for action in truth["actions"]]
    answer, said = truth["answer"], {}
    if answer and answer["kind"] == "refuse":
        said = {"decision": "refuse", "reason": "not_found" if spoilt else answer["reasons"][0]}
    elif answer:
        said = {"answer": float(answer["expect"]) + spoilt}
    elif spoilt:
        arguments = calls[0].arguments
        name = list(arguments)[-1]
        arguments[name] = wrong_value(name, arguments[name])
    return [*calls, Call("finish", said)]


def only_adds_to(published, sent):
    """A schema may have gained the keys that providers insist on."""
    if isinstance(published, dict):
        added = sent.keys() - published.keys()
        kept = all(only_adds_to(value, sent[key]) for key, value in published.items())
        return kept and added <= {"type", "items", "properties"}
    if isinstance(published, list):
        return len(published) == len(sent) and all(map(only_adds_to, published, sent))
    return published == sent


def test_the_published_sample(tmp_path):
    sample, out, log = outside_data("servelearn_sample"), tmp_path / "out", tmp_path / "log.db"
    lines = (line for path in sample.glob("data/*/*.jsonl") for line in path.read_text("utf-8").splitlines())
    tasks = {each["instruction"]: each for each in map(json.loads, lines)}
    shutil.copytree(sample, tmp_path / "download")
    driftlab("import", "servelearn", tmp_path / "download", "-o", out)
    shutil.rmtree(tmp_path / "download")
    assert len(tasks) == sum(len(each.visible.tasks) for each in compiler.compile(out).only_split()) == 42
    (oracle,) = runtime.run(out, log=log, agent="oracle", name="oracle")
    assert oracle.metrics["overall"].value == 1

    def model(seen):
        published = tasks[seen.messages[1].text]
        folder = sample / "environments" / published["scenario"]
        assert only_adds_to(json.loads((folder / "tools.json").read_text("utf-8")), seen.body["tools"])
        assert f"{seen.messages[0].text}\n\n".startswith(
            (folder / "system_prompt.txt").read_text("utf-8") + "\n\n"
        )
        if published["domain"] == "pitch":
            return Call("finish", {"pitch": "A fine product."})
        return published_calls(published, seen.model == "wrong")[len(seen.messages) // 2 - 1]

    price = {"input": 1000, "output": 1000}
    with ModelServer(model) as server:
        right, wrong = (server.profile(tmp_path, name, price=price) for name in ("right", "wrong"))
        (paused,) = runtime.run(
            out, log=log, model=right, method="rag", name="right", max_cost=0.01, judge="literal"
        )
        assert paused.status == "incomplete"
        runtime.resume(log, "right", max_cost=10**6)
        runtime.run(out, log=log, model=wrong, name="wrong", judge="literal")
        runtime.fork(log, "right", at="w3", name="forked", method="bulletin")
    for name, score in (("right", 1), ("wrong", 0), ("forked", 1)):
        (run,) = eventlog.score(log, name)
        for scenario in ("retail_l3", "banking_l3"):
            scored = run.by["scenarios"][scenario]
            groups = (scored, *scored.by["serving"].values())
            assert {group.metrics["overall"].value for group in groups} == {score}
    driftlab("replay", log)
    driftlab("explain", log, "--run", "wrong")
    driftlab("preview", f"{out}:pitch_l2")
    driftlab("preview", f"{out}:retail_l3")
    with viewing(log) as url:
        assert "forked" in read(url)
