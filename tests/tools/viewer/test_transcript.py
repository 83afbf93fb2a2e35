"""What a transcript shows, and in what order."""

import html
import re

from driftlab import runtime
from driftlab.eventlog import Log, compare
from driftlab.eventlog.events import Judged
from driftlab.runtime import Action
from driftlab.tools.export import export
from driftlab.tools.transcript import TranscriptEntry
from driftlab.tools.viewer.templating import laid_out
from tests.support import explore, serve
from tests.support.cli import driftlab
from tests.support.programs import program, sevens
from tests.support.server import Answer, ModelServer, Raw, in_turn
from tests.support.viewer import fetch, read, viewing, words


def test_a_batch_opens_with_why_and_has_its_cases_its_rule_and_the_cost_of_each_call(grid):
    with Log(grid) as log, viewing(grid) as url:
        judgement = next(log.events(log.names()[0], Judged, episode="pumps-0000")).data.judgement
        markup = fetch(f"{url}episode?episode=pumps-0000").text
    text, names = words(markup), judgement.actions
    for number, case in enumerate((case for batch in judgement.batches for case in batch.cases), 1):
        assert f"case_{number:03} {names[case.chosen]} {names[case.best]} " in text
    wrong = sum(case.chosen != case.best for batch in judgement.batches for case in batch.cases)
    assert markup.count('<tr class="wrong">') == wrong
    assert text.index("Why it lost points") < text.index("environment") and "b1/" not in text
    assert re.search(r"<td>stop</td><td>total &gt; [\d.-]+</td>", markup)
    usage = r"10,000 tokens in \(80% cached\), 90 out \(60 reasoning\), \$0.0300, [\d.]+ s"
    assert re.search(f"{usage} Exact request Heat seems to matter.", text)


def test_what_differs_from_the_intended_calls_is_marked(sites):
    (first, *_) = re.findall(
        r'"/(episode[^"]+)#', fetch(f"{sites['serve']}decisions?run=docs&outcome=wrong").text
    )
    markup = fetch(sites["serve"] + html.unescape(first)).text
    assert re.search(
        "It did</dt><dd><pre><mark>renew</mark>.*Intended</dt><dd><pre><mark>refuse</mark>", markup
    )


def test_json_is_indented():
    def parts(text, record=None):
        return laid_out(TranscriptEntry("", "agent", text, record), "serve", None)

    long = "x" * 40
    assert parts(f'find {{"a": "{long}", "b": 1.50}}') == [f'find {{\n  "a": "{long}",\n  "b": 1.50\n}}']
    assert parts(f"[{long} is no JSON") == [f"[{long} is no JSON"]
    assert parts("", Action("put", {"rows": [long]})) == [f'put {{\n  "rows": [\n    "{long}"\n  ]\n}}']


def test_a_change_that_only_the_rules_know_of_is_no_divergence(tmp_path):
    runtime.run(serve.loans(tmp_path), log := tmp_path / "runs.db", agent="docs")
    runtime.fork(log, at="late", name="changed", change="set held = [law]")
    parting = compare(log, "docs", "changed").parting
    assert parting.a != parting.b
    with viewing(log) as url:
        after = read(f"{url}compare").partition("The first difference")[2]
    assert words(parting.a) in after and words(parting.b) in after and after.split()[1] == "judgement"


def test_an_extra_turn_is_where_a_fork_diverges(tmp_path):
    runtime.run(explore.pumps(tmp_path), log := tmp_path / "runs.db", agent="oracle", episodes=1)
    runtime.fork(log, at="b2", name="changed", change="reverse any")
    assert compare(log, "oracle", "changed").parting.place == "b1/assess/1"
    assert compare(log, "changed", "oracle").parting.place == "b1/assess/1"


STEPS = """
for step in "12":
    print("Before" + step)
    chat(step)
    print("After" + step, file=sys.stderr)
    tool("search", query="Query" + step)
answer()
print("Done", end="")
"""


def told(log):
    return re.findall(r"(?:Before|Thought|Reply|After|Query)\d|Done", driftlab("show", log).stdout)


def test_a_programs_output_stands_between_its_calls(tmp_path):
    with ModelServer(lambda seen: Answer(f"Reply{seen.text}", reasoning=f"Thought{seen.text}")) as server:
        options = program(tmp_path, STEPS, model=server.profile(tmp_path))
        runtime.run("which_trail", log := tmp_path / "runs.db", episodes=1, **options)
    kinds = ("Before", "Thought", "Reply", "After", "Query")
    assert told(log) == [*(kind + step for step in "12" for kind in kinds), "Done"]


def test_a_resumed_program_shows_and_exports_the_calls_that_it_made_before(tmp_path):
    with ModelServer(in_turn("Reply1", Raw(402, ""), "Reply2")) as server:
        options = program(tmp_path, STEPS, model=server.profile(tmp_path))
        runtime.run("which_trail", log := tmp_path / "runs.db", episodes=1, **options)
        runtime.resume(log)
    assert [each for each in told(log) if each[0] in "RQ"] == ["Reply1", "Query1", "Reply2", "Query2"]
    assert export(log, "transcripts", tmp_path / "chats.jsonl") == 2


def test_a_program_with_a_folder_is_not_said_to_remember_nothing(tmp_path):
    log, options = tmp_path / "runs.db", program(tmp_path, 'tool("finish", answer="7")')
    for name, stateless in (("folder", False), ("stateless", True)):
        runtime.run(sevens(tmp_path, 1, 1), log, name=name, stateless=stateless, **options)
    evidence = [run.episodes[0].decisions[-1].evidence for run in runtime.explain(log, episode=0)]
    assert evidence == ["Scores seen under this policy: 1.", "None: this method remembers no earlier task."]
    assert compare(log, "stateless", "folder").memory_gain is not None
