"""A settings file gives the clean file's result, or a message that names the place and the cause."""

from contextlib import suppress
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import RootModel

from driftlab.compiler.errors import InputError
from driftlab.runtime.config.settings_file import SettingsModel, read_model


class Size(SettingsModel):
    width: float = 0
    count: int = 0


class Settings(SettingsModel):
    name: str = ""
    sizes: list[Size] = []
    free: Any = None


def read(folder, text, model=Settings, encoding="utf-8"):
    path = folder / "s.yaml"
    path.write_bytes(text.encode(encoding))
    return read_model(path, model)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "name: 名前\nsizes:\n  - {width: 0.001, count: 10}\n",
        "---\r\n\t\r\nname:\t名前\t# a tab\r\nsizes:\r\n- width: 1e-3\r\n  count: 010\r\n",
        '{\n\t"name": "名前",\n\t"sizes": [\n\t\t{"width":1E-3,"count":10}\n\t]\n}',
        "name: 名前\nsizes: [{<<: {width: 0.001, count: 1}, count: 10}]",
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    expected = Settings(name="名前", sizes=[Size(width=0.001, count=10)])
    assert read(tmp_path, text, encoding=encoding) == expected


def test_dates_and_times_stay_text_and_aliases_work(tmp_path):
    assert read(tmp_path, "free: [&d 2024-10-21, 1:30, *d]").free == ["2024-10-21", "1:30", "2024-10-21"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, off, Yes, 'no', ~, 1e-3, 1_000]", [False, False, True, "no", None, 0.001, 1000]),
        ("\t['a\tb',\n \t\"c\t\"]\t# tabs", ["a\tb", "c\t"]),
    ],
)
def test_values_keep_their_meaning_and_their_own_tabs(tmp_path, text, value):
    assert read(tmp_path, f"free: {text}").free == value


BOMB = "free:\n- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
MERGE_BOMB = "free:\n- &a0 {}\n" + "".join(f"- &a{n + 1} {{<<: [*a{n}, *a{n}, *a{n}]}}\n" for n in range(25))
MISTAKES = [
    ("nmae: a", "1:1: unknown key `nmae`. Did you mean `name`?"),
    ("sizes:\n- widht: 1", "2:3: unknown key `sizes.0.widht`. Did you mean `width`?"),
    ("name: a\nname: b", "2:1: this key is already set on line 1."),
    ("name: 3.5", "1:1: `name` should be text. Put it in quotes."),
    ("name:", "1:1: `name` has no value."),
    ("name:a", "1:1: the file should hold `key: value` pairs"),
    ("sizes:\n- width: 0,5", "2:3: `sizes.0.width` should be a number such as 0.5"),
    ("sizes:\n- count: yes", "2:3: `sizes.0.count`: write a number, not true or false."),
    ("sizes:\n- count: 16.000", "2:3: `sizes.0.count`: write a whole number, with no point."),
    ("sizes:\n\t- width: 1", "2:1: this line is indented with a tab."),
    ("name: “a”", "1:7: this has a curly quote"),
    ("name:\u00a0a\nfree: 1", "Line 1 has a no-break space"),
    ('name: "a\nfree: 1', "2:8: this is not valid YAML (while scanning a quoted scalar"),
    ("```yaml\nname: a\n```", "1:1: this is not valid YAML"),
    ("name: a\x07", "1: the character U+0007 is not allowed."),
    ("name: a\n---\nname: b", "2:1: this is not valid YAML (expected a single document"),
    ("free: !!python/object:os.system a", "1:7: tags such as"),
    ('name: "\\UFFFFFFFF"', "invalid Unicode character escape"),
    ("free: " + "[" * 50, "nesting is deeper than the limit of 32."),
    ("free:\n" + "- " * 5000, "nesting is deeper than the limit of 32."),
    ("free: &loop [*loop]", "too large or too deep"),
    (BOMB, "too large or too deep"),
    (MERGE_BOMB, "too large or too deep"),
    ("#" * 300_000, "larger than the limit of 250,000 bytes"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message[:40] for _, message in MISTAKES])
def test_a_mistake_names_its_place_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=r"s\.yaml:") as raised:
        read(tmp_path, text)
    assert message in str(raised.value)


def test_a_table_of_models_has_spelling_hints_too(tmp_path):
    with pytest.raises(InputError, match="Did you mean `count`"):
        read(tmp_path, "small: {cuont: 1}", RootModel[dict[str, Size]])


PIECES = [
    *":-?,[]{}#&*!|>'\"%@\\\t\n ",
    ": ",
    "- ",
    "a",
    "1",
    "name",
    "free: ",
    "<<",
    "!!int ",
    "&a ",
    "*a",
    "\\U",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@settings(derandomize=True, max_examples=200, deadline=None)
def test_any_text_gives_settings_or_an_input_error(tmp_path_factory, text):
    with suppress(InputError):
        assert isinstance(read(tmp_path_factory.getbasetemp(), text), Settings)
