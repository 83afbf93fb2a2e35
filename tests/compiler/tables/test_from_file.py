"""Tables whose rows come from a file, as people save it."""

import csv
import io
import json
import re
import zipfile
from datetime import datetime
from functools import reduce

import openpyxl
import pytest

from driftlab import compiler
from driftlab.compiler.scenario import SampleKey
from driftlab.compiler.spec import Spec
from driftlab.compiler.starters import starter_from
from driftlab.compiler.tables.tabular import read_entries
from tests.support.cli import driftlab, driftlab_json
from tests.support.specs import ROOT, diagnostics_of, episodes_of, write_spec

FIELDS = """
    field id: text { column = "Job No" }
    field kind: choice
    field net_cost: decimal
    field day: date
    field note: text { optional = true }
"""
SPEC = """
scenario jobs: serve {
  role = "You close jobs."
  table job { rows = file("FILE"); FIELDS; field open: flag = true }
  tool get_job: lookup(job)
  action close(j: job) { set j.open = false }
  task finish_job(j: job) { request = close(j); says = "Close {j}." }
  timeline { sampling = natural; window only { test = 1 } }
}
"""
CLEAN = (
    "Job No,Kind,Net cost,Day,Note\n007,Tiles & grout,1250.50,2025-03-04,0042\n008,Paint,-3.00,2025-03-25,\n"
)
CELLS = {
    "007": {
        "kind": "Tiles & grout",
        "net_cost": "1250.50",
        "day": "2025-03-04",
        "note": "0042",
        "open": True,
    },
    "008": {"kind": "Paint", "net_cost": "-3.00", "day": "2025-03-25", "note": None, "open": True},
}


def spec_text(folder, content, fields=FIELDS, name="jobs.csv"):
    if content is not None:
        (folder / name).write_text(content, "utf-8")
    return SPEC.replace("FILE", name).replace("FIELDS", fields)


def cells_of(folder, *arguments, **options):
    (episode,) = episodes_of(write_spec(folder, spec_text(folder, *arguments, **options)))
    return {row.id: row.cells for row in episode.visible.rows}


def column(values):
    return "x,other\n" + "".join(f'"{value}",1\n' for value in values)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeffJobs, March\n\n" + CLEAN.replace("\n", "\r\n,,,,\r\n"),
        "JOB NO;kind;net_cost;Day;Note\n007;Tiles & grout;1.250,50 €;04.03.2025;0042\n"
        "008;Paint;-3 €;25.03.2025;\n",
        'Job No,Kind,Net cost,Day,Note\n="007", Tiles & grout ,"$1,250.50",3/4/25,0042\n'
        "008,Paint,($3),3/25/25\n",
        "Job No\tKind\tNet cost\tDay\tNote\n007\tTiles\xa0& grout\t1\u202f250,5\t4 Mar 2025\t0042\n"
        "008\tPaint\t\u22123\tMarch 25th, 2025\t\n",
        '{"Job No": "007", "Kind": "Tiles & grout", "Net cost": 1250.5, "Day": "20250304", "Note": "0042"}\n'
        '{"Job No": "008", "Kind": "Paint", "Net cost": -3, "Day": "25-Mar-25", "Note": null}\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, content):
    assert cells_of(tmp_path, content) == CELLS


def test_a_workbook_gives_the_clean_rows_and_travels_with_the_spec(tmp_path):
    book = openpyxl.Workbook()
    book.worksheets[0].append(["Read me"])
    sheet = book.create_sheet("March")
    sheet.append(["Jobs"])
    sheet.append(["Job No", "Kind", "Net cost", "Day", "Note"])
    sheet.append([7, "Tiles & grout", 1250.5, datetime(2025, 3, 4), "0042"])
    sheet.append([8, "Paint", -2.9999999999999996, datetime(2025, 3, 25)])
    sheet["A3"].number_format = sheet["A4"].number_format = "000"
    book.save(tmp_path / "jobs.xlsx")
    assert cells_of(tmp_path, None, name="jobs.xlsx") == CELLS
    stored = Spec(tmp_path / "spec.drift").text

    book.copy_worksheet(sheet)
    book.save(tmp_path / "jobs.xlsx")
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, None, name="jobs.xlsx"))
    assert 'sheet = "March"' in found.message
    (episode,) = compiler.check(stored)
    assert {row.id: row.cells for row in episode.visible.rows} == CELLS


@pytest.mark.parametrize(
    ("field", "values", "cells"),
    [
        ('date { format = "DD/MM/YYYY" }', ["03/04/2025"], ["2025-04-03"]),
        ('date { format = "%m%d%Y" }', ["03042025"], ["2025-03-04"]),
        ("datetime", ["3/25/2025 2:05 PM", "2025-03-01"], ["2025-03-25 14:05:00", "2025-03-01 00:00:00"]),
        ("datetime", ["2025-03-01T10:00+02:00", "1 Mar 2025 10:00 UTC+2"], ["2025-03-01 08:00:00"] * 2),
        ('decimal { format = "1.234,56" }', ["1.250"], ["1250.00"]),
        ("decimal { rounded = true }", ["0.125", "1.250"], ["0.13", "1.25"]),
        ("decimal { optional = true }", ["N/A", "12,34,567.5", "USD 4"], [None, "1234567.50", "4.00"]),
        ("integer", ["1,250", "007"], [1250, 7]),
        ("digits(5)", ["2134"], ["02134"]),
        ("list(digits(3), 1..2)", ["1; 20"], [("001", "020")]),
        ('date("2025-03-01".."2025-03-31")', ["2025-03-01", "2025-03-31"], ["2025-03-01", "2025-03-31"]),
        ("flag", ["Yes", "FALSE"], [True, False]),
        ("choice(on_hold, done)", ["On hold", "DONE"], ["on_hold", "done"]),
        ("list(integer)", ["1; 2", "[3]", ""], [(1, 2), (3,), ()]),
    ],
)
def test_a_column_is_read_by_its_type(tmp_path, field, values, cells):
    assert [row["x"] for row in cells_of(tmp_path, column(values), f"field x: {field}").values()] == cells


@pytest.mark.parametrize(
    ("field", "values", "cause"),
    [
        ("date", ["05/05/2025", "03/04/2025"], "`03/04/2025` can be 2025-04-03 or 2025-03-04"),
        ("date", ["25/03/2025", "03/25/2025"], "is not written like `25/03/2025` of line 2"),
        ("date", ["2025-01-01", "March 2025"], "is not a date"),
        ("date", ["2025-01-01", "45000"], "is not a date"),
        ("date", ["2025-01-01", "2025-01-01 10:30"], "has a time"),
        ("datetime", ["2025-01-01 10:00Z", "2025-01-01 10:00"], "time zone"),
        ("decimal", ["3", "1.250"], "can be 1.25 or 1250"),
        ("decimal", ["1.5", "2,5"], "is not written like `1.5`"),
        ("decimal", ["$1", "€1"], "is in €, and earlier rows are in $"),
        ("decimal", ["1", "5%"], "share of 1 or of 100"),
        ("decimal", ["1", "0.125"], "more than two decimal places"),
        ("decimal", ["1", "INV12"], "is not a number"),
        ("integer(0..9)", ["1", "10"], "is not in 0..9"),
        ('date("2025-03-01".."2025-03-31")', ["2025-03-31", "2025-04-01"], "not in 2025-03-01..2025-03-31"),
        ("list(integer, 1..2)", ["1; 2", "1; 2; 3"], "length is 3, which is not in 1..2"),
        ("text", ["a", " "], "the cell is empty"),
        ("text", ["a", "#REF!"], "spreadsheet's error"),
        ("text { unique = true }", ["a", "a"], "line 2 too"),
        ("choice", ["Paint", "paint"], "is nearly `Paint` of line 2"),
    ],
)
def test_a_bad_or_ambiguous_cell_is_named(tmp_path, field, values, cause):
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, column(values), f"field x: {field}"))
    assert "jobs.csv:3: in the column `x`, " in found.message
    assert cause in found.message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("008", "007"), "jobs.csv:3: in the column `Job No`, `007` is the id of line 2 too"),
        (CLEAN.replace("Net cost", "Net costs"), "no column `net_cost`"),
        (CLEAN.partition("\n")[0], "has no rows"),
        ("PK\x03\x04 cut short", "cannot be read as a workbook"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, content))
    assert cause in found.message


@pytest.mark.parametrize("name", ["../jobs.csv", "link.csv", ".env", "{outside}", "absent.csv"])
def test_only_plain_files_in_the_specs_folder_are_read(tmp_path, name):
    folder, outside = tmp_path / "specs", tmp_path / "jobs.csv"
    folder.mkdir()
    for path in (outside, folder / ".env"):
        path.write_text(CLEAN, "utf-8")
    (folder / "link.csv").symlink_to(outside)
    (found,) = diagnostics_of(folder, spec_text(folder, None, name=name.format(outside=outside)))
    assert found.code == "no-file"


def test_rows_refer_to_those_of_another_file(tmp_path):
    parts = """table part {
      rows = file("parts.csv"); prefix = "P"; field id: text; field spare: part { optional = true }
    }"""
    text = spec_text(tmp_path, "id\n1\n2\n", "field id: text; field parts: many(part)")
    text = text.replace("tool get_job", f"{parts}\ntool get_job")
    (tmp_path / "parts.csv").write_text("id,job,spare\n1,2,\n2,2,1\n")
    (episode,) = episodes_of(write_spec(tmp_path, text))
    assert {row.id: row.cells for row in episode.visible.rows} == {
        "1": {"open": True, "parts": ()},
        "2": {"open": True, "parts": ("P1", "P2")},
        "P1": {"job": "2", "spare": None},
        "P2": {"job": "2", "spare": "P1"},
    }
    (tmp_path / "parts.csv").write_text("id,job,spare\n1,3,\n")
    (found,) = diagnostics_of(tmp_path, text)
    assert "parts.csv:2: in the column `job`, no `job` has the id '3'" in found.message


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (
            "Export; March\n\nRef;if;2nd {try};Zip;Cost;Paid;Day;Approved\n"
            + "".join(
                f"A{n};{'ab'[n % 2]};{n or ''};0{n};{n},5;yes;0{n + 1}/02/2025;x{n}\n" for n in range(9)
            ),
            {
                "column_if": "choice",
                "column_2nd_try": "integer",
                "zip": "text",
                "cost": "decimal",
                "paid": "flag",
                "day": "text",
                "approved": "text",
                "approved_2": "flag",
            },
        ),
        (
            json.dumps([{"team": "ab"[n % 2], "at": f"2025-03-01 0{n}:00", "tags": ["x"]} for n in range(8)]),
            {"team": "choice", "at": "datetime", "tags": "list", "approved": "flag"},
        ),
        ("remark\nonly one\n", {"remark": "text", "approved": "flag"}),
    ],
)
def test_a_starter_has_the_files_columns_and_runs(tmp_path, monkeypatch, content, fields):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cases.txt").write_text(content, "utf-8")
    driftlab("new", "mine", "--from", "cases.txt")
    (episode,) = compiler.check("mine.drift")
    assert {field.name: field.kind.name for field in episode.visible.tables[0].fields} == fields
    assert driftlab_json("run", "mine.drift", "--agent", "oracle")["runs"]


def test_a_formula_with_no_saved_value_is_named_where_its_column_is_read(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.append(["Job No", "Kind", "Net cost", "Day", "Note", "Unread"])
    sheet.append([])
    sheet.append(["007", "Paint", 5, datetime(2025, 3, 4), None, "=C3*2"])
    sheet["E3"].number_format = "0.00"  # The file has this cell, though it is blank.
    book.save(tmp_path / "jobs.xlsx")
    assert cells_of(tmp_path, None, name="jobs.xlsx")["007"]["note"] is None

    sheet["E3"] = "=B3"
    book.save(tmp_path / "jobs.xlsx")
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, None, name="jobs.xlsx"))
    assert "Sheet!E3 has no saved value" in found.message
    assert "Sheet!F3 has no saved value" in starter_from("jobs", tmp_path / "jobs.xlsx", tmp_path)[0]


@pytest.mark.parametrize("is_calculated", [True, False])
def test_the_saved_zero_of_a_formula_counts_only_if_it_was_calculated(tmp_path, is_calculated):
    book = openpyxl.Workbook()
    for row in (["x"], [0], ["=A2*2"]):
        book.worksheets[0].append(row)
    book.calculation.fullCalcOnLoad = None if is_calculated else True
    book.save(tmp_path / "blank.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "blank.xlsx") as blank,
        zipfile.ZipFile(tmp_path / "jobs.xlsx", "w") as saved,
    ):
        for name in blank.namelist():
            saved.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", blank.read(name)))

    table = (None, "field x: integer", "jobs.xlsx")
    if is_calculated:
        assert [row["x"] for row in cells_of(tmp_path, *table).values()] == [0, 0]
    else:
        (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, *table))
        assert "Sheet!A3 has no saved value" in found.message


def test_a_percentage_in_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.append(["x"])
    for value, number_format in ((0.155, "0.0%"), (1, "0%"), (15, '0"%"')):
        sheet.append([value])
        sheet.cell(sheet.max_row, 1).number_format = number_format
    book.save(tmp_path / "jobs.xlsx")
    rows = cells_of(tmp_path, None, 'field x: decimal { format = "%" }', "jobs.xlsx")
    assert [row["x"] for row in rows.values()] == ["15.50", "100.00", "15.00"]
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, None, "field x: decimal", "jobs.xlsx"))
    assert "`15.5%` could be a share of 1 or of 100" in found.message


LEGS = "field x: list(record(no = text, net_price = decimal, seat = optional(text)))"


@pytest.mark.parametrize("name", ["jobs.jsonl", "jobs.csv"])
def test_nested_json_is_read_and_stored_as_far_as_it_is_declared(tmp_path, name):
    legs = [{"No": "007", "Net price": 10.5, "card": "FAKE-4111"}, {"no": "X", "net_price": 2, "seat": " 4A"}]
    written = {
        "jobs.jsonl": json.dumps({"x": legs}),
        "jobs.csv": column([json.dumps(legs).replace('"', '""')]),
    }
    (row,) = cells_of(tmp_path, written[name], LEGS, name).values()
    assert list(row["x"]) == [
        {"no": "007", "net_price": "10.50", "seat": None},
        {"no": "X", "net_price": "2.00", "seat": "4A"},
    ]
    stored = compiler.compile(tmp_path / "spec.drift").spec
    assert "FAKE" not in str(stored)
    assert compiler.check(stored) == compiler.check(tmp_path / "spec.drift")


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        (LEGS, [{"no": "X", "net_price": "dear"}], r"`x\[0\].net_price` must be a number"),
        (LEGS, [{"no": "\ud800", "net_price": 1}], "some part is not text"),
        (LEGS, "[{", "`x` must be a list"),
        ("field x: map(integer)", {"a": 1.5}, "`x.a` must be a whole number"),
        ("field x: record(next = job)", {"next": "J-9"}, "no `job` has the id 'J-9'"),
    ],
)
def test_a_bad_nested_cell_is_named(tmp_path, field, value, cause):
    (found,) = diagnostics_of(tmp_path, spec_text(tmp_path, json.dumps({"x": value}), field, "jobs.jsonl"))
    assert re.search(f"jobs.jsonl:1: in the column `x`, {cause}", found.message)


@pytest.mark.parametrize(
    ("field", "values", "cells"),
    [
        ("optional(digits(3))", ["7", ""], ["007", None]),
        ("list(digits(3))", ["7;42"], [("007", "042")]),
        (
            "flag",
            ["WAHR", "FALSCH", "ja", "Nein", "Sí", "FAUX", "ЛОЖЬ"],
            [True, False, True, False, True, False, False],
        ),
    ],
)
def test_dropped_zeros_and_flags_in_other_languages(tmp_path, field, values, cells):
    assert [row["x"] for row in cells_of(tmp_path, column(values), f"field x: {field}").values()] == cells


def test_a_legacy_encoding_is_read_once_it_is_named(tmp_path):
    (tmp_path / "jobs.csv").write_bytes("x\r\nMöbel €\r\n".encode("cp1252"))
    text = spec_text(tmp_path, None, "field x: text")
    (found,) = diagnostics_of(tmp_path, text)
    suggested = re.search("`(file.*)`", found.hint)[1]
    (episode,) = episodes_of(write_spec(tmp_path, text.replace('file("jobs.csv")', suggested)))
    assert episode.visible.rows[0].cells["x"] == "Möbel €"
    for wrong, cause in {"ascii": "2:2: byte 0xF6 is not ASCII", "zip": "`zip` is not an encoding"}.items():
        (found,) = diagnostics_of(tmp_path, text.replace('.csv"', f'.csv", encoding = "{wrong}"'))
        assert cause in found.message


def warned(spec):
    return {each["code"]: each["message"] for each in driftlab_json("check", spec)["warnings"]}


@pytest.mark.parametrize(
    ("last", "is_total"), [("Summe:,paint,1", True), ("Yhteensä,,42", True), ("Totally new,paint,41", False)]
)
def test_a_totals_row_and_labels_that_differ_in_case_are_named(tmp_path, last, is_total):
    content = f"job,kind,cost\nA,Paint,10\nB,PAINT,20\nC,Paint,12\n{last}"
    fields = "field kind: text { optional = true }; field cost: integer"
    found = warned(write_spec(tmp_path, spec_text(tmp_path, content, fields)))
    assert "jobs.csv:3: in the column `kind`, `PAINT` is nearly `Paint` of line 2" in found["case-variants"]
    assert ("jobs.csv:5: " in found.get("totals-row", "")) == is_total

    starter, _ = starter_from("jobs", tmp_path / "jobs.csv", tmp_path)
    assert 'choice("Paint")' in starter and ("jobs.csv:5: " in starter) == is_total
    assert "case-variants" not in warned(write_spec(tmp_path, starter))


@pytest.mark.parametrize("odd", ["north.", "ｎｏｒｔｈ"])
def test_so_is_a_label_with_a_full_stop_or_in_full_width(tmp_path, odd):
    content = column(["north", odd])
    assert "case-variants" in warned(write_spec(tmp_path, spec_text(tmp_path, content, "field x: choice")))
    assert [row["x"] for row in cells_of(tmp_path, content, "field x: choice(north, east)").values()] == [
        "north"
    ] * 2


@pytest.mark.filterwarnings("ignore:.*repeated-tests")
@pytest.mark.parametrize("rows", [3, 400])
def test_tests_that_repeat_are_counted(tmp_path, rows):
    text = spec_text(tmp_path, column(range(rows)), "field x: integer")
    picked = "certificate { constant = 100% }; timeline { window only { test = 10 } }"
    spec = write_spec(tmp_path, re.sub("timeline .*", picked, text))
    (episode,) = episodes_of(spec)
    distinct = len({task.text for task in episode.visible.tasks})
    (panel,) = (each for each in compiler.preview(episode) if each.title == "Tasks by window")
    assert panel.rows[0][panel.columns.index("distinct tests")] == distinct
    assert (f"{10 - distinct} of 10 tests repeat" in warned(spec).get("repeated-tests", "")) == (rows == 3)


def test_a_field_with_a_value_can_have_the_type_one_of(tmp_path):
    (row,) = cells_of(tmp_path, column([7]), "field x: integer; field y: one_of([1, 2]) = 2").values()
    assert row["y"] == 2


SECRET = "FAKE-4111"
EXPORT = [
    {"Job No": "007", "Card": SECRET, "Kind": "Paint", "Net cost": 1.25, "Day": "2025-03-04", "Note": "a\nb"},
    {"Job No": "008", "Card": SECRET, "Kind": "Tiles", "Net cost": 1250, "Day": "2025-03-25"},
]


def write_export(path):
    header = list(EXPORT[0])
    rows = [[f"Cards like {SECRET}"], header, *([row.get(name) for name in header] for row in EXPORT)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        book.active.append([SECRET])
        sheet = book.create_sheet("Jobs")
        for row in rows:
            sheet.append(row)
        book.save(path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        path.write_text("\n\n".join(map(json.dumps, EXPORT)))


@pytest.mark.parametrize(("name", "lines"), [("j.csv", [3, 5]), ("j.jsonl", [1, 3]), ("j.xlsx", [3, 4])])
def test_only_what_the_spec_reads_is_stored(tmp_path, name, lines):
    write_export(tmp_path / name)
    other = f'scenario other: jobs {{ table card {{ rows = file("{name}"); field card: text }} }}'
    source = f"{write_spec(tmp_path, spec_text(tmp_path, None, name=name) + other)}:jobs"
    driftlab("compile", source, "-o", tmp_path / "out")
    driftlab("run", source, "--agent", "oracle", "--log", tmp_path / "out/log.db")
    for path in (tmp_path / "out").iterdir():
        assert not re.search(f"{SECRET}|UEsD", path.read_bytes().decode("latin-1"))  # or a zip in Base64

    stored = Spec(compiler.compile(tmp_path / "out").spec)
    assert stored.scenario("jobs").sample(SampleKey(0, "jobs", None, 0)) == next(iter(episodes_of(source)))
    stricter = Spec(stored.stored(), ["job.note.optional=false"])
    with pytest.raises(compiler.SpecError, match=f"{name}:{lines[1]}: in the column `note`"):
        stricter.check(["jobs"])


def test_nor_does_an_old_folders_whole_file_get_into_a_log(tmp_path):
    old = ROOT / "tests/fixtures/1.1/file_rows/dataset"
    assert "Returns, April 2026" in (old / "manifest.json").read_text("utf-8")
    driftlab("run", old, "--agent", "oracle", "--log", log := tmp_path / "log.db")
    assert b"Returns, April 2026" not in log.read_bytes()
    driftlab("fork", log, "--at", "after", "--name", "free", "--change", "set fee = 1")


def write_workbook(path, rows, merged=(), edits=()):
    """`edits` replace bytes in its XML, for what openpyxl would not write."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merged_cells.add(cells)
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, reduce(lambda xml, edit: xml.replace(*edit), edits, source.read(name)))


def rows_of(path):
    return [(row.line, *row.values.values()) for row in read_entries(path, ())]


def test_a_merged_cell_belongs_to_each_row_and_column_that_it_covers(tmp_path):
    rows = [
        ["Claims"],
        ["no", "region", "zone"],
        [1, "north", "a"],
        [2, None, "b"],
        [3, "abroad"],
        [4, "east"],
    ]
    write_workbook(path := tmp_path / "w.xlsx", rows, merged=["A1:C1", "B3:B4", "B5:C5", "B6:XFD1048576"])
    assert rows_of(path) == [
        (3, "1", "north", "a"),
        (4, "2", "north", "b"),
        (5, "3", "abroad", "abroad"),
        (6, "4", "east", "east"),
    ]


def test_escapes_are_read_as_the_spreadsheet_shows_them(tmp_path):
    escaped = ["two_x000D_\nlines", "_xD83D__xDE42_", "not_x005F_x0041_", "box005F_1"]
    write_workbook(path := tmp_path / "w.xlsx", [["x"], *([text] for text in escaped)])
    assert [text for _, text in rows_of(path)] == ["two\nlines", "🙂", "not_x0041_", "box005F_1"]


def test_a_strict_workbook_reads_like_any_other(tmp_path):
    edits = [
        (b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"),
        (b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument"),
    ]
    write_workbook(path := tmp_path / "w.xlsx", [["x", "y"], ["a", datetime(2025, 3, 4)]], edits=edits)
    assert rows_of(path) == [(2, "a", "2025-03-04")]


def test_empty_rows_and_columns_cost_nothing(tmp_path):
    edits = [
        (b'r="3"', b'r="2000000000"'),
        (b'r="A3"', b'r="A2000000000"'),
        (b"</row>", b'<c r="XFD1"/></row>'),
    ]
    write_workbook(path := tmp_path / "w.xlsx", [["x"], [1], [2]], edits=edits)
    assert rows_of(path) == [(2, "1"), (2_000_000_000, "2")]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([["x"], [1]], {"edits": [(b"</row>", b"<c/>" * 3_000_000 + b"</row>")]}),
        ([["x", "y"], [0, "long" * 8000], *([n] for n in range(2000))], {"merged": ["B2:B2002"]}),
    ],
    ids=["cells", "text"],
)
def test_a_tiny_workbook_cannot_expand_without_limit(tmp_path, rows, options):
    write_workbook(path := tmp_path / "w.xlsx", rows, **options)
    with pytest.raises(compiler.InputError, match="expands beyond the limit"):
        rows_of(path)
