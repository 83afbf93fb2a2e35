"""Checks `task` and `phrase` declarations, with the functions that only requests and wordings have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Annotated

from msgspec import structs

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Bounds, Expression, Share, whole_range
from ...language.blocks import Block, Form
from ...language.descriptions import Described, Takes, expression
from ...language.diagnostics import Span, spec_error
from ...language.ir import Term
from ...language.typecheck import DescribedFunction, Scope, Typed, is_tested
from ...tables import field_types
from ...tables.catalog import OneOf, RowRequirement, TablePlan
from ...tables.check import learn_words, membership, of_row, read_one_of
from ...tables.schema import Kind, Table, TableField
from ..episode import ActionParameter, Pitch, TaskKind
from ..model import Phrase, TaskPlan
from .actions import CALL, Signature, distinct_parameters, read_parameters
from .constants import arguments_of, serve_expression
from .rules import Vocabulary
from .tastes import ServeMechanism

MAX_WORDINGS = 60
_LINE = types.Simple("a line of a request")


def check_request(node: syntax.Expr, scope: Scope) -> Term:
    """A term that gives lines of alternatives. `scope` has the actions among its functions."""
    forms = {name: check for name, check in _SEVERAL_LINES.items() if name not in scope.functions}
    scope = replace(scope, functions={**scope.functions, **forms, **_ALTERNATIVES})
    if not (isinstance(node, syntax.Call) and node.function.id in forms):
        return ir.Items((scope.check(_as_line(node), _LINE),))
    match _arguments(node):
        case [syntax.Comprehension() as lines]:
            return scope.list_of(replace(lines, item=_as_line(lines.item)), _LINE).term
        case lines:
            return ir.Items(tuple(scope.check(_as_line(line), _LINE) for line in lines))


def is_ordered(request: syntax.Expr | None, actions: Mapping[str, Signature]) -> bool:
    """An action may be called `in_order`, since that had no meaning at first."""
    return field_types.is_call(request, "in_order") and "in_order" not in actions


def _as_line(node: syntax.Expr) -> syntax.Expr:
    """A plain call is a line with one alternative."""
    if field_types.is_call(node, "first_of"):
        return node
    return syntax.Call(node.span, syntax.Name(node.span, "first_of"), (node,))


def _arguments(node: syntax.Call) -> Sequence[syntax.Expr]:
    name = node.function.id
    if node.keywords or not node.arguments:
        hint = f"Write `{name}(a, b, …)`."
        raise spec_error("bad-arguments", node.span, f"`{name}` cannot take these", hint)
    only = node.arguments[0]
    return only.items if len(node.arguments) == 1 and isinstance(only, syntax.ListLiteral) else node.arguments


def _first_of(scope: Scope, node: syntax.Call) -> Typed:
    match _arguments(node):
        case [syntax.Comprehension() as calls]:
            return Typed(scope.list_of(calls, CALL).term, _LINE)
        case calls:
            return Typed(ir.Items(tuple(scope.check(call, CALL) for call in calls)), _LINE)


def _nested_lines(scope: Scope, node: syntax.Call) -> Typed:
    hint = "Make it the whole request. Each of its lines can be a `first_of`."
    raise spec_error(
        "misplaced", node.function.span, f"`{node.function.id}` cannot appear inside a request", hint
    )


def _allowed(scope: Scope, node: syntax.Call) -> Typed:
    (call,) = arguments_of(node, "allowed(action(…))", "one call")
    return Typed(ir.Host("allowed", (scope.check(call, CALL),)), types.FLAG)


def _wordings(nodes: Sequence[syntax.Expr], at: syntax.Expr, scope: Scope) -> Term:
    """One of some texts, each as likely as the next. Only the one that is chosen is evaluated."""
    if not 0 < len(nodes) <= MAX_WORDINGS:
        hint = f"Give from 1 to {MAX_WORDINGS}. `either(…)` in a hole varies them further."
        raise spec_error("out-of-range", at.span, f"there are {len(nodes)} wordings here", hint)
    *others, term = (ir.Text((scope.infer(node, types.TEXT).term,)) for node in nodes)
    # With n texts left, the first is taken one time in n, which makes all equally likely.
    for left, text in enumerate(reversed(others), 2):
        term = ir.If(ir.Host("one_in", (ir.Const(left),)), text, term)
    return term


def _either(scope: Scope, node: syntax.Call) -> Typed:
    return Typed(_wordings(_arguments(node), node, scope), types.TEXT)


def _join(scope: Scope, node: syntax.Call) -> Typed:
    items, separator = arguments_of(node, 'join(items, " and ")', "a list", "a text")
    return Typed(ir.Host("join", (scope.list_of(items).term, scope.check(separator, types.TEXT))), types.TEXT)


def _phrase_call(phrase: Signature, scope: Scope, node: syntax.Call) -> Typed:
    return Typed(ir.Host("phrase", phrase.arguments(scope, node)), types.TEXT)


def check_says(node: syntax.Expr, scope: Scope, phrases: Mapping[str, Signature]) -> Term:
    calls = {name: partial(_phrase_call, phrase) for name, phrase in phrases.items()}
    scope = replace(scope, functions={**WORDING_FUNCTIONS, **calls})
    return _wordings(node.items if isinstance(node, syntax.ListLiteral) else (node,), node, scope)


_SEVERAL_LINES = {
    "each_of": DescribedFunction(
        "each_of(a(x), b(y))",
        "Handle every line, each judged on the state at the task's start. A line can be a `first_of`. Like "
        "`first_of` and `in_order`, it also takes a comprehension.",
        _nested_lines,
    ),
    "in_order": DescribedFunction(
        "in_order(a(x), b(x))",
        "Handle every line, each judged on the state that the earlier ones left. The arguments are those of "
        "the task's start.",
        _nested_lines,
    ),
}
_ALTERNATIVES = {
    "first_of": DescribedFunction(
        "first_of(a(x), b(x))",
        "Make the first call that is allowed. If there is none, give the first one's verdict, with the "
        "reason of any alternative that got this verdict.",
        _first_of,
    )
}
REQUEST_FUNCTIONS = _ALTERNATIVES | _SEVERAL_LINES
ANSWER_FUNCTIONS = {
    "allowed": DescribedFunction("allowed(cancel(o))", "Whether the policy in force allows a call.", _allowed)
}
WORDING_FUNCTIONS = {
    "either": DescribedFunction('either("Hi", "Hello")', "One of the texts, picked at random.", _either),
    "join": DescribedFunction('join(items, " and ")', "A list's items, with this text between them.", _join),
}


def check_request_params(
    request: Term, params: Mapping[str, types.Type], actions: Mapping[str, Signature], span: Span
) -> None:
    """A request has the same calls on the same rows under every policy, since its text cannot follow one."""
    for name in _read_outside_values(request, actions):
        if name in params:
            message = f"the param `{name}` would decide which calls are asked for, or on which rows"
            hint = "In a request, a param can only be part of an argument that is not a row. Write a rule."
            raise spec_error("misplaced", span, message, hint)


def _read_outside_values(term: Term, actions: Mapping[str, Signature]) -> Iterator[str]:
    parts = ir.children(term)
    match term:
        case ir.Var(name):
            yield name
        case ir.Host("call", (ir.Const(str(action)), *arguments)):
            wanted = actions[action].parameters.values()
            parts = (argument for argument, kind in zip(arguments, wanted, strict=False) if _has_rows(kind))
    for part in parts:
        yield from _read_outside_values(part, actions)


def _has_rows(kind: types.Type) -> bool:
    kind = types.required(kind)
    return _has_rows(kind.item) if isinstance(kind, types.ListOf) else isinstance(kind, types.RowOf)


_WORDINGS = serve_expression("text, or a list of wordings", "phrase", functions=WORDING_FUNCTIONS)
_REQUEST = serve_expression("a request", "action", "param", functions=REQUEST_FUNCTIONS)
_ANSWER = serve_expression("an expression", "param", "action", functions=ANSWER_FUNCTIONS)
_MISSING = Described(
    "missing(order)",
    "A row that is sampled like any other, so that the text can give its id or its fields, but is left out "
    "of the tables.",
)


class _TaskAttributes(Attributes):
    says: Annotated[Expression, _WORDINGS]
    """What the agent is told. In braces, a row is written as its id, and a list as its items with commas."""
    request: Annotated[Expression, _REQUEST] | None = None
    """The calls that are asked for. The agent must make a call if it is allowed, and otherwise give the
    rule's verdict and reason. Arguments other than rows can read params, which a document must give."""
    answer: Annotated[Expression, _ANSWER] | None = None
    """The number, flag, word, text, date or row that the agent must give. It can read params, which a
    document must give, and can be combined with a `request`. A choice or flag from a file with
    `shown = false` is a label, which needs no rules."""
    outcome: Annotated[Expression, Takes("`verdict(reason)`", names=("verdicts", "reasons"))] | None = None
    """The correct verdict under every policy. The task needs a `missing(table)` parameter, or `because`."""
    because: Annotated[Expression, serve_expression("text", "param")] | None = None
    """Why the task gets its `outcome`. The documents print it."""
    judge: Annotated[Expression, expression("`mechanism(row)`", "mechanism")] | None = None
    """The agent must write a pitch for the row, which is scored by the mechanism's profile in force."""
    length: Annotated[Bounds, whole_range(1, 10_000)] = Bounds(Decimal(40), Decimal(80))
    """How many words a pitch should have."""
    share: Share | None = None
    """The weight of this kind of task within each class. Kinds without one divide the rest. A kind that
    no hidden rule affects stays rare, and tests favour the kinds that the last change affects."""


_REQUIRE = Form(
    "require count(o.items) > 1",
    about="A condition that the task's sampled parameters must meet.",
    parts={"value": serve_expression("a condition")},
)
TASK = Form(
    'task cancel(o: order) { request = cancel(o); says = "…" }',
    needs="name body",
    may="parameters",
    about="A kind of task, which asks for a `request`, an `answer`, an `outcome` or a pitch to `judge`. A "
    "parameter has any type that a field can be sampled from, but `many`.",
    attributes=_TaskAttributes,
    forms={"require": _REQUIRE},
    parts={"parameters": Takes("a type", field_types.TYPES | {"missing": _MISSING}, ("table",))},
)
PHRASE = Form(
    'phrase hello(c: customer) = ["I am {c.name}.", "…"]',
    needs="name value",
    may="parameters",
    about="A named piece of wording, to use in braces in a task's `says`. It cannot use another phrase.",
    parts={
        "parameters": field_types.A_TYPE,
        "value": serve_expression(_WORDINGS.what, functions=WORDING_FUNCTIONS),
    },
)


@dataclass(frozen=True)
class TaskContext:
    """What a task can name. A mechanism with an error in it is None."""

    scope: Scope
    tables: Mapping[str, TablePlan]
    params: Mapping[str, types.Type]
    actions: Mapping[str, Signature]
    phrases: Mapping[str, Signature]
    mechanisms: Mapping[str, ServeMechanism | None]
    vocabulary: Vocabulary
    revealed: set[str]
    """The fields that a `find`, an action or a phrase reads, by name. An agent may come to know them."""


def check_phrase(declaration: syntax.Declaration, scope: Scope) -> tuple[Signature, Phrase]:
    """A phrase cannot use another, so rendering a task's text always terminates."""
    assert declaration.value is not None
    signature, _ = read_parameters(declaration, scope)
    text: Term = ir.Const("")
    with scope.report.gathering():
        text = check_says(declaration.value, scope.having(signature.parameters), {})
    return signature, Phrase(tuple(signature.parameters), text)


class _Arguments:
    """A task's parameters, as the fields of a table."""

    def __init__(self, declaration: syntax.Declaration, context: TaskContext) -> None:
        self._scope = context.scope
        self.plan = TablePlan(Table(declaration.title, "", ()), declaration.label.span)
        self.parameters: list[ActionParameter] = []
        self.missing: dict[str, str] = {}
        self.present: dict[str, types.Type] = {}
        for parameter in distinct_parameters(declaration, context.scope.having(context.params)):
            self.present[parameter.name.id] = types.UNKNOWN
            self.plan.spans[parameter.name.id] = parameter.name.span
            with self._scope.report.gathering():
                self._read(parameter.name.id, parameter.type)
        fields = tuple(TableField(parameter.name, parameter.kind) for parameter in self.parameters)
        self.plan.table = Table(declaration.title, "", fields)

    def _read(self, name: str, node: syntax.Expr) -> None:
        if isinstance(node, syntax.Call) and node.function.id == "missing":
            (table,) = arguments_of(node, "missing(order)", "a table")
            self.missing[name] = attributes.one_of(table, self._scope.tables, "a table")
            self.parameters.append(ActionParameter(name, Kind("row", table=self.missing[name])))
            del self.present[name]
            return
        field_types.refuse_many(node)
        if field_types.is_call(node, "one_of"):
            earlier = {other: kind for other, kind in self.present.items() if other != name}
            declared = read_one_of(node, self._scope.having(earlier))
        else:
            declared = field_types.read_type(node, self._scope.tables)
        if declared is None:
            return
        if declared.domain is None:
            example = field_types.EXAMPLES["words" if declared.kind.name == "text" else declared.kind.name]
            hint = f"Say what to sample, as in `{example}`."
            raise spec_error("missing", node.span, f"`{name}` has nothing to be sampled from", hint)
        learn_words(self._scope, declared.kind)
        self.present[name] = field_types.type_of(declared.kind)
        self.plan.domains[name] = declared.domain
        self.parameters.append(ActionParameter(name, declared.kind))
        if isinstance(declared.domain, OneOf):
            self.plan.requirements.append(membership(name, declared.domain, node.span))


def check_task(declaration: syntax.Declaration, context: TaskContext) -> TaskPlan:
    """Params are in scope only for the request and the answer: what is asked never depends on the policy."""
    report = context.scope.report
    block = Block(declaration, report, TASK.forms)
    arguments = _Arguments(declaration, context)
    scope, names = context.scope.having(arguments.present), list(arguments.plan.spans)
    for require in block.requires:
        condition = scope.check(require.condition, types.FLAG)
        arguments.plan.requirements.append(RowRequirement(of_row(condition, names), require.condition.span))
        scope = scope.assuming(condition)
    given = block.read(_TaskAttributes)
    absent = {name: types.RowOf(table) for name, table in arguments.missing.items()}
    says = of_row(check_says(given.says, scope.having(absent), context.phrases), names)
    _check_combination(block, bool(arguments.missing))
    ordered = is_ordered(given.request, context.actions)
    kind = TaskKind(declaration.label.id, tuple(arguments.parameters), ordered=ordered)
    with report.gathering():
        kind = _kind(kind, given, scope, context)
    kind = _with_labels(kind, context.revealed | fields_read(says), context.tables)
    because = given.because and context.scope.having(context.params).check(given.because, types.TEXT)
    composed = kind.ordered or any(field_types.is_call(given.request, f) for f in ("first_of", "each_of"))
    single = given.request is not None and not composed
    return TaskPlan(
        kind, arguments.plan, arguments.missing, says, given.says.span, given.share, because, single
    )


def fields_read(*parts: object) -> set[str]:
    return {part.field for term in ir.terms_in(parts) for part in ir.walk(term) if isinstance(part, ir.Get)}


def _with_labels(kind: TaskKind, revealed: set[str], tables: Mapping[str, TablePlan]) -> TaskKind:
    """An answer is a label if it is just a column of a file, which neither a tool nor the text shows."""
    term = kind.answer
    if isinstance(term, ir.Apply) and is_tested(term):
        term = term.arguments[0]
    if kind.request or not kind.answer_kind or not isinstance(term, ir.Get):
        return kind
    subjects = (tables.get(p.kind.table) for p in kind.parameters if ir.Var(p.name) == term.row)
    fields = (field for plan in subjects if plan and plan.file for field in plan.table.fields)
    if term.field in revealed or not any(
        f.name == term.field and not (f.shown or f.computed) for f in fields
    ):
        return kind
    labels = (False, True) if kind.answer_kind.name == "flag" else kind.answer_kind.members
    return structs.replace(kind, answer=term, labels=labels)


def _check_combination(block: Block, has_missing: bool) -> None:
    written, label = block.written, block.owner.label
    goals = [name for name in written if name in ("request", "answer", "outcome", "judge")]
    if not goals:
        hint = "Add `request`, `answer`, `outcome` or `judge`."
        raise spec_error("missing", label.span, f"`{label.id}` asks for nothing", hint)
    if len(goals) > 1 and set(goals) != {"request", "answer"}:
        message = f"a task cannot have all of `{'`, `'.join(goals)}`"
        hint = "Only `request` and `answer` go together."
        raise spec_error("misplaced", written[goals[-1]].name.span, message, hint)
    for extra, goal in (("because", "outcome"), ("length", "judge")):
        if extra in written and goal not in written:
            raise spec_error(
                "misplaced", written[extra].name.span, f"`{extra}` goes with `{goal}`", "Remove it."
            )
    if has_missing and goals != ["outcome"]:
        hint = "Write `outcome = verdict(reason)` instead."
        message = f"a task on a missing row cannot have `{goals[0]}`"
        raise spec_error("misplaced", written[goals[0]].name.span, message, hint)
    if goals == ["outcome"] and not has_missing and "because" not in written:
        message = f"the documents do not say why `{label.id}` gets this outcome"
        raise spec_error("undocumented", label.span, message, 'Add `because = "…"`, which they will print.')


def _kind(kind: TaskKind, given: _TaskAttributes, scope: Scope, context: TaskContext) -> TaskKind:
    if given.outcome:
        return structs.replace(kind, refusal=read_refusal(given.outcome, context.vocabulary))
    if given.judge:
        return structs.replace(kind, pitch=_pitch(given.judge, given.length, scope, context))
    scope, request = replace(scope.having(context.params), functions=context.actions), None
    if given.request:
        request = check_request(given.request, scope)
        check_request_params(request, context.params, context.actions, given.request.span)
    if given.answer is None:
        return structs.replace(kind, request=request)
    scope = replace(scope, functions={**context.actions, **ANSWER_FUNCTIONS})
    answer, found = scope.infer(given.answer)
    answer_kind = field_types.kind_of(found)
    if found != types.UNKNOWN and (answer_kind is None or answer_kind.item or answer_kind.optional):
        hint = "Ask for one number, flag, word, text, date or row."
        raise spec_error("wrong-type", given.answer.span, f"an answer cannot be {found}", hint)
    return structs.replace(kind, request=request, answer=answer, answer_kind=answer_kind)


def read_refusal(node: syntax.Expr, vocabulary: Vocabulary) -> tuple[str, str]:
    """`verdict(reason)`."""
    if not isinstance(node, syntax.Call) or len(node.written) != 1 or node.keywords:
        message = f"expected a verdict with its reason, found `{node.span.text[:60]}`"
        raise spec_error("wrong-type", node.span, message, "Write `verdict(reason)`.")
    return vocabulary.verdict(node.function), vocabulary.reason(attributes.word(node.arguments[0]))


def _pitch(node: syntax.Expr, length: Bounds, scope: Scope, context: TaskContext) -> Pitch | None:
    if not isinstance(node, syntax.Call) or len(node.written) != 1 or node.keywords:
        message = f"expected a mechanism and a row, found `{node.span.text[:60]}`"
        raise spec_error("wrong-type", node.span, message, "Write `judge = mechanism(row)`.")
    name = attributes.one_of(node.function, context.mechanisms, "a mechanism")
    mechanism = context.mechanisms[name]
    if mechanism is None:
        return None
    subject = scope.check(node.arguments[0], types.RowOf(mechanism.table))
    return Pitch(name, subject, (int(length.low), int(length.high)))
