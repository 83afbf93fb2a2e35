"""`use`, extension, datasets, and spec files as people save them."""

import textwrap
import unicodedata

import pytest

from driftlab import compiler
from tests.support.explore import SPEC, pumps
from tests.support.specs import diagnostics_of, episodes_of, marked_diagnostic, write_spec


def test_what_is_declared_again_replaces_the_original_and_what_is_new_goes_last_or_before(tmp_path):
    pumps(tmp_path)
    text = """
        use "../pumps.drift"
        scenario more: pumps {
          action scrap
          action watch { about = "Look closely" }
          action ignore { before = run }
          certificate { flips = 25%..100%; action_share = 1%..60% }
        }
    """
    (episode,) = episodes_of(write_spec(tmp_path, text, "sub/more.drift"), episodes=1)
    assert [action.name for action in episode.visible.actions] == [
        "ignore",
        "run",
        "watch",
        "slow",
        "stop",
        "scrap",
    ]
    assert episode.visible.actions[2].about == "Look closely"


def test_a_bundled_file_can_be_used_by_its_name(tmp_path):
    spec = write_spec(tmp_path, 'use "card_fraud.drift"\nscenario mine: card_fraud { role = "Mine." }')
    assert episodes_of(spec, episodes=1)[0].visible.role == "Mine."


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('use ‸"pump.drift"', "Did you mean `pumps.drift`?"),
        ("use ‸pumps", "Name the file in quotes"),
        ('‸use "spec.drift"', "use each other in a circle"),
        ("scenario a: ‸explor {}", "Did you mean `explore`?"),
        ("scenario a: ‸a {}", "extend each other in a circle"),
        ("scenario ‸a {}", "needs a type"),
        ("‸scenaro a: explore {}", "Did you mean `scenario`?"),
        ('use "pumps.drift"\nscenario ‸pumps: explore {}', "is given twice"),
        ('use "pumps.drift"\nscenario a: pumps { action x { before = ‸wach } }', "Did you mean `watch`?"),
        ('use "pumps.drift"\nscenario a: pumps { role = "a"; ‸role = "b" }', "is given twice"),
        ('use "pumps.drift"\nscenario a: pumps {}\n‸role = "x"', "outside any scenario"),
        ("scenario a: explore ‸{\n  timeline {\n}", "never closed"),
        ("scenario a: explore {}\n‸}", "closes nothing"),
        ('use "pumps.drift"\ndataset d { split s { scenarios = [‸pump] } }', "Did you mean `pumps`?"),
        ('use "pumps.drift"\ndataset d { split s { scenarios = [pumps]; episodes = ‸0 } }', "too small"),
        ("‸\x1b[32mscenario a: explore {}", "colour code"),
        ("‸# nothing yet", "declares no scenario"),
    ],
)
def test_mistakes(tmp_path, text, words):
    pumps(tmp_path)
    found = marked_diagnostic(tmp_path, text)
    assert words in f"{found.message} {found.hint}"


def test_one_pass_reports_every_syntax_error(tmp_path):
    text = 'scenario a: explore {\n  role: "x"\n  field x decimal(0..1) { unit = km/ }\n  // note\n}'
    assert [found.line for found in diagnostics_of(tmp_path, text)] == [2, 3, 3, 4]


def test_a_diagnostic_shows_the_line_with_a_caret(tmp_path):
    (found,) = diagnostics_of(tmp_path, "scenario 漢字: explor {}")
    assert str(found).splitlines() == [
        f"{tmp_path / 'spec.drift'}:1:14: error[unknown-name]: `explor` is not a protocol or a scenario",
        " 1 | scenario 漢字: explor {}",
        "   |                ^^^^^^",
        "   = hint: Did you mean `explore`?",
    ]


CLEAN = textwrap.dedent(SPEC).replace("station", "stätion").replace("shake", "Schütteln")
SAVED = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "blank lines and tabs": CLEAN.replace("\n", " \n\n\t").encode(),
    "no-break spaces": CLEAN.replace(" = ", "\u00a0=\u00a0").encode(),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "brace on its own line": CLEAN.replace("timeline {", "timeline\n{").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_spec_as_people_save_it_compiles_like_a_clean_one(tmp_path, how):
    (tmp_path / "saved.drift").write_bytes(SAVED[how])
    assert episodes_of(tmp_path / "saved.drift", episodes=1) == episodes_of(
        write_spec(tmp_path, CLEAN), episodes=1
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [(CLEAN.encode("cp1252"), ":3:33: byte 0xE4 is not UTF-8"), (b"#" * 1_000_001, "larger than")],
    ids=["cp1252", "huge"],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, data, message):
    (tmp_path / "saved.drift").write_bytes(data)
    with pytest.raises(compiler.InputError, match=message):
        compiler.check(tmp_path / "saved.drift")


def twin_folders(tmp_path):
    """`a/all.drift` and `b/all.drift` have one text, and each uses a neighbour of its own."""
    pumps(tmp_path)
    for name in "ab":
        write_spec(tmp_path, 'use "base.drift"', f"{name}/all.drift")
        text = f'use "../pumps.drift"\nscenario from_{name}: pumps {{ role = "{name}" }}'
        write_spec(tmp_path, text, f"{name}/base.drift")
    return write_spec(tmp_path, 'use "a/all.drift"\nuse "b/all.drift"\nscenario top: from_b {}')


def test_files_with_equal_text_each_use_their_own_neighbours(tmp_path):
    dataset = compiler.compile(twin_folders(tmp_path), episodes=1)
    assert [episode.visible.role for episode in dataset.only_split()] == ["b"]
    assert [episode.visible.role for episode in compiler.check(dataset.spec)] == ["b"]


def test_a_copy_whose_neighbour_is_missing_is_an_error(tmp_path):
    spec = twin_folders(tmp_path)
    (tmp_path / "b/base.drift").unlink()
    with pytest.raises(compiler.SpecError, match=r"there is no file `base\.drift`"):
        compiler.check(spec)


def test_a_file_reached_by_two_paths_or_copied_declares_once_from_disk_and_from_its_stored_text(tmp_path):
    (tmp_path / "a").mkdir()
    pumps(tmp_path / "a")
    pumps(tmp_path)
    write_spec(tmp_path, 'use "pumps.drift"\nscenario middle: pumps {}', "a/middle.drift")
    text = 'use "middle.drift"\nuse "../a/middle.drift"\nuse "../pumps.drift"\nscenario top: middle {}'
    spec = write_spec(tmp_path, text, "a/top.drift")
    stored = compiler.compile(spec).spec
    assert "../a/pumps.drift" not in stored.files
    assert compiler.check(stored) == compiler.check(spec)


def test_a_line_that_only_looks_like_a_new_scenario_stays_in_its_string_or_block(tmp_path):
    spec = tmp_path / "odd.drift"
    spec.write_text('scenario a: serve {\nrole = """\nscenario b\n"""\ndataset = 1\n}\n', "utf-8")
    with pytest.raises(compiler.SpecError) as raised:
        compiler.check(spec)
    assert [(each.line, each.code) for each in raised.value.diagnostics] == [(5, "unknown-attribute")]
