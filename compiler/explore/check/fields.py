"""Checking fields, requirements, correlations and actions."""

from __future__ import annotations

from decimal import Decimal

from msgspec.structs import replace

from ...errors import closest
from ...language import attributes, syntax
from ...language.attributes import Attributes, Range, Text
from ...language.blocks import Block, Form, at_most
from ...language.descriptions import Described, Takes, expression
from ...language.diagnostics import spec_error
from ...language.ir import variables
from ...language.typecheck import Scope
from ...language.types import DECIMAL, FLAG, INTEGER, UNKNOWN, Type
from ...tables.field_types import exact_number
from ..episode import CaseField, Constraint, ExploreAction
from ..expressions import MAX_COST, cost, numeric_term
from ..model import CaseRequirement, CaseSpace
from ..population import completed, mixing

MAX_FIELDS = 64
MAX_ACTIONS = 16

_RESERVED = ("any", "true", "false")


class _Field(Attributes):
    typical: Range | None = None
    """Nine cases in ten lie evenly within this range, and the rest thin out towards the ends of the field's.
    By default, cases cover the field's range evenly."""
    about: Text = ""
    """What the agent is told that the field means."""
    unit: Text = ""
    """The unit that the agent is told."""


class _Action(Attributes):
    about: Text = ""
    """What the agent is told that the action does."""


NUMBER_TYPES = {
    "integer": Described("integer(0..30)", "A whole number within a range."),
    "decimal": Described("decimal(0..1)", "A number within a range, with at most two decimals."),
}
_A_FIELD = Takes("a field", names=("field",))

FIELD = Form(
    "field amount: decimal(0..100) { typical = 5..60 }",
    needs="name type",
    about="A number that each case has. Its range bounds every case and probe. The agent sees the fields in "
    f"a shuffled order. There are at most {MAX_FIELDS}.",
    attributes=_Field,
    parts={"type": Takes("a type", NUMBER_TYPES)},
)
REQUIRE = Form(
    'require low <= high "Why."',
    about="Holds for every case, and is enforced on probes. The reason is optional.",
    parts={"value": expression("a condition", "field")},
)
CORRELATE = Form(
    "correlate age with income = 0.5",
    needs="name link value",
    may="",
    about="The correlation of two fields, from -0.99 to 0.99, through a Gaussian copula.",
    parts={"name": _A_FIELD, "link": _A_FIELD},
)
ACTION = Form(
    'action approve { about = "Let it through" }',
    about=f"What the agent can do with a case. There are from 2 to {MAX_ACTIONS}, and the weakest comes "
    "first.",
    attributes=_Action,
)


def declared(block: Block, kind: str) -> list[str]:
    """The names declared with a kind, even badly or with the kind misspelt, so that no use is blamed too."""
    return [
        statement.name.id
        for statement in block.owner.body or ()
        if isinstance(statement, syntax.Declaration)
        and statement.name
        and (
            statement.kind.id == kind
            or (statement not in block.statements and closest(statement.kind.id, [kind]))
        )
    ]


def check_world(block: Block) -> tuple[CaseSpace, Scope]:
    """The world, without whatever is wrong in it, and the scope of expressions over its fields."""
    fields: list[CaseField] = []
    for declaration in at_most(MAX_FIELDS, block.all("field")):
        with block.report.gathering():
            fields.append(_field(Block(declaration, block.report)))
    types: dict[str, Type] = dict.fromkeys(declared(block, "field"), UNKNOWN)
    types |= {field.name: INTEGER if field.type == "integer" else DECIMAL for field in fields}
    scope = Scope(block.report, types)
    return CaseSpace(tuple(fields), _requirements(block, scope), _correlations(block, list(types))), scope


def _field(block: Block) -> CaseField:
    name, written, stated = block.owner.label, block.owner.type, block.read_or_default(_Field)
    assert written is not None
    if name.id in _RESERVED:
        raise spec_error(
            "duplicate", name.span, f"`{name.id}` has a meaning of its own", "Choose another name."
        )
    kind = written.function if isinstance(written, syntax.Call) else written
    if not (isinstance(kind, syntax.Name) and kind.id in NUMBER_TYPES):
        hint = "Write `integer(low..high)` or `decimal(low..high)`. A yes or no is `integer(0..1)`."
        raise spec_error(
            "wrong-type", kind.span, f"`{kind.span.text}` is not a type of field in explore", hint
        )
    if not (isinstance(written, syntax.Call) and len(written.written) == len(written.arguments) == 1):
        raise spec_error(
            "bad-arguments", written.span, f"`{kind.id}` needs one range", f"Write `{kind.id}(0..100)`."
        )
    whole = kind.id == "integer"
    low, high = attributes.bounds(written.arguments[0], lambda end: exact_number(end, kind.id))
    if low == high:
        hint = f"Give it room to vary: `{kind.id}({low}..{high + 10})`."
        raise spec_error(
            "empty-range", written.arguments[0].span, f"`{name.id}` can take only one value", hint
        )
    field = CaseField(
        name.id, "integer" if whole else "decimal", float(low), float(high), None, stated.about, stated.unit
    )
    if stated.typical:
        return replace(field, typical=read_typical(block.written["typical"].value, field))
    return field


def read_typical(node: syntax.Expr, field: CaseField) -> tuple[float, float]:
    """The range that holds most of a field's cases."""
    first, last = map(float, attributes.bounds(node, lambda end: exact_number(end, field.type)))
    if first < field.low or last > field.high:
        hint = f"Keep it within `{field.low:.15g}..{field.high:.15g}`, or widen the field's range."
        raise spec_error(
            "out-of-range", node.span, f"`typical` reaches outside the range of `{field.name}`", hint
        )
    if first == last and field.type == "decimal":
        hint = "Give the range that holds about 9 in 10 of the cases: `typical = low..high`."
        raise spec_error("empty-range", node.span, "`typical` is a single value", hint)
    return first, last


def _requirements(block: Block, scope: Scope) -> tuple[CaseRequirement, ...]:
    found: list[CaseRequirement] = []
    steps = 0
    for require in block.requires:
        with block.report.gathering():
            span, errors = require.condition.span, len(block.report)
            term = numeric_term(scope, require.condition, FLAG)
            if not variables(term) and len(block.report) == errors:
                hint = "A requirement ties fields together: `require declines <= attempts`."
                raise spec_error("constant", span, "this requirement reads no field", hint)
            message = attributes.text(require.message) if require.message else ""
            found.append(CaseRequirement(Constraint(term, span.text, message), span))
            steps += cost(term)
        if steps > MAX_COST:
            message = f"the requirements up to here take more than {MAX_COST:,} steps to evaluate"
            block.report.error("too-large", require.span, message, "Have fewer or shorter ones.")
            break
    return tuple(found)


def _correlations(block: Block, names: list[str]) -> dict[frozenset[str], float]:
    stated: dict[frozenset[str], float] = {}
    lines: list[syntax.Declaration] = []
    for line in at_most(4 * MAX_FIELDS, block.all("correlate")):
        with block.report.gathering():
            assert line.link and line.value
            pair = frozenset(
                attributes.one_of(end, names, "a field") for end in (line.label, line.link.target)
            )
            if len(pair) == 1:
                message = f"`{line.label.id}` is correlated with itself"
                raise spec_error("duplicate", line.link.target.span, message, "Name another field.")
            value = attributes.number(line.value)
            if abs(value) > Decimal("0.99"):
                hint = "Write a number from -0.99 to 0.99. To tie two fields exactly, `require` an equation."
                raise spec_error("out-of-range", line.value.span, f"a correlation cannot be {value}", hint)
            stated[pair] = float(value)
            lines.append(line)

    names = [name for name in names[:MAX_FIELDS] if any(name in pair for pair in stated)]
    if consistent := _consistent(names, stated):
        return consistent
    pairs = list(stated.items())
    for count, line in enumerate(lines, 1):
        if _consistent(names, dict(pairs[:count])) is None:
            related = [
                f"`{other.span.text}`"
                for other, (pair, _) in zip(lines[: count - 1], pairs, strict=False)
                if pair & pairs[count - 1][0]
            ]
            message = f"no population can have this correlation together with {' and '.join(related[:4])}"
            hint = (
                "Two fields that both follow a third must follow each other. Weaken one, or change its sign."
            )
            block.report.error("inconsistent", line.span, message, hint)
            break
    return {}


def _consistent(names: list[str], stated: dict[frozenset[str], float]) -> dict[frozenset[str], float] | None:
    """The correlations of all pairs. Unstated ones are 0 where that is possible, and otherwise implied."""
    if mixing(names, stated) is not None:
        return stated
    implied = completed(names, stated)
    return None if mixing(names, implied) is None else implied


def check_actions(block: Block) -> tuple[ExploreAction, ...]:
    """The actions, weakest first."""
    return tuple(
        ExploreAction(line.label.id, Block(line, block.report).read_or_default(_Action).about)
        for line in at_most(MAX_ACTIONS, block.all("action"), "Merge some.")
    )
