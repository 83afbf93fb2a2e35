"""A command that is refused changes no file, and leaves no file or folder behind."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.cli import driftlab
from tests.support.explore import pumps, sql

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("explore", "clarify"):
        shutil.copy(FIXTURES / "1.0" / name / "log.db", f"{name}.db")
    sql("explore.db", "VACUUM INTO 'copy.db'")  # which is no longer in WAL mode
    pumps(tmp_path)
    Path("hard.drift").write_text(
        'use "pumps.drift"\nscenario hard: pumps { certificate { action_share = 99%..100% } }'
    )
    Path("empty.db").touch()
    Path("file").touch()
    Path("taken/models_summary.csv").mkdir(parents=True)
    Path("m.yaml").write_text("model: m\nbase_url: http://127.0.0.1:9/v1\napi_key_env: NO_SUCH_KEY")


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "run pumps.drift --agent oracle --name finished --log explore.db",
        "run pumps.drift --agent oracle --name finished --log copy.db",
        "run pumps.drift --agent oracle --branch none --log explore.db",
        "run pumps.drift --agent oracle --branch none --log new/deep/runs.db",
        "run pumps.drift --agent oracle --branch none --log empty.db",
        "run pumps.drift --model m.yaml --log explore.db",
        "run which_trail --agent random --corpus none.jsonl --log explore.db",
        "resume explore.db --agent nobody",
        "resume empty.db",
        "resume new/runs.db",
        "fork explore.db --run finished --at nowhere --name new --agent oracle",
        "fork copy.db --run finished --at b3 --name new --agent oracle --change 'reverse nothing'",
        "rejudge clarify.db --run finished --judge m.yaml",
        "merge explore.db -o copy.db",
        "merge explore.db --run none -o new/all.db",
        "draft kilns --model m.yaml --log new/drafts.db -o new",
        "compile hard.drift:hard -o new/deep",
        "import interactcomp pumps.drift -o new",
        "export explore.db --table none -o new/deep/rows.csv",
        "export explore.db --table calls --run none -o new/rows.csv",
        "report explore.db -o new/report.html --figures file",
        "summary clarify.db -o taken",
        "new new --from none.csv",
    ],
)
def test_nothing_changes(command):
    before = files()
    driftlab(*shlex.split(command), status=2)
    assert files() == before


def test_nor_does_a_resume_that_finds_nothing_to_do():
    before = files()
    driftlab("resume", "explore.db", "--run", "finished")
    assert files() == before


@pytest.mark.parametrize("log", ["explore.db", "copy.db", "empty.db"])
def test_the_first_write_brings_a_log_up_to_date(log):
    driftlab("run", "pumps.drift", "--agent", "oracle", "--episodes", 1, "--log", log)
    assert sql(log, "SELECT * FROM pragma_user_version, pragma_journal_mode") == [(2, "wal")]
