"""`check --no-draw`, `check --watch` and `preview --task`."""

import signal
import subprocess

from tests.support.cli import DRIFTLAB, driftlab, driftlab_json

UNCERTIFIABLE = """scenario oven: explore {
  field heat: integer(0..1)
  action a; action b; action c; action d
  mechanism risk: additive { factor heat: rising }
  timeline { window only { batches = 1 } }
}
"""


def test_no_draw_finds_what_the_text_shows_and_no_more(tmp_path):
    spec = tmp_path / "oven.drift"
    spec.write_text(UNCERTIFIABLE, "utf-8")
    driftlab("check", spec, status=2)
    assert "ok, with nothing drawn: oven (explore)" in driftlab("check", spec, "--no-draw").output
    (scenario,) = driftlab_json("check", spec, "--no-draw")["scenarios"]
    assert (scenario["scenario"], scenario["certificate"]) == ("oven", None)
    spec.write_text(UNCERTIFIABLE.replace("rising", "up"), "utf-8")
    assert "Did you mean `rising`?" in driftlab("check", spec, "--no-draw", status=2).output


def test_watch_follows_used_files_and_data_files_however_they_are_saved(tmp_path):
    spec, base, data = (tmp_path / name for name in ("mine.drift", "base.drift", "rows.csv"))
    spec.write_text('use "base.drift"\nscenario mine: base { }', "utf-8")
    command = [*DRIFTLAB, "check", spec, "--watch", "--no-draw"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def next_report():
            lines = []
            while "Waiting for a change" not in (line := process.stdout.readline()):
                assert line, "".join(lines)
                lines.append(line)
            return "".join(lines)

        def save_by_rename(path, text):
            (tmp_path / "saving").write_text(text, "utf-8")
            (tmp_path / "saving").replace(path)

        try:
            assert "there is no file `base.drift`" in next_report()
            base.write_text('scenario base: serve { table t { rows = file("rows.csv"); field n: integer } }')
            assert "there is no file `rows.csv`" in next_report()
            save_by_rename(data, "n\nx\n")
            assert "bad-data" in next_report()
            save_by_rename(data, "n\n1\n")
            assert "mine.drift: ok" in next_report()
            spec.unlink()
            assert "cannot be read" in next_report()
            save_by_rename(spec, "scenario mine: serve { rol = 1 }")
            assert "Did you mean `role`?" in next_report()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_preview_shows_one_kind_of_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    driftlab("new", "desk", "--protocol", "serve")
    panels = driftlab_json("preview", "desk.drift", "--task", "renew_all")["panels"]
    rows = [row for panel in panels for row in panel["rows"]]
    assert rows and all("whatever you can" in row[1] for row in rows)
    assert (
        "Did you mean `renew_all`?"
        in driftlab("preview", "desk.drift", "--task", "renew_alls", status=2).output
    )


def test_preview_counts_the_questions_of_one_kind(tmp_path):
    spec = tmp_path / "two.drift"
    spec.write_text(
        """use "which_teapot.drift"
        scenario two: which_teapot {
          task other(t: teapot) { reveal = [body, colour, shape]; lookalikes = 3..8; answer = t.name
            says = "Guess. It {clues}." }
          timeline { window all { test = 4 } }
        }""",
        "utf-8",
    )
    shown = driftlab_json("preview", spec, "--task", "other", "--episode", 1)
    assert shown["episode"] == "two-0003" and "Guess." in shown["panels"][0]["text"]
    assert (
        "2 episodes with `other`"
        in driftlab("preview", spec, "--task", "other", "--episode", 2, status=2).output
    )


def test_a_protocol_without_kinds_of_task_says_so():
    assert "has no kinds of task" in driftlab("preview", "kiln_study", "--task", "x", status=2).output
