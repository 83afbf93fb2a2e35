"""The bundled claims desk: a file's rows, a handbook, and an amount that drifts."""

import csv
import json
import re
import shutil
from datetime import date
from decimal import Decimal

import pytest

from driftlab import compiler
from driftlab.compiler.datasets.bundled import bundled
from driftlab.compiler.serve.world.policy import in_force
from tests.support.cli import driftlab, driftlab_json
from tests.support.serve_specs import judged
from tests.support.server import Call, ModelServer
from tests.support.specs import episodes_of


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(bundled()["claims_desk"].parent, tmp_path / "claims")


def varied(folder, *pairs):
    path = folder / "claims_desk.drift"
    text = path.read_text("utf-8")
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    path.write_text(text, "utf-8")
    return path


def claims(folder):
    with (folder / "claims.csv").open(encoding="utf-8") as file:
        return {row["Claim No"]: row for row in csv.DictReader(file)}


def due(claim, max_age, needs_ok, meal_cap):
    amount = Decimal(claim["Amount (USD)"])
    if (date(2026, 4, 30) - date.fromisoformat(claim["Date of expense"])).days > max_age:
        return "too_late"
    if not claim["Receipt"] and amount > 25:
        return "no_receipt"
    if amount > needs_ok:
        return "large"
    return min(amount, meal_cap) if claim["Category"] == "Meals & Ent." else amount


@pytest.mark.parametrize("sampling", ["natural", "shuffled", "quotas"])
def test_outcomes_and_tags_follow_the_file(folder, sampling):
    sizes = "serve = 100; test = 50"
    path = varied(
        folder,
        "= natural",
        f"= {sampling}",
        sizes,
        sizes if sampling != "quotas" else "serve = 20; test = 10",
    )
    (episode,) = episodes_of(path)
    rows, ids, components = claims(folder), [], set()
    for placed, _, outcome in judged(episode):
        ids.append(placed.task.arguments["c"])
        expected = due(rows[ids[-1]], **in_force(episode.hidden, placed.window).values)
        found = (
            Decimal(outcome.calls[0].arguments["amount"]) if outcome.calls else outcome.verdicts[0].reasons[0]
        )
        assert found == expected
        assert placed.tag.hidden == (expected != due(rows[ids[-1]], 60, 1000, 75))
        assert placed.tag.components or not placed.tag.hidden
        components.update(placed.tag.components)
    assert "meal_cap" in components
    assert (ids == list(rows)[:300]) == (sampling == "natural")
    assert len(set(ids)) == 300 or sampling == "quotas"


def test_the_certificate_reports_what_it_would_have_demanded(folder):
    skipping = 'require c.category != "Supplies"\nsays    ='
    path = varied(
        folder,
        "says    =",
        skipping,
        "serve = 100",
        "serve = 0",
        "timeline {",
        "certificate { constant = 10% }\ntimeline {",
    )
    (episode,) = episodes_of(path)
    last = episode.visible.tasks[-1].arguments["c"]
    assert episode.certificate["skipped_rows"] == list(claims(folder)).index(last) + 1 - 100 > 0
    assert episode.certificate["unmet_demands"] == 2
    assert "where a certified stream allows 10%" in compiler.preview(episode)[-1].text
    assert "would not be certified" in driftlab("check", path).output


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("serve = 100", "serve = 200", "the rows run out in `q2`, after 320 of 500 tasks"),
        ("= natural", "= natural; hidden = 50%", "has no quotas"),
        ("{ documented = 75 }", "", "`meal_cap` is sampled"),
        ("pay(c, if", "pay(if meal_cap > 60 then c else c, if", "would decide which calls"),
    ],
)
def test_an_error_is_explained(folder, old, new, message):
    with pytest.raises(compiler.SpecError, match=message):
        compiler.check(varied(folder, old, new))


def test_a_row_that_is_missing_has_an_id_like_the_files(folder):
    task = 'task lost(c: missing(claim)) { outcome = reject(unknown); says = "Settle {c}." }\ntimeline {'
    (episode,) = episodes_of(varied(folder, "timeline {", task, "serve = 100", "serve = 0"))
    ids = [task.arguments["c"] for task in episode.visible.tasks if task.kind == "lost"]
    assert ids
    assert all(re.fullmatch(r"C26-\d+", id) and id not in claims(folder) for id in ids)


def test_a_model_plays_it_and_it_forks_and_replays_with_the_files_gone(folder, tmp_path):
    path, log = varied(folder, "serve = 100; test = 50", "serve = 3; test = 3"), tmp_path / "runs.db"
    first, results = next(iter(claims(folder).values())), []

    def clerk(seen):
        if seen.last.role != "tool":
            return Call("get_claim", {"id": re.findall(r"C26-\d+", seen.text)[-1].lower()})
        results.append(json.loads(seen.last.text))
        return Call("finish", {})

    with ModelServer(clerk) as server:
        driftlab("run", path, "--log", log, "--model", server.profile(tmp_path))
    shown = next(result for result in results if result["id"] == first["Claim No"])
    assert (shown["spent"], shown["employee"]) == (first["Date of expense"], first["Employee"])

    driftlab("run", path, "--log", log, "--agent", "oracle")
    shutil.rmtree(folder)
    driftlab("fork", log, "--run", "oracle", "--at", "q2", "--name", "cap", "--change", "set meal_cap = 5")
    driftlab("replay", log)
    for run in ("oracle", "cap"):
        (scored,) = driftlab_json("score", log, "--run", run)["runs"]
        assert scored["metrics"]["overall"]["value"] == 1
