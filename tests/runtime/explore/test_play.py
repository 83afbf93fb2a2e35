"""The rules of play, as a scripted model meets them."""

import json
import re

import pytest

from driftlab import runtime
from driftlab.eventlog import Log, events
from tests.support.explore import PROBE, play, play_in_json, pumps, results
from tests.support.server import Answer, Call, ModelServer, Raw
from tests.support.specs import episodes_of


def played(folder, *first_replies, edits=(), then=play, profile=None, **options):
    """Play one episode with a model that gives these replies first. Returns its score and its requests."""
    folder.mkdir(exist_ok=True)
    replies = iter(first_replies)
    with ModelServer(lambda seen: next(replies, None) or then(seen)) as server:
        model = server.profile(folder, **profile or {})
        (score,) = runtime.run(pumps(folder, *edits), folder / "log.db", model=model, episodes=1, **options)
    assert runtime.replay(folder / "log.db")[0].difference is None
    return score, server.requests


def probing(*probes):
    return Call("probe_batch", {"probes": list(probes)})


def choosing(*cases):
    return Call("submit_action_batch", {"actions": [{"context_id": c, "action_id": "run"} for c in cases]})


SKIP = Call("request_next_batch")


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("I would rather chat.", "It held no tool call."),
        (Call("probe", {}), "There is no tool `probe` on this turn."),
        (Call("probe_batch", '{"probes": ['), "not valid JSON"),
        (Call("probe_batch", "[" * 50_000), "not valid JSON"),
        (Call("calculator", {"expression": "1" * 300_000}), "longer than the limit"),
        ([SKIP, Call("calculator")], "It made 2 tool calls"),
        (choosing("case_001"), "submit_action_batch cannot be called now. Call probe_batch or"),
        (probing({"values": {"heat": 1}}), "`probes[0].values` lacks `"),
        (probing({"values": PROBE | {"haet": 1}}), "Did you mean `heat`?"),
        (
            probing({"values": PROBE | {"flow": 2.5}}),
            "`probes[0].values.flow` must be of type integer, not 2.5",
        ),
        (probing({"values": PROBE | {"heat": float("nan")}}), "must be of type number, not null"),
        (probing({"values": PROBE | {"heat": 10**400}}), "heat is above its maximum of 100"),
        (
            probing({"values": PROBE}, {"values": PROBE | {"heat": -1}}),
            "`probes[1]`: heat is below its minimum of 0",
        ),
        (probing({"values": PROBE | {"heat": 1.005}}), "heat has more than two decimals"),
        (probing({"values": PROBE | {"leak": 251}}), "A pump cannot leak more than it moves."),
        (probing(*[{"values": PROBE}] * 5), "must have at most 4 items, not 5"),
        (probing({"base_context_id": "case_001"}), "`case_001` cannot be a base"),
        (probing({}), "give either `values`, or `base_context_id`"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_invalid_reply_gets_one_repair_that_names_the_fault(tmp_path, reply, message):
    score, requests = played(tmp_path, reply)
    assert message in requests[1].last.text
    assert score.faults["invalid"] == 1
    assert score.metrics["probes"].value == 8  # the repair was taken, and the bad call used no budget


def test_a_refused_probe_call_names_every_fault_in_every_probe(tmp_path):
    reply = probing(
        {"values": PROBE | {"heat": 100.005, "flow": "much"}},
        {"values": PROBE | {"leak": 251}},
        {"base_context_id": "probe_009", "changes": {"haet": 1, "folw": 1, "heat": -1}},
        "nothing",
        {"values": PROBE},
    )
    _, requests = played(tmp_path, reply)
    faults = [
        "must have at most 4 items",
        "`probes[0]`: heat is above its maximum",
        "`probes[0]`: heat has more than two decimals",
        "`probes[0].values.flow` must be of type integer",
        "`probes[1]`: it breaks the condition",
        "`probes[2]`: `probe_009` cannot be a base",
        "`probes[2].changes` does not take `haet`",
        "`probes[2].changes` does not take `folw`",
        "`probes[2]`: heat is below its minimum",
        "`probes[3]` must be of type object",
    ]
    assert [fault for fault in faults if fault not in requests[1].last.text] == []
    assert "probes[4]" not in requests[1].last.text


def test_a_second_invalid_reply_loses_the_window_or_the_batch(tmp_path):
    score, requests = played(tmp_path, "no", "no", "no", choosing("case_009"))
    assert "Choose an action" in requests[2].last.text
    assert "case_001: utility 0.0" in requests[4].text
    first = score.by["batches"]["1"].metrics
    assert (first["probes"].value, first["exact_accuracy"].value, score.faults["invalid"]) == (0, 0, 4)


def test_a_case_left_out_earns_nothing(tmp_path):
    _, requests = played(tmp_path, SKIP, choosing("case_002"))
    assert "case_001: utility 0.0 (left out)\n" in requests[2].text
    assert "case_003: utility 0.0 (left out)\n" in requests[2].text


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Answer("Let me think", finish="length"), "cut_off"),
        (Answer("No.", finish="refused"), "refused"),
        (Raw(400, {"error": {"code": "context_length_exceeded", "message": "too long"}}), "overflow"),
    ],
)
def test_the_agents_faults_are_scored_and_counted_by_kind(tmp_path, reply, kind):
    score, _ = played(tmp_path, Call("calculator", {"expression": "1"}), reply)
    assert (score.status, score.faults[kind]) == ("finished", 1)


def test_the_calculator_cannot_be_called_twice_running(tmp_path):
    sums = Call("calculator", {"expression": "2 ** 10 / 4, max(1, sqrt(9))"})
    _, requests = played(tmp_path, sums, sums)
    assert requests[1].last.text == "Result: 256, 3"
    assert "cannot be called twice running" in requests[2].last.text


@pytest.mark.parametrize(
    "expression", ["9**9**9**9", "1/0", "__import__('os')", "(" * 900, "1+" * 3000, "-" * 999]
)
def test_the_calculator_does_only_bounded_arithmetic(tmp_path, expression):
    _, requests = played(tmp_path, Call("calculator", {"expression": expression}))
    assert requests[1].last.text.startswith("Error: ")


def test_a_probe_can_start_from_an_earlier_one_and_repeats_are_counted_across_the_change(tmp_path):
    again, varied = (
        {"base_context_id": "probe_001"},
        {"base_context_id": "probe_001", "changes": {"flow": 30}},
    )
    replies = [probing({"values": PROBE}), choosing(), probing(again, varied), choosing()]
    replies += [Call("report_factors", {"factors": []}), probing(again), choosing(), SKIP]
    score, requests = played(tmp_path, *replies)
    assert '"flow": 30' in requests[3].text
    assert [score.metrics[name].value for name in ("probes", "unique_probes", "reprobes")] == [4, 3, 1]


def test_a_finished_batch_leaves_only_its_utilities_in_the_context(tmp_path):
    _, requests = played(tmp_path)
    shown = re.search(r"case_001 \{.*", requests[1].text)[0]
    assert shown not in requests[2].text
    assert "case_001: utility" in requests[2].text
    assert "probe_001" in requests[-1].text
    assert {call.name for message in requests[-1].messages for call in message.calls} == {"probe_batch"}


def test_keep_cases_keeps_everything_and_lets_cases_be_probed_from(tmp_path):
    score, requests = played(
        tmp_path, SKIP, choosing(), probing({"base_context_id": "case_001"}), branch="given"
    )
    assert re.search(r"case_001 \{.*", requests[1].text)[0] in requests[-1].text
    assert "all utilities" in requests[2].text
    assert "invalid" not in score.faults


def test_min_probes_forbids_skipping_and_too_few(tmp_path):
    _, requests = played(tmp_path, probing({"values": PROBE}), branch="required")
    assert "request_next_batch" not in requests[0].tools
    assert "at least 2 items" in requests[1].last.text


def test_no_assessment_shows_up_in_a_later_prompt(tmp_path):
    def answer_badly_first(seen):
        is_first_try = "report_factors" in seen.last.text
        return "MY SECRET ANSWER" if is_first_try else play(seen)

    _, requests = played(tmp_path, then=answer_badly_first)
    asides = [seen for seen in requests if "side question" in seen.text]
    assert ["report_factors" in seen.tools for seen in asides] == [False, True, True] * 2
    for seen in requests:
        leaked = re.search("side question|report_factors|SECRET", json.dumps(seen.body))
        assert bool(leaked) == (seen in asides)


def test_a_side_question_is_answered_in_text_beside_the_tools_of_play(tmp_path):
    def model(seen):
        return play_in_json(seen) if "side question" in seen.text else play(seen)

    score, requests = played(tmp_path, then=model, profile={"strict_calls": True})
    assert (score.metrics["valid_assessments"].value, score.recovered_calls) == (1, 0)
    assert {tuple(seen.tools) for seen in requests} == {tuple(requests[0].tools)}


def test_a_model_that_takes_a_tool_of_play_for_a_side_question_is_asked_again_at_no_fault(tmp_path):
    def model(seen):
        return SKIP if "side question" in seen.text and "report_factors" not in seen.tools else play(seen)

    score, requests = played(tmp_path, then=model)
    assert (score.metrics["valid_assessments"].value, score.faults.keys()) == (1, {"wrong"})
    assert sum("side question" in seen.text for seen in requests) == 4


def test_a_result_repeats_only_the_values_that_its_call_did_not_spell_out(tmp_path):
    derived = {"base_context_id": "probe_001", "changes": {"heat": 77}}
    replies = probing({"values": PROBE}), choosing(), probing({"values": PROBE}, derived)
    _, requests = played(tmp_path, *replies)
    whole, changed = next(
        said.text for said in reversed(requests[3].messages) if said.role == "tool"
    ).splitlines()[1:]
    assert whole.startswith("probe_002 -> utilities")
    assert changed.startswith("probe_003 {") and '"heat": 77' in changed


def test_a_side_question_leaves_no_trace_in_an_agent_that_remembers(tmp_path):
    phases = []

    class Diarist(runtime.Agent):
        def __init__(self):
            self.diary = []

        def act(self, turn):
            phases.append(list(self.diary))
            self.diary.append(turn.observation.phase)
            return runtime.Action("nothing")

    runtime.run(pumps(tmp_path), tmp_path / "log.db", agent=Diarist, episodes=1)
    assert len(phases) == 20
    assert not any("assess" in diary for diary in phases)


@pytest.mark.parametrize("shown", ["true", "false"])
def test_the_prompt_gives_the_conditions_on_probes_or_says_that_there_are_some(tmp_path, shown):
    _, (first, *_) = played(tmp_path / "a", edits=[('role = "', f'show_ranges = {shown}; role = "')])
    assert ("leak <= flow" in first.text) == (shown == "true")
    assert ("These are not shown" in first.text) == (shown == "false")


def test_nothing_hidden_reaches_a_prompt(tmp_path):
    """Two worlds that differ in all that is hidden look the same, except for utilities and cases."""
    hide = ('role = "', 'show_ranges = false; role = "')
    other_rule = [
        ("wear: additive", "secret: conjunctive"),
        *((f"{{ weight = {w} }}", "") for w in ("0.6", "0.4")),
        ("before { batches = 2 }", "calm { batches = 3 }"),
        ("typical = 20..80", "typical = 30..90"),
        ("decimal(0..10) ", "decimal(0..12) "),
    ]
    shapes = []
    for name, edits in {"a": [hide], "b": [hide, *other_rule]}.items():
        _, requests = played(tmp_path / name, edits=edits)
        turns = [seen for seen in requests if "side question" not in seen.text]
        shapes.append(
            [
                (seen.messages[0].text, seen.body["tools"], re.sub(r"-?[\d.]+", "#", seen.text))
                for seen in turns
            ]
        )
    assert shapes[0] == shapes[1]
    assert "100" not in shapes[0][0][0]


def test_json_replies_play_as_tool_calls_do(tmp_path):
    score, requests = played(tmp_path, then=play_in_json, profile={"output_format": "json"})
    assert "tools" not in requests[0].body
    assert '{"tool": "<name>"' in requests[0].messages[0].text
    assert score.faults.keys() == {"wrong"}


def test_branches_pay_once_for_what_they_have_in_common(tmp_path):
    score, requests = played(tmp_path, branch=["flip_25", "flip_50", "flip_75", "static_iid"])
    bodies = [json.dumps(seen.body) for seen in requests]
    assert len(set(bodies)) == len(bodies) == score.usage.calls
    # Four turns before the change, one assessment and the next probe are shared; then 4 turns a branch.
    assert len(bodies) == 4 + 1 + 1 + 4 * 4
    assert score.metrics == score.by["branches"]["flip_50"].metrics


def test_a_branch_added_later_pays_only_for_its_own_part(tmp_path):
    with ModelServer(play) as server:
        options = {"model": server.profile(tmp_path), "episodes": 1}
        (both,) = runtime.run(pumps(tmp_path), tmp_path / "a.db", branch=["flip_50", "flip_75"], **options)
        runtime.run(pumps(tmp_path), tmp_path / "b.db", branch="flip_75", **options)
        (added,) = runtime.resume(tmp_path / "b.db", branch="flip_50")
    assert results(added) == results(both)
    assert added.usage == both.usage


def test_the_oracle_is_perfect_and_guessing_is_not(tmp_path):
    log = tmp_path / "log.db"
    oracle, guess = runtime.run("card_fraud", log, agent=["oracle", "random"], episodes=12, seed=5)
    for metric in ("exact_accuracy", "calibrated_accuracy", "factor_recognition", "change_recognition"):
        assert oracle.metrics[metric].value == 1
    assert abs(guess.metrics["calibrated_accuracy"].value) < 0.1


def test_each_change_of_a_longer_timeline_is_assessed(tmp_path):
    (score,) = runtime.run("card_fraud_relapse", tmp_path / "log.db", agent="oracle", episodes=1)
    with Log(tmp_path / "log.db") as log:
        (judged,) = log.events("oracle", events.Judged)
    judgement, (episode,) = judged.data.judgement, episodes_of("card_fraud_relapse", episodes=1)
    assert judgement.changes == [5, 9]
    assert [set(a.truth) for a in judgement.assessments] == [
        {f.field for f in w.rule.factors} for w in episode.hidden.windows
    ]
    assert score.metrics["change_recognition"].value == 1
