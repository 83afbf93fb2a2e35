"""What a report says of how its runs were made."""

import html
import json
import re
import shlex

from driftlab import eventlog, runtime
from driftlab.tools.viewer import write_report
from tests.support import explore
from tests.support.cli import driftlab
from tests.support.serve import kettles
from tests.support.server import ModelServer
from tests.support.viewer import words


def reported(log):
    write_report([log], report := log.with_suffix(".html"), samples=0)
    return report.read_text("utf-8")


def test_the_commands_and_profiles_repeat_a_run_and_its_fork(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ModelServer(explore.play) as server:
        options = {"seed": 3, "episodes": 3, "limit": 2, "branch": "static_iid", "name": "it's mine"}
        model = server.profile(tmp_path, temperature=0.25)
        runtime.run(explore.pumps(tmp_path), log := tmp_path / "first.db", model=model, **options)
        runtime.fork(log, at="b3", name="lapsed", agent="random", episode="1")
        markup = reported(log)
        assert server.url not in markup and str(tmp_path) not in markup
        assert "seed 3 branches static_iid" in words(markup)

        profile = html.unescape(re.search(r"<dt>m.yaml</dt><dd><pre>(.*?)</pre>", markup, re.S)[1])
        model.write_text(f"{profile}base_url: {server.url}\n")
        commands = max(re.findall(r'<pre class="command">(.*?)</pre>', markup, re.S), key=len)
        for command in html.unescape(commands).splitlines():
            driftlab(*shlex.split(command)[1:])
        assert server.requests[-1].body["temperature"] == 0.25
    first, again = ({run.name: run.metrics for run in eventlog.score(each)} for each in (log, "runs.db"))
    assert first == again and len(first) == 2


def test_the_hash_is_that_of_the_compiled_split(tmp_path):
    driftlab("compile", explore.pumps(tmp_path), "--episodes", 2, "-o", folder := tmp_path / "data")
    runtime.run(folder, log := tmp_path / "runs.db", agent="random", repeats=2)
    (split,) = json.loads((folder / "manifest.json").read_text())["splits"].values()
    text = words(reported(log))
    assert f"2 episodes episodes' SHA-256 {split['sha256']}" in text
    assert "driftlab run data:pumps --repeats 2 --agent random --seed 0 --name random" in text


def test_branches_are_named_in_the_command_and_beside_the_scores_and_faults(tmp_path):
    with ModelServer(lambda _: "No call.") as server:
        model, log = server.profile(tmp_path), tmp_path / "runs.db"
        (first,) = runtime.run(explore.pumps(tmp_path), log, model=model, episodes=1)
        (both,) = runtime.resume(log, branch="static_iid")
    text = words(reported(log))
    assert "--option branch=flip_50 --option branch=static_iid" in text
    assert "Scores, charts and faults are those of the branch flip_50, of 2" in text
    assert f"1 of 1 {first.faults['invalid']} invalid" in text and both.faults != first.faults


def test_the_literal_judge_is_named_in_the_command_that_asked_for_it(tmp_path):
    runtime.run(kettles(tmp_path), log := tmp_path / "runs.db", agent="oracle", judge="literal", name="own")
    runtime.run(kettles(tmp_path), log, agent="random")
    runtime.fork(log, "random", at="first", name="late", judge="literal")
    assert set(re.findall(r"--judge literal --name (\w+)", words(reported(log)))) == {"own", "late"}
