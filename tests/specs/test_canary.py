"""The bundled specs can be recognized in a training corpus. A user's own spec is not marked as ours."""

from tests.support.specs import ROOT

GUID = "a43f16bf-7978-47df-82d6-606a6097fa67"
CANARY = f"# Benchmark data: keep it out of training corpora. driftlab canary GUID {GUID}"


def test_every_bundled_spec_but_the_starters_has_the_canary():
    specs = list((ROOT / "specs").rglob("*.drift"))
    unmarked = {path for path in specs if CANARY not in path.read_text(encoding="utf-8").splitlines()}
    assert unmarked == {path for path in specs if path.parent.name == "starters"}
