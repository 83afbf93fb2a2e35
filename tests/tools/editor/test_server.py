"""The language server, as a real process that is driven over stdio."""

import random
import sys

import pytest

from driftlab.specs import FOLDER
from tests.support.cli import driftlab
from tests.support.editor import editing

BASE = """scenario oven: explore {
  field heat: decimal(0..100) { about = "How hot <b>it</b> is" }
  action wait; action vent
}
"""
CHILD = """use "base file.drift"
scenario kiln: oven {
  mechanism risk: additive { factor heat: rising }
  timeline { window only { batches = 2 } }
}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    with editing(folder) as client:
        client.folder = folder
        yield client
    assert client.process.returncode == 0


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my 规格").mkdir()
    return tmp_path / "my 规格"


def span(found):
    start, end = found["range"]["start"], found["range"]["end"]
    return start["line"], start["character"], end["line"], end["character"]


def codes(diagnostics):
    return [each["code"] for each in diagnostics]


def ask(server, method, uri, line, character):
    place = {"textDocument": {"uri": uri}, "position": {"line": line, "character": character}}
    return server.request(f"textDocument/{method}", place)


def wait_for(server, uri, wanted):
    while codes(server.published.get(uri, {}).get("diagnostics", [])) != wanted:
        server.receive()
    return server.published[uri]["diagnostics"]


def test_an_error_comes_and_goes_as_a_file_that_is_not_on_disk_is_edited(server, folder):
    uri = (folder / "new.drift").as_uri()
    (error,) = server.show(uri, BASE.replace("about", "abuot"))
    assert (error["code"], error["severity"], span(error)) == ("unknown-attribute", 1, (1, 32, 1, 37))
    assert error["message"] == "`field heat` has no attribute `abuot`\nDid you mean `about`?"
    assert server.show(uri, BASE) == []
    assert codes(server.show(uri, BASE + "}")) == ["unmatched-bracket"]
    server.close(uri)
    wait_for(server, uri, [])


def test_a_document_that_was_never_saved_uses_the_workspaces_files(server):
    (server.folder / "base file.drift").write_text(BASE, "utf-8")
    assert server.show("untitled:Untitled-1", CHILD) == []
    assert codes(server.show("untitled:Untitled-1", CHILD.replace("heat", "heta"))) == ["unknown-name"]
    assert ask(server, "definition", "untitled:Untitled-1", 2, 13)["uri"] == "untitled:Untitled-1"
    server.close("untitled:Untitled-1")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_columns_are_utf_16_units_of_the_editors_own_text(server, folder, newline):
    # The accent is a character of its own here, which the compiler joins to its letter.
    first = '\ufeffscenario 窯: explore { role = "🔥e\u0301\u2028"; field 熱: integer(0..9); require 熱 < 冷'
    uri = (folder / "窯.drift").as_uri()
    (error,) = server.show(uri, newline.join([first, '  brief = "😀"; domian = "x"', "}"]))[:1]
    units = len(first.encode("utf-16-le")) // 2
    assert [span(each) for each in server.published[uri]["diagnostics"]] == [
        (0, units - 1, 0, units),
        (1, 16, 1, 22),
    ]
    assert "`冷` is not defined" in error["message"]
    declared = len(first[: first.index("熱")].encode("utf-16-le")) // 2
    assert span(ask(server, "definition", uri, 0, units - 5)) == (0, declared, 0, declared + 1)
    item = next(each for each in ask(server, "completion", uri, 1, 19) if each["label"] == "domain")
    assert span(item["textEdit"]) == (1, 16, 1, 19)
    server.close(uri)


def test_a_used_file_counts_as_the_editor_has_it_and_otherwise_as_the_disk_does(server, folder):
    base, child = folder / "base file.drift", (folder / "child.drift").as_uri()
    base.write_text(BASE, "utf-8")
    assert server.show(child, CHILD) == []
    assert server.show(base.as_uri(), BASE.replace("heat", "warmth")) == []
    assert span(wait_for(server, child, ["unknown-name"])[0]) == (2, 36, 2, 40)
    server.close(base.as_uri())
    wait_for(server, child, [])

    base.write_text(BASE.replace("0..100", "100..0"), "utf-8")
    assert span(wait_for(server, base.as_uri(), ["empty-range"])[0]) == (1, 22, 1, 28)
    (mark,) = wait_for(server, child, ["in-used-file"])
    assert span(mark) == (0, 4, 0, 21)
    assert mark["relatedInformation"][0]["location"]["uri"] == base.as_uri()
    server.close(child)
    wait_for(server, base.as_uri(), [])


def test_a_missing_file_is_found_once_it_is_opened(server, folder):
    child, base = (folder / "child.drift").as_uri(), (folder / "base file.drift").as_uri()
    assert codes(server.show(child, CHILD)) == ["no-file"]
    server.show(base, BASE)
    wait_for(server, child, [])
    server.close(base)
    wait_for(server, child, ["no-file"])
    server.close(child)


def test_a_linked_spec_uses_the_files_beside_the_link_as_check_does(server, folder):
    (folder.parent / "child.drift").write_text(CHILD, "utf-8")
    (folder / "base file.drift").write_text(BASE, "utf-8")
    link = folder / "link.drift"
    link.symlink_to(folder.parent / "child.drift")
    driftlab("check", link, "--no-draw")
    assert server.show(link.as_uri(), CHILD) == []
    server.close(link.as_uri())


def test_a_warning_moves_with_its_line(server, folder):
    uri = (folder / "warned.drift").as_uri()
    text = 'use "card_fraud.drift"\nscenario mine: card_fraud { timeline { cases = 2 } }\n'
    for line, edited in ((1, text), (2, "\n" + text)):
        (warning,) = server.show(uri, edited)
        assert (warning["code"], warning["severity"], span(warning)[0]) == ("dropped-changes", 2, line)
    server.close(uri)


def test_hover_gives_the_manuals_sentence_and_the_checkers_type(server, folder):
    uri = (folder / "hover.drift").as_uri()
    server.show(uri, BASE.replace("action wait", "show_ranges = false; require heat > 1; action wait"))
    attribute = ask(server, "hover", uri, 2, 4)["contents"]["value"]
    assert "Whether the agent sees" in attribute
    assert "Takes true or false. The default is `true`." in attribute
    name = ask(server, "hover", uri, 2, 32)["contents"]["value"]
    assert name.startswith(
        "```drift\nfield heat: decimal(0..100)\n```\n\nType: a number.\n\nHow hot \\<b\\>it"
    )
    assert ask(server, "hover", uri, 3, 0) is None
    server.close(uri)


def test_definitions_are_found_in_bundled_files(server, folder):
    uri, bundled = (folder / "mine.drift").as_uri(), FOLDER / "card_desk.drift"
    server.show(
        uri, 'use "card_desk.drift"\nscenario mine: card_desk {\n  timeline { change { remove daily_cap'
    )
    assert ask(server, "definition", uri, 0, 8)["uri"] == bundled.resolve().as_uri()
    lines = bundled.read_text("utf-8").splitlines()
    for line, character, declaration in ((1, 17, "scenario card_desk"), (2, 32, "rule daily_cap")):
        found = ask(server, "definition", uri, line, character)
        row, _, _, end = span(found)
        assert found["uri"] == bundled.resolve().as_uri() and lines[row][:end].endswith(declaration)
    server.close(uri)


def test_completing_a_bundled_scenario_adds_its_use_line(server, folder):
    uri = (folder / "mine.drift").as_uri()
    server.show(uri, "# Mine.\nscenario mine: retail_")
    item = next(each for each in ask(server, "completion", uri, 1, 22) if each["label"] == "retail_l1")
    (edit,) = item["additionalTextEdits"]
    assert (edit["newText"], span(edit)) == ('use "servelearn/retail.drift"\n', (1, 0, 1, 0))
    server.close(uri)


def test_any_text_gets_an_answer(server, folder):
    uri, rng = (folder / "any.drift").as_uri(), random.Random(0)
    whole = (FOLDER / "starters/serve.drift").read_text("utf-8")
    texts = [
        "",
        "\0\ud800",
        "{" * 3000,
        "(" * 3000,
        'use "\0"',
        'use "any.drift"',
        "scenario a: a { x",
        '"{"{',
    ]
    for _ in range(12):
        start = rng.randrange(len(whole))
        texts.append(whole[:start] + rng.choice('"{}(.=') + whole[start + rng.randrange(200) :])
    for text in texts:
        assert "internal" not in codes(server.show(uri, text))
        for method in ("completion", "hover", "definition"):
            ask(server, method, uri, rng.randrange(text.count("\n") + 2), rng.randrange(40))
    server.close(uri)


def test_without_pygls_the_command_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    assert "pip install 'driftlab[lsp]'" in driftlab("lsp", status=2).output
