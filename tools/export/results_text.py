"""The records of `table` laid out for a paper, in Markdown or LaTeX.

There is a block of rows for each metric, and then one each for the coverage, the cost and the faults.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...eventlog import Estimate
from ..formatting import cost_text, estimate_text, faults_text
from .formats import Row

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"{}`{}",
}
_LATEX_LETTERS = "ßæÆøØœŒłŁ–—"
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
# An underscore inside a word is plain text already.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class TableLine(NamedTuple):
    """`labels` may hold users' text. `figures` are driftlab's own."""

    labels: list[str]
    figures: list[str]


class Layout(NamedTuple):
    header: TableLine
    blocks: list[list[TableLine]]


def laid_out(records: Sequence[Row], rows: Sequence[str], columns: Sequence[str]) -> Layout:
    """The records must be grouped by exactly these `rows` and `columns`."""

    def key(record: Row, axes: Sequence[str]) -> tuple[str, ...]:
        return tuple(f"seed {record[axis]}" if axis == "seed" else record[axis] for axis in axes)

    row_keys = dict.fromkeys(key(record, rows) for record in records)
    column_keys = dict.fromkeys(key(record, columns) for record in records)

    def block(title: str, shown: Sequence[Row], text: Callable[[Row], str]) -> list[TableLine]:
        cells = {(key(record, rows), key(record, columns)): text(record) for record in shown}
        return [
            TableLine(
                ["" if index else title, *row], [cells.get((row, column), "-") for column in column_keys]
            )
            for index, row in enumerate(row_keys)
        ]

    blocks = [
        block(metric, [record for record in records if record["metric"] == metric], _estimate)
        for metric in dict.fromkeys(record["metric"] for record in records)
    ]
    units = " or ".join(dict.fromkeys(record["unit"] for record in records))
    blocks.append(
        block(f"{units} scored", records, lambda record: f"{record['scored']} of {record['planned']}")
    )
    if any(record["calls"] or record["known_cost"] for record in records):
        blocks.append(block("cost", records, _cost))
    blocks.append(block("faults", records, _faults))
    return Layout(TableLine(["", *rows], [", ".join(column) or "value" for column in column_keys]), blocks)


def _estimate(record: Row) -> str:
    text = estimate_text(Estimate(record["value"], record["low"], record["high"]))
    is_partial = record["value"] is not None and not record["finished"]
    return f"{text} (partial)" if is_partial else text


def _cost(record: Row) -> str:
    if record["cost"] is None and record["known_cost"]:
        return f"at least {cost_text(record['known_cost'])}"
    return cost_text(record["cost"])


def _faults(record: Row) -> str:
    return faults_text({name.removeprefix("faults_"): record[name] for name in record if "faults_" in name})


def markdown(layout: Layout) -> str:
    def escaped(texts: Sequence[str]) -> list[str]:
        return [_MARKDOWN.sub(r"\\\g<0>", " ".join(text.split())) for text in texts]

    lines = [escaped([*layout.header.labels, *layout.header.figures])]
    lines += [[*escaped(line.labels), *line.figures] for block in layout.blocks for line in block]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def latex(layout: Layout) -> str:
    """A `tabular` to `\\input`, which needs no package."""

    def row(labels: Sequence[str], figures: Sequence[str] = ()) -> str:
        cells = [*map(_latex_text, labels), *(_latex_text(each).replace("-", "$-$") for each in figures)]
        return " & ".join(cells) + r" \\"

    header = layout.header
    lines = [rf"\begin{{tabular}}{{{'l' * len(header.labels)}{'r' * len(header.figures)}}}", r"\hline"]
    lines += [row([*header.labels, *header.figures]), r"\hline"]
    for block in layout.blocks:
        lines += [*(row(*line) for line in block), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def _latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    return re.sub(r"(-(?=-)|'(?='))", r"\1{}", escaped)  # or they would join into a dash or a quote


def _latex_character(character: str) -> str:
    """What pdfLaTeX has no glyph for would stop it, so that is written as its code point."""
    if character.isascii() and character.isprintable():
        return _LATEX.get(character, character)
    letter, *accents = unicodedata.normalize("NFD", character)
    is_accented = character < "\u0180" and letter.isascii() and accents and accents[0] in _LATEX_ACCENTS
    if is_accented or character in _LATEX_LETTERS:
        return character
    return f"(U+{ord(character):04X})"
