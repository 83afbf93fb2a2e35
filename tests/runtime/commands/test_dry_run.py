import pytest

from driftlab import runtime
from tests.support.cli import driftlab, driftlab_json
from tests.support.explore import play, pumps
from tests.support.serve import kettles
from tests.support.server import ModelServer


def test_it_calls_nobody_writes_nothing_and_comes_close_to_the_real_run(tmp_path):
    with ModelServer(play) as server:
        model = server.profile(tmp_path, price={"input": 1, "output": 2})
        command = [
            "run",
            pumps(tmp_path),
            "--model",
            model,
            "--episodes",
            14,
            "--branch",
            "flip_50",
            "--branch",
            "flip_25",
        ]
        (guess,) = driftlab_json(*command, "--dry-run", "--log", tmp_path / "log.db")["runs"]
        assert (server.requests, list(tmp_path.glob("log.db*"))) == ([], [])
        (real,) = runtime.run(
            pumps(tmp_path), tmp_path / "log.db", model=model, episodes=14, branch=["flip_50", "flip_25"]
        )
    assert (guess["calls"], guess["sampled"]) == (real.usage.calls, 12)
    # The stub probes twice as much as this script, and numbers take more than the server's 1 token in 4.
    assert real.usage.input_tokens < guess["input_tokens"] < real.usage.input_tokens * 4
    assert guess["cost"] == pytest.approx((guess["input_tokens"] + 2 * guess["output_tokens"]) / 1e6)


@pytest.mark.parametrize(
    ("source", "flags", "calls"),
    [
        (
            kettles,
            ["--judge", "{m}", "--method", "notes", "--repeats", "2"],
            {"agent": 16, "judge": 16, "method": 4},
        ),
        (
            lambda _: "which_trail",
            [
                "--episodes",
                "3",
                "--rounds",
                "5",
                "--judge",
                "{m}",
                "--responder",
                "{m}",
                "--search",
                "serper",
            ],
            {"agent": 15, "judge": 3, "responder": 6},
        ),
    ],
)
def test_it_counts_every_role_and_needs_no_key(tmp_path, source, flags, calls):
    (model := tmp_path / "m.yaml").write_text(
        "model: m\napi_key_env: NOT_SET_ANYWHERE\nbase_url: http://127.0.0.1:9/v1"
    )
    command = [
        "run",
        source(tmp_path),
        "--model",
        model,
        "--dry-run",
        *(flag.format(m=model) for flag in flags),
    ]
    (guess,) = driftlab_json(*command)["runs"]
    assert {role: use["calls"] for role, use in guess["by_role"].items()} == calls
    assert guess["cost"] is None
    assert "unknown" in driftlab(*command).stdout
