"""The specs that `driftlab new` writes: a protocol's commented starter, or one around a user's file of cases.

For a file, the truth is the column of labels, or else a made-up rule.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import compress, groupby, pairwise, product
from pathlib import Path
from string import Template

from ..eventlog.registry import protocols
from .errors import InputError, suggest
from .files import read_data, read_text
from .language.loader import is_below
from .language.parser import is_name, renamed
from .registry import compiler_of
from .serve.check.giveaways import GIVES_AWAY, clue_in
from .serve.check.timeline import MAX_TASKS
from .tables.check import MAX_FIELDS, ORDERED
from .tables.columns import BadCell, FileColumn, totals_row
from .tables.from_file import read_rows
from .tables.inference import MOST_LABELS, InferredColumn, infer, spellings
from .tables.schema import Cell, Kind
from .tables.tabular import column_key, read_table

PROTOCOL = "serve"
"""That of the specs which are written around a file."""

_MOST_TASKS = 120
_FEWEST_FOR_A_CHANGE = 8
_PERIOD, _MOST_PERIODS = 100, 20
"""The rows of a log's window, until there would be more windows than a chart has room for."""

_SPEC = Template("""\
# A serve scenario over your own cases. The fields come from the file.
# `driftlab check` finds errors in this file, and `driftlab preview` shows the tasks beside the truth.

scenario $name: serve {
  role = "You decide cases."

  # To give the agent your own handbook:
  # document policy = file("handbook.md")

  # The agent can read every field that is shown. Remove any that gives the outcome away.
  table case {
    rows = file($path)
$fields
  }
  tool get_case: lookup(case)

$task

  timeline {
$timeline
  }
}
""")
_APPROVAL = Template("""\
  # From here on it is an example to replace.
  verdicts = [refuse]                 # each is a tool that takes a reason
  action approve(c: case) { set c.$done = true }

$policy

  task decide(c: case) { request = approve(c); says = "Please approve or refuse case {c}." }""")
_LABELLING = Template("""\
  task decide(c: case) {
$require    answer = c.$label
    says   = $says
  }""")
_POLICY = Template("""\
  param limit = $first
  rule over_limit: approve {
    when = ${known}c.$field > limit
    then = refuse
    says = "Refuse a case whose $field is above {limit}."
  }""")
_NO_POLICY = '  # rule too_large: approve { when = c.amount > 100; then = refuse; says = "Not over 100." }'

_FEWEST_OF_A_LABEL = 5


def starter(name: str, protocol: str) -> str:
    """The text of a commented spec to begin from."""
    check_scenario_name(name, protocol)
    return renamed(read_text(compiler_of(protocol).starter), "starter", name)


def check_scenario_name(name: str, protocol: str) -> None:
    """Raises `InputError` unless a new spec can declare a scenario of this name and protocol."""
    if protocol not in protocols():
        raise InputError(f"There is no protocol `{protocol}`. {suggest(protocol, protocols())}")
    if not is_name(name) or name in protocols():
        raise InputError(
            f"`{name}` cannot name a scenario. Use letters, digits and `_`, as in `my_{protocol}`."
        )


def starter_from(
    name: str, data: Path, folder: Path, label: str | None = None, time: str | None = None
) -> tuple[str, list[str]]:
    """The text of a spec for the file `data`, to be saved in `folder`, and what to tell its author.

    `label` and `time` are the titles of columns. Raises `InputError`.
    """
    table = read_table(str(data), read_data(data), [title for title in (label, time) if title])
    path = Path(os.path.relpath(data, folder))
    if not is_below(folder, path) or any(part.startswith(".") for part in path.parts):
        raise InputError(
            f"{data}: a spec reads only files in its folder or below, and no hidden ones. Copy it there."
        )
    rows = read_rows(str(data), table)
    titles = table.header or [key for row in rows for key in row.values]
    columns = [FileColumn(rows, key, title) for key, title in {t.casefold(): t for t in titles}.items()]
    labels = _as_label(_column(columns, label)) if label else None
    times = _as_time(_column(columns, time), labels) if time else None
    typed, notes = _typed(columns, labels, times)
    fields = _named(typed)
    name_of = {found.column.key: name for name, found in fields.items()}
    lines = [f"order = {name_of[times.column.key]}"] if times else []
    lines += [*_field_lines(fields, labels), *(f"# {note}" for note in notes)]
    if labels:
        task, timeline = _labelling(name_of[labels.column.key], labels), _periods(labels, times)
    else:
        done, (policy, change) = _unused("approved", list(fields)), _example_policy(fields)
        lines.append(f"field {done}: flag = false  # not in the file: every row starts with this value")
        task = _APPROVAL.substitute(done=done, policy=policy)
        timeline = _windows(len(rows), change, "natural" if times else "shuffled")
    blocks = {"fields": _indented(lines), "timeline": _indented(timeline), "task": task}
    notes += (f"`{found.column.title}`: {found.remark}." for found in typed if found.remark)
    return _SPEC.substitute(blocks, name=name, path=_quoted(path.as_posix())), notes


def _indented(lines: Iterable[str]) -> str:
    """A comment must stay on one line."""
    return "\n".join(f"    {' '.join(line.splitlines())}" for line in lines)


def _typed(
    columns: Sequence[FileColumn], labels: InferredColumn | None, times: InferredColumn | None
) -> tuple[list[InferredColumn], list[str]]:
    """The columns that become fields, and a sentence on each other one and on a row of totals."""
    chosen = {found.column.key: found for found in (times, labels) if found}
    typed, notes = [], []
    for column in columns:
        found = chosen.get(column.key) or (infer(column) if len(typed) < MAX_FIELDS - 3 else None)
        if found is None:
            notes.append(_why_left_out(column))
        elif labels and column.key not in chosen and _gives_away(found, labels):
            notes.append(f"Left out `{column.title}`: it gives the label away.")
        else:
            typed.append(found)
    numbers = (each.cells for each in typed if each.kind.name in ("integer", "decimal"))
    if total := totals_row(columns[0].rows, numbers):
        notes.append(f"{total}. If it is one, remove it from the file.")
    return typed, notes


def _column(columns: Sequence[FileColumn], title: str) -> FileColumn:
    alike = [column for column in columns if column_key(column.title) == column_key(title)]
    alike = [column for column in alike if column.key == title.casefold()] or alike
    if len(alike) != 1:
        titles = [column.title for column in columns]
        raise InputError(f"{columns[0].rows[0].path}: has no column `{title}`. {suggest(title, titles)}")
    return alike[0]


def _as_label(column: FileColumn) -> InferredColumn:
    labels = spellings(column.cells(Kind("text", optional=True)))
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"{column.rows[0].path}: a label needs 2 to {MOST_LABELS} values, "
            f"and `{column.title}` has {len(labels):,}."
        )
    written = column.cells(Kind("choice", labels, optional=True))
    kind, counts = Kind("choice", labels, optional=None in written), Counter(written)
    # Each label weighs the same in the score, so a slip of the pen must not count as one.
    played = [label for label in labels if counts[label] >= min(_FEWEST_OF_A_LABEL, len(written) / 100)]
    cells: list[Cell] = [cell if cell in played else None for cell in written]
    remark = f"the labels are {', '.join(f'{label} ({counts[label]:,})' for label in played)}"
    if skipped := cells.count(None):
        remark += f". Rows with none, or with a very rare one, are skipped: {skipped:,}"
    return InferredColumn(column, kind, cells, remark)


def _as_time(column: FileColumn, labels: InferredColumn | None) -> InferredColumn:
    """A case that is still open may have no time."""
    found = infer(column)
    if found and found.kind.name in ORDERED and None not in compress(found.cells, (labels or found).cells):
        return found
    decided = replace(column, rows=list(compress(column.rows, labels.cells))) if labels else column
    try:
        decided.cells(Kind("datetime"))
        column.cells(Kind("datetime", optional=True))
    except BadCell as error:
        raise InputError(f"{error.message}. Give each row its time, written like `2024-05-15`.") from None
    raise InputError(f"{column.rows[0].path}: `{column.title}` holds no times.")


def _gives_away(found: InferredColumn, labels: InferredColumn) -> bool:
    """A rule may turn on one value of a column. But one that is filled in for just one label follows it."""
    cells, decided = list(compress(found.cells, labels.cells)), list(filter(None, labels.cells))
    blanks = [str(cell) in ("None", "0.00") for cell in cells]
    return max(clue_in(cells, decided).overall, clue_in(blanks, decided).best) >= GIVES_AWAY


def _labelling(field: str, labels: InferredColumn) -> str:
    played = sorted({str(cell) for cell in labels.cells if cell})
    says, require = _quoted(f"Answer with one of: {', '.join(played)}."), ""
    if None in labels.cells:
        known = f"c.{field} != none and " if labels.kind.optional else ""
        require = f"    require {known}c.{field} in [{', '.join(map(_quoted, played))}]\n"
    return _LABELLING.substitute(require=require, label=field, says=f'"Please decide case {{c}}. {says[1:]}')


def _periods(labels: InferredColumn, times: InferredColumn | None) -> Iterator[str]:
    """Windows of one size, which are named after their first day where that tells them apart."""
    count = min(sum(map(bool, labels.cells)), MAX_TASKS)
    windows = min(2 * round(count / _PERIOD / 2), _MOST_PERIODS) or 1
    starts = [count * index // windows for index in range(windows + 1)]
    names = [f"part_{index + 1}" for index in range(windows)]
    if times and times.kind.name.startswith("date"):
        days = sorted(str(day)[:10] for day, label in zip(times.cells, labels.cells, strict=True) if label)
        dated = [f"from_{days[start].replace('-', '_')}" for start in starts[:-1]]
        names = dated if len(set(dated)) == windows else names
    runs = [label for label, _ in groupby(filter(None, labels.cells))]
    if times or len(runs) > len(set(runs)):
        yield f"sampling = natural  # each row once, in order, up to {MAX_TASKS:,}"
    else:
        yield "sampling = shuffled  # the file is sorted by its label, so each row would give the next away"
    for name, (start, end) in zip(names, pairwise(starts), strict=True):
        tests = (end - start + 3) // 4
        yield f"window {name} {{ serve = {end - start - tests}; test = {tests} }}"


def _why_left_out(column: FileColumn) -> str:
    cause = f"a table has at most {MAX_FIELDS} fields"
    try:
        column.cells(Kind("text", optional=True))
    except BadCell as error:
        cause = str(error)
    return f"Left out `{column.title}`: {cause}"


def _named(columns: Sequence[InferredColumn]) -> dict[str, InferredColumn]:
    with_ids = next((column for column in columns if column.can_be_id), None)
    fields = {"id": with_ids} if with_ids else {}
    for found in columns:
        if found is not with_ids:
            name = "_".join(re.findall(r"[^\W_]+", column_key(found.column.title)))
            name = next(each for each in (name, f"column_{name}", "column") if is_name(each))
            fields[_unused(name, ["id", *fields])] = found
    return fields


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)


def _field_lines(fields: dict[str, InferredColumn], labels: InferredColumn | None) -> list[str]:
    width = max(map(len, fields), default=0) + 1
    keys = [column_key(found.column.title) for found in fields.values()]
    lines = []
    for name, found in fields.items():
        attributes = []
        if column_key(name) != column_key(found.column.title) or keys.count(column_key(name)) > 1:
            attributes.append(f"column = {_quoted(found.column.title)}")
        if found.kind.optional:
            attributes.append("optional = true")
        if found.column.rounded:
            attributes.append("rounded = true")
        if found is labels:
            attributes.append("shown = false")
        kind = "list(text)" if found.kind.item else found.kind.name
        if found.kind.members and found.remark:
            kind = f"choice({', '.join(map(_quoted, found.kind.members))})"
        line = f"field {name + ':':{width}} {'text' if name == 'id' else kind:8}"
        if attributes:
            line += f" {{ {'; '.join(attributes)} }}"
        lines.append(f"{line}  # {found.remark}" if found.remark else line.rstrip())
    return lines


def _example_policy(fields: dict[str, InferredColumn]) -> tuple[str, str]:
    """A limit on a column of numbers, and a step that changes it. Amounts suit best."""
    for wanted, (name, found) in product(("decimal", "integer"), fields.items()):
        values = {str(cell) for cell in found.cells if cell is not None}
        if found.kind.name == wanted and name != "id" and len(values) > 1:
            values = sorted(values, key=Decimal)
            first, second = values[(len(values) - 1) // 3], values[len(values) * 2 // 3]
            known = f"c.{name} != none and " if found.kind.optional else ""
            return _POLICY.substitute(first=first, known=known, field=name), f"set limit = {second}"
    return _NO_POLICY, ""


def _windows(rows: int, change: str, sampling: str) -> Iterator[str]:
    yield f"sampling = {sampling}  # each row once; `natural` keeps their order"
    tasks = min(rows, _MOST_TASKS)
    if not change or tasks < _FEWEST_FOR_A_CHANGE:
        yield f"window only {{ serve = {tasks // 2}; test = {tasks - tasks // 2} }}"
        return
    sizes = f"{{ serve = {tasks // 2 - tasks // 6}; test = {tasks // 6} }}"
    yield f"window first {sizes}"
    yield f"change {{ {change} }}     # the documents go on giving the first value"
    yield f"window second {sizes}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\{}])', r"\\\1", text).replace("\n", "\\n") + '"'
