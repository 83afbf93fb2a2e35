"""The specs that `driftlab new` writes: a protocol's commented starter, or one around a user's file of cases.

For a file, each column gets the narrowest type that reads all of it, and a made-up rule is there to replace.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from string import Template

from ..eventlog.registry import protocols
from .errors import InputError, suggest
from .files import read_data, read_text
from .language.loader import is_below
from .language.parser import is_name, renamed
from .registry import compiler_of
from .tables.check import MAX_FIELDS
from .tables.columns import AmbiguousCell, BadCell, FileColumn, folded, totals_row
from .tables.from_file import read_rows
from .tables.rows import MAX_ID_LENGTH
from .tables.schema import Cell, Kind
from .tables.tabular import column_key, read_table

PROTOCOL = "serve"
"""That of the specs which are written around a file."""

_MOST_TASKS = 120
_FEWEST_FOR_A_CHANGE = 8

_SPEC = Template("""\
# A serve scenario over your own cases. The fields come from the file. The rest is an example to replace.
# `driftlab check` finds errors in this file, and `driftlab preview` shows the tasks beside the truth.

scenario $name: serve {
  role     = "You approve or refuse cases."
  verdicts = [refuse]                 # each is a tool that takes a reason

  # To give the agent your own handbook in place of a list of the rules:
  # document policy = file("handbook.md")

  # The agent can read every field. Remove any that gives the outcome away.
  table case {
    rows = file($path)
$fields
    field $done: flag = false         # not in the file: every row starts with this value
  }

  tool get_case: lookup(case)
  action approve(c: case) { set c.$done = true }

$policy

  task decide(c: case) { request = approve(c); says = "Please decide case {c}." }

  timeline {
    sampling = shuffled               # each row once; `natural` keeps the file's order
$windows
  }
}
""")
_POLICY = Template("""\
  param $declared = $first
  rule $rule: approve {
    when = $condition
    then = refuse
    says = "Refuse a case whose $field $relation {$param}."
  }""")
_NO_POLICY = '  # rule too_large: approve { when = c.amount > 100; then = refuse; says = "Not over 100." }'

_MOST_LABELS = 20
_ID_WORDS = re.compile(r"(?i)(\b|_)(id|no|nr|number|ref|reference|key|code)\b|#")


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


def starter_from(name: str, data: Path, folder: Path) -> str:
    """The text of a spec for the file `data`, to be saved in `folder`. Raises `InputError`."""
    table = read_table(str(data), read_data(data), ())
    path = Path(os.path.relpath(data, folder))
    if not is_below(folder, path) or any(part.startswith(".") for part in path.parts):
        raise InputError(
            f"{data}: a spec reads only files in its folder or below, and no hidden ones. Copy it there."
        )
    rows = read_rows(str(data), table)
    titles = table.header or [key for row in rows for key in row.values]
    columns = [FileColumn(rows, key, title) for key, title in {t.casefold(): t for t in titles}.items()]
    typed = [found for found in map(infer, columns[: MAX_FIELDS - 1]) if found]
    fields = _named(typed)
    lines = _field_lines(fields)
    read = {found.column.key for found in typed}
    lines += (f"    # {_why_left_out(column)}" for column in columns if column.key not in read)
    if total := totals_row(rows, (each.cells for each in typed if each.kind.name in ("integer", "decimal"))):
        lines.append(f"    # {' '.join(total.split())}. If it is one, remove it from the file.")
    policy, change = _example_policy(fields)
    return _SPEC.substitute(
        name=name,
        path=_quoted(path.as_posix()),
        fields="\n".join(lines),
        done=_unused("approved", list(fields)),
        policy=policy,
        windows="\n".join(f"    {line}" for line in _windows(len(rows), change)),
    )


def _why_left_out(column: FileColumn) -> str:
    cause = f"a table has at most {MAX_FIELDS} fields"
    try:
        column.cells(Kind("text", optional=True))
    except BadCell as error:
        cause = str(error)
    return " ".join(f"Left out `{column.title}`: {cause}".split())  # A comment must stay on one line.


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


def _field_lines(fields: dict[str, InferredColumn]) -> list[str]:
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
        kind = "list(text)" if found.kind.item else found.kind.name
        if found.kind.members and found.remark:
            kind = f"choice({', '.join(map(_quoted, found.kind.members))})"
        line = f"    field {name + ':':{width}} {'text' if name == 'id' else kind:8}"
        if attributes:
            line += f" {{ {'; '.join(attributes)} }}"
        lines.append(f"{line}  # {found.remark}" if found.remark else line.rstrip())
    return lines


def _example_policy(fields: dict[str, InferredColumn]) -> tuple[str, str]:
    """A rule on the column that best suits one, and a step that changes it. Amounts suit best."""
    for wanted in ("decimal", "integer", "choice"):
        for name, found in fields.items():
            values = sorted({str(cell) for cell in found.cells if cell is not None})
            if found.kind.name != wanted or name == "id" or len(values) < 2:
                continue
            if wanted == "choice":
                param, rule, relation, condition = "barred", "barred_kind", "is", f"c.{name} == barred"
                first, second = map(_quoted, values[:2])
                declared = f"barred: choice({', '.join(map(_quoted, values))})"
            else:
                param, rule, relation, condition = "limit", "over_limit", "is above", f"c.{name} > limit"
                values.sort(key=Decimal)
                first, second = values[(len(values) - 1) // 3], values[len(values) * 2 // 3]
                declared = param
            if found.kind.optional:
                condition = f"c.{name} != none and {condition}"
            policy = _POLICY.substitute(
                declared=declared,
                param=param,
                rule=rule,
                field=name,
                relation=relation,
                condition=condition,
                first=first,
            )
            return policy, f"set {param} = {second}"
    return _NO_POLICY, ""


def _windows(rows: int, change: str) -> Iterator[str]:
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


@dataclass(frozen=True)
class InferredColumn:
    column: FileColumn
    kind: Kind
    cells: list[Cell]
    remark: str = ""
    """What the author should know of the choice."""

    @property
    def can_be_id(self) -> bool:
        """Whether its values look like ids, and are all there and different."""
        has_id_title = _ID_WORDS.search(self.column.title) is not None
        texts = [row.values.get(self.column.key) for row in self.column.rows]
        if self.kind.name not in ("text", "integer") or self.kind.optional or self.remark:
            return False
        pattern = re.compile(rf"[\w/#-][\w/#.-]{{0,{MAX_ID_LENGTH - 1}}}")
        ids = {text.strip() for text in texts if isinstance(text, str) and pattern.fullmatch(text.strip())}
        are_codes = self.kind.name == "text" and all(re.search(r"\d", id) for id in ids)
        return len(ids) == len(texts) and (has_id_title or are_codes)


def infer(column: FileColumn) -> InferredColumn | None:
    """None if no type can hold it. A column that has two readings stays text, with a remark."""
    as_text = _read(column, Kind("text"))
    if as_text is None:
        return _read(column, Kind("list", item=Kind("text")))
    texts = {str(cell) for cell in as_text.cells if cell is not None}
    is_code = any(re.fullmatch(r"0\d+|\+\d[\d ]{6,}|[A-Z]{3}[- ]\d+", text) for text in texts)
    if is_code or not texts:
        return as_text
    # `decimal` comes before `integer`, which would take `1.250` for a thousand and more.
    for name in ("decimal", "flag", "date", "datetime"):
        try:
            found = _read(column, Kind(name))
        except AmbiguousCell as error:
            first, second = error.formats
            remark = f'two readings: make it a {name} with format = "{first}" or "{second}"'
            return InferredColumn(column, as_text.kind, as_text.cells, remark)
        if found and any(cell is not None for cell in found.cells):
            return _narrowed(found, texts)
    return _as_choice(column, as_text.cells) or _as_rounded(column) or as_text


def _read(column: FileColumn, kind: Kind) -> InferredColumn | None:
    """The column as a kind, which is made optional if it must be. Raises `AmbiguousCell`."""
    try:
        cells = column.cells(Kind(kind.name, kind.members, item=kind.item, optional=not kind.item))
    except AmbiguousCell:
        raise
    except BadCell:
        return None
    return InferredColumn(
        column, Kind(kind.name, kind.members, item=kind.item, optional=None in cells), cells
    )


def _narrowed(found: InferredColumn, texts: set[str]) -> InferredColumn:
    has_places = any(re.search(r"[.,]\d\d?(?!\d)", text) for text in texts)
    if found.kind.name == "decimal" and not has_places:
        return _read(found.column, Kind("integer")) or found
    return found


def _as_choice(column: FileColumn, cells: list[Cell]) -> InferredColumn | None:
    texts = [text for text, _ in Counter(str(cell) for cell in cells if cell).most_common()]
    labels = {folded(text): text for text in reversed(texts)}  # each as it is most often spelt
    if len(labels) > min(_MOST_LABELS, len(column.rows) / 2) or max(map(len, texts)) > MAX_ID_LENGTH:
        return None
    found = _read(column, Kind("choice", tuple(sorted(labels.values()))))
    if found and len(labels) < len(texts):
        return InferredColumn(
            column, found.kind, found.cells, "listed, since the file spells some in several ways"
        )
    return found


def _as_rounded(column: FileColumn) -> InferredColumn | None:
    found = _read(FileColumn(column.rows, column.key, column.title, rounded=True), Kind("decimal"))
    if found is None or all(cell is None for cell in found.cells):
        return None
    return InferredColumn(found.column, found.kind, found.cells, "has more than two decimal places")
