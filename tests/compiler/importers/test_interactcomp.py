"""Importing questions, as they are published and as people save their own."""

import json

import pytest

from driftlab.compiler import InputError
from driftlab.compiler.importers.interactcomp import read_interactcomp
from tests.support.clarify import QUESTIONS, encrypted, write_lines

CSV = """id,question,answer,context,domain
7,Which bridge?,Quill Bridge,Has nine arches.,Travel
b,哪一座塔？,青石塔,塔高七层。,History
"""
LINES = "".join(json.dumps(entry) + "\n" for entry in QUESTIONS)


def read(folder, text, encoding="utf-8"):
    (folder / "q.txt").write_bytes(text.encode(encoding))
    return list(read_interactcomp(folder / "q.txt"))


def test_encrypted_lines_give_the_same_questions_with_a_mark(tmp_path):
    plain = read(tmp_path, LINES)
    secret = list(read_interactcomp(write_lines(tmp_path / "e.jsonl", map(encrypted, QUESTIONS))))
    assert [(e.id, e.hidden.answer, e.labels) for e in plain] == [
        ("7", "Quill Bridge", {"domain": "Travel"}),
        ("b", "青石塔", {"domain": "History"}),
    ]
    assert [(e.visible, e.hidden) for e in secret] == [(e.visible, e.hidden) for e in plain]
    assert secret[0].labels == {"domain": "Travel", "protected": "true"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CSV, "utf-8-sig"),
        (CSV.replace(",", ";").replace("\n", "\r\n"), "utf-8"),
        (CSV.replace(",", "\t"), "utf-16"),
        ("sep=^\n" + CSV.replace(",", "^"), "utf-8"),
        ("My questions,,,,\n\n" + CSV.replace("\n", "\n,,,,\n"), "utf-8"),
        (CSV.replace("id,question,answer", 'ID, "Question", Answer '), "utf-8"),
        (CSV.replace("\n", ",,\n"), "utf-8"),
        (LINES.replace("\n", "\r\n\r\n"), "utf-16"),
        (json.dumps(QUESTIONS, indent=2), "utf-8"),
    ],
)
def test_however_a_file_is_saved_it_gives_the_same_questions(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == read(tmp_path, LINES)


def test_a_quoted_cell_keeps_its_commas_quotes_and_lines(tmp_path):
    (episode,) = read(tmp_path, 'id,question,answer,context\n007,q,1.50,"a, ""b""\nc"\n')
    assert (episode.id, episode.hidden.answer, episode.hidden.context) == ("007", "1.50", 'a, "b"\nc')


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (LINES + "\n" + json.dumps(QUESTIONS[0] | {"id": "7"}), ":4: the id `7` is that of line 1 too"),
        (LINES + '{"id": 3,\n' + LINES, ":3: is not valid JSON"),
        (LINES + "[1]", ":3: it is not an object"),
        (LINES + '{"id": 3, "ID": 4}', ":3: `id` is given twice"),
        (LINES.replace("answer", "answers"), ":1: `answer` is missing. If it is `answers`"),
        (LINES.replace('"Quill Bridge"', '["a"]'), ":1: `answer` must be text"),
        (LINES.replace("Quill", r"\ud800"), ":1: `answer` holds U+D800"),
        (json.dumps(QUESTIONS[0] | {"canary": "c"}), ":1: `question` cannot be decrypted"),
        (json.dumps(encrypted(QUESTIONS[1]) | {"canary": "other"}), ":1: `question` cannot be decrypted"),
        (CSV.replace(",context", ""), ":1: the header has no column `context`"),
        (
            CSV.replace("Has nine", '"Has\nnine"').replace('" arches.', '"').replace("青石塔", ""),
            ":4: `answer` is empty",
        ),
        (CSV.replace("nine", "nine, or ten,"), ":2: has more cells than the header"),
        (CSV.replace("Has", '"Has'), ":2: is not valid CSV"),
    ],
)
def test_a_bad_line_is_named_by_number(tmp_path, text, error):
    with pytest.raises(InputError) as caught:
        read(tmp_path, text)
    assert f"q.txt{error}" in str(caught.value)


@pytest.mark.parametrize("line", ["```json", "# exported on Monday"])
def test_a_line_that_is_not_data_is_named_as_such(tmp_path, line):
    (tmp_path / "q.jsonl").write_text(f"{line}\n{{}}\n")
    with pytest.raises(InputError, match=r"q\.jsonl:1: .* Remove comments"):
        list(read_interactcomp(tmp_path / "q.jsonl"))
