"""Importing episodes in AdaExploreBench's published format."""

import json

import msgspec
import pytest
from msgspec.structs import replace

from driftlab.compiler import InputError
from driftlab.compiler.explore import mechanism
from driftlab.compiler.explore.episode import ExploreEpisode
from driftlab.compiler.importers.adaexplore import adaexplore_notes, read_adaexplore
from tests.support.specs import outside_data

HEAT, LOAD = {"field": "heat"}, {"field": "load"}


def rule(direction=1, **more):
    return {
        "family": "additive_aggregation",
        "relevant_fields": ["heat"],
        "field_directions": {"heat": direction},
        "weights": {"heat": direction},
        "bias": 0,
        **more,
    }


def stretch(prefix, number, *heats):
    cases = [
        {"context_id": f"{prefix}_{n}", "raw_values": {"heat": heat, "load": 3}}
        for n, heat in enumerate(heats)
    ]
    return {
        "cases": cases,
        "batches": [{"batch_number": number, "context_ids": [c["context_id"] for c in cases]}],
    }


def dynamic(name="kiln_001", constraints=()):
    field = {"type": "decimal", "minimum": 0, "maximum": 100, "typical_range": [5, 95], "unit": "%"}
    return {
        "schema_version": "adaexplorebench_episode_v8",
        "episode_id": name,
        "seed": 2**64 - 1,
        "provenance": {"domain": "pottery", "template_id": "kiln", "sequence": 1},
        "agent_task": {
            "agent_role": "You watch a kiln.",
            "scenario_description": "Never sent.",
            "actions": [
                {"action_id": f"action_{n}", "display_name": "Vent", "description": "Open it."}
                for n in range(4)
            ],
            "fields": {"heat": field, "load": field},
            "interaction_protocol": {"action_batch_count": 2, "action_batch_size": 2},
            "feasibility_constraints": [
                {"id": "c1", "description": "Why.", "expr": each} for each in constraints
            ],
        },
        "evaluation": {"transition": {"after_action_batch": 1, "pre_rule": rule(), "post_rule": rule(-1)}},
        "shared_prefix": stretch("pre", 1, 10.004999, 90),
        "post_branches": {
            name: stretch(name, 2, 30, 60) for name in ("static_iid", "flip_25", "flip_50", "flip_75")
        },
    }


def static(only_rule):
    line = dynamic() | {"schema_version": "adaexplorebench_episode_v7", "evaluation": {"rule": only_rule}}
    line["agent_task"]["interaction_protocol"]["action_batch_count"] = 1
    del line["post_branches"]
    return line | line.pop("shared_prefix")


def read(folder, *lines, encoding="utf-8", newline="\n"):
    path = folder / "episodes.jsonl"
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    path.write_text(text, encoding=encoding, newline=newline)
    return list(read_adaexplore(path))


def case(episode, **values):
    return tuple(values[field.name] for field in episode.visible.fields)


def test_a_dynamic_episode_keeps_its_ids_and_gets_the_seven_branches(tmp_path):
    (episode,) = read(tmp_path, dynamic())

    assert (episode.id, episode.scenario) == ("kiln_001", "kiln")
    assert episode.labels == {"domain": "pottery", "family": "additive"}
    assert [(b.name, b.cases, b.changes, b.keep_cases, b.min_probes) for b in episode.hidden.branches] == [
        ("flip_50", "flip_50", True, False, 0),
        ("flip_25", "flip_25", True, False, 0),
        ("flip_75", "flip_75", True, False, 0),
        ("static_iid", "static_iid", False, False, 0),
        ("flip_50_no_change_control", "flip_50", False, False, 0),
        ("flip_50_eval_case_given", "flip_50", True, True, 0),
        ("flip_50_probe_required", "flip_50", True, False, 4),
    ]
    assert episode.hidden.case_ids["flip_25"] == ("pre_0", "pre_1", "flip_25_0", "flip_25_1")
    assert episode.hidden.first_cases[0] == case(episode, heat=10.0, load=3)
    assert (episode.visible.show_ranges, episode.visible.brief) == (False, "")
    assert msgspec.json.decode(msgspec.json.encode(episode), type=ExploreEpisode) == episode


@pytest.mark.parametrize(
    ("calibration", "expected"),
    [
        (None, [-0.8, 0.8]),
        ({"negative_anchor": -1.6, "positive_anchor": 0.5}, [-0.5, 1.0]),
        ({"method": "frozen_pre_quartile_piecewise", "evidence_knots": [-0.6, 0.4, 0.8]}, [-0.6, 0.5]),
    ],
)
def test_a_static_episode_is_scored_with_either_calibration(tmp_path, calibration, expected):
    (episode,) = read(tmp_path, static(rule(score_calibration=calibration)))

    (window,) = episode.hidden.windows
    found = mechanism.scores(window.rule, episode.visible.fields, episode.hidden.first_cases)
    assert found == pytest.approx(expected)
    assert [branch.name for branch in episode.hidden.branches] == ["default"]


def test_constraints_are_enforced_and_readable(tmp_path):
    hot = {"op": "gt", "left": HEAT, "right": {"const": 50}}
    light = {"op": "le", "left": {"op": "add", "args": [LOAD, LOAD, {"const": 0.1}]}, "right": {"const": 0.3}}
    (episode,) = read(tmp_path, dynamic(constraints=[{"op": "implies", "if": hot, "then": light}]))

    cases = [
        case(episode, heat=60, load=0.1),
        case(episode, heat=60, load=0.11),
        case(episode, heat=50, load=9),
    ]
    (constraint,) = episode.visible.constraints
    assert mechanism.violated(episode.visible, cases) == [None, constraint, None]
    assert constraint.text == "(not (heat > 50)) or ((load + load) + 0.1 <= 0.3)"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert read(tmp_path, "", dynamic(), "", encoding=encoding, newline="\r\n") == read(tmp_path, dynamic())


def altered(path, value):
    inner = line = dynamic("kiln_002")
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        inner = inner[key]
    inner[last] = value
    return line


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (json.dumps(dynamic("kiln_002"))[:-40], "not valid JSON"),
        ("[1, 2]", "Expected `object`"),
        ({"schema_version": "adaexplorebench_episode_v9"}, "episode_v9' - at `$.schema_version`"),
        (dynamic(), "`kiln_001` is already used on line 1"),
        (altered("agent_task.agent_role", 7), "$.agent_task.agent_role"),
        (altered("agent_task.interaction_protocol.action_batch_count", 10**30), "<= 1000"),
        (altered("agent_task.fields.heat.maximum", 0), "minimum of `heat`"),
        (altered("evaluation.transition.after_action_batch", 2), "after batch 2, but there are only 2"),
        (altered("evaluation.transition.post_rule.weights", {}), "weights of post_rule lack `heat`"),
        (altered("evaluation.transition.pre_rule.family", "lexicographic_priority"), "indifference_band"),
        (altered("shared_prefix.cases.1.raw_values", {"heat": 1}), "values of pre_1 lack `load`"),
        (altered("shared_prefix.batches.0.context_ids", ["pre_0", "gone"]), "lack `gone`"),
        (altered("post_branches.flip_75.batches", []), "flip_75 must have the batches 2 to 2"),
        (altered("post_branches", {}), "has none of"),
        (dynamic("kiln_002", [{"op": "xor"}]), "`c1`, `xor` is used where a condition is needed"),
        (dynamic("kiln_002", [{"op": "le", "left": HEAT, "right": {"field": "x"}}]), "`x` is not a field"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(tmp_path, line, words):
    with pytest.raises(InputError, match=r"episodes\.jsonl:3: ") as caught:
        read(tmp_path, dynamic(), "", line)
    assert words in str(caught.value)


def test_an_empty_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no episodes"):
        read(tmp_path, "")


def test_every_answer_of_an_independent_implementation_is_reproduced():
    answers = json.loads(outside_data("adaexplore_reconstructed_expected.json").read_text("utf-8"))
    episodes = list(read_adaexplore(outside_data("adaexplore_reconstructed.jsonl")))

    assert [episode.id for episode in episodes] == list(answers)
    for episode in episodes:
        visible, hidden, met = episode.visible, episode.hidden, set()
        assert len(hidden.branches) == 7
        for branch in hidden.branches:
            cases = hidden.first_cases + hidden.later_cases[branch.cases]
            for place, (name, values) in enumerate(zip(hidden.case_ids[branch.cases], cases, strict=True)):
                expected = answers[episode.id][name]
                assert expected["batch_number"] == place // visible.cases + 1
                if not branch.changes:
                    expected = expected.get("no_change_control", expected)
                in_force = hidden.windows[branch.changes and place >= len(hidden.first_cases)].rule
                (best,) = mechanism.best_actions(in_force, visible, [values])
                assert visible.actions[best].name == expected["best_action"]
                assert mechanism.utilities(in_force, visible, [values])[0] == pytest.approx(
                    expected["utilities"], abs=1e-8
                )
                met.add(name)
        assert met == set(answers[episode.id])


def test_a_file_with_other_counts_than_a_published_split_says_so(tmp_path):
    (one,) = read(tmp_path, dynamic())
    split = [
        replace(one, scenario=str(n % 16), labels={"domain": str(n % 4), "family": str(n // 64)})
        for n in range(256)
    ]
    assert adaexplore_notes(split) == ()
    (note,) = adaexplore_notes(split[:200])
    assert "not AdaExploreBench as published" in note and "test split in its episodes (200, not 256)" in note
