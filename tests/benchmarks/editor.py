"""How soon the language server answers, while the largest bundled spec is edited in many places."""

import re
from statistics import median

from tests.support.editor import editing

from .bench import ROOT, Bench, Figures, wait_ms


def latency(bench: Bench, edits=20) -> Figures:
    spec = max((ROOT / "specs").rglob("*.drift"), key=lambda path: path.stat().st_size)
    text, uri = spec.read_text("utf-8"), spec.as_uri()
    places = [found.end() for found in re.finditer(r"\brequire ", text)]
    diagnostics, completions = [], []
    with editing(spec.parent, program=[bench.program]) as editor:
        editor.show(uri, text)
        for number in range(edits):
            at = places[number * len(places) // edits]
            # Texts that the server has not seen: a valid one, one with an unknown name and a broken one.
            for typed in (f"{number} > 0 and ", f"name_{number} and ", f"({number} * "):
                diagnostics.append(wait_ms(editor.show, uri, text[:at] + typed + text[at:]))
                before = (text[:at] + typed).split("\n")
                position = {"line": len(before) - 1, "character": len(before[-1])}
                place = {"textDocument": {"uri": uri}, "position": position}
                completions.append(wait_ms(editor.request, "textDocument/completion", place))
    yield "Median wait for diagnostics after an edit, ms", median(diagnostics)
    yield "Median wait for completion after an edit, ms", median(completions)
