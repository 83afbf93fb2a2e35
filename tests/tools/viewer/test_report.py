"""`driftlab report`: the file to share, and the figures."""

import re

from tests.support.cli import driftlab
from tests.support.viewer import read, words


def test_samples_go_from_the_lowest_score_to_the_highest(logs, sites, tmp_path):
    driftlab("report", logs["explore"], "-o", report := tmp_path / "new" / "report.html")
    markup = report.read_text("utf-8")
    ranked = re.findall(r"pumps-\d+", read(f"{sites['explore']}episodes?run=random&order=lowest+first"))
    assert re.findall(r"random (pumps-\d+)", words(markup)) == ranked[::3]
    assert str(logs["explore"].parent) not in markup


def test_a_stream_is_sampled_by_its_test_tasks(logs, tmp_path):
    driftlab("report", logs["serve"], "-o", report := tmp_path / "report.html", "--samples", 2)
    samples = re.findall(r"docs loans-0000 \w+/test/\d+ · (\d+)%", words(report.read_text("utf-8")))
    assert samples == ["0", "100"]


def test_each_figure_comes_as_png_pdf_and_svg(logs, tmp_path):
    driftlab("report", logs["serve"], "--figures", tmp_path)
    names = {"leaderboard", "tests-by-window-loans", "while-serving-loans", "kinds-of-task"}
    names |= {"recovery-after-each-change", "time-to-recover"}
    for form, start in {"png": b"\x89PNG", "pdf": b"%PDF", "svg": b"<?xml"}.items():
        assert {path.stem.removeprefix("serve-") for path in tmp_path.glob(f"*.{form}")} == names
        assert all(path.read_bytes().startswith(start) for path in tmp_path.glob(f"*.{form}"))


def test_an_empty_log_makes_a_report_that_says_so(tmp_path):
    (log := tmp_path / "runs.db").touch()
    driftlab("report", log, "-o", report := tmp_path / "report.html")
    assert "runs.db is empty" in report.read_text("utf-8")


def test_it_needs_somewhere_to_write_that_is_not_the_log(logs):
    assert "Give -o FILE" in driftlab("report", logs["serve"], status=2).stderr
    assert "is the log itself" in driftlab("report", logs["serve"], "-o", logs["serve"], status=2).stderr


def test_a_report_is_not_written_under_another_formats_name(logs, tmp_path):
    assert "A report is HTML" in driftlab("report", logs["serve"], "-o", tmp_path / "r.pdf", status=2).stderr
    assert list(tmp_path.iterdir()) == []
