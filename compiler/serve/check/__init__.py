"""Checks a serve scenario. Most kinds of declaration have their forms and checks in a module beside this."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Annotated, TypeVar

from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Expression, Flag, Positive, Share, Words, reader, whole_number
from ...language.blocks import Block, Form, at_most
from ...language.descriptions import Takes
from ...language.diagnostics import Report, spec_error
from ...language.evaluate import needing_value
from ...language.library import BUILT_IN, FILE
from ...tables.check import TABLE, check_tables
from ...tables.dependencies import check_structure
from ...timeline.feedback import FEEDBACK, check_feedback
from ..episode import Hidden, PolicyState, TasteProfile, Visible
from ..model import QUOTAS, PolicyStart, ServeBounds, ServePlan, TaskPlan
from ..sample.timeline import check_wording, sample_timeline
from ..world.documents import POLICY, REQUESTS, write_documents
from ..world.policy import Policy
from .actions import TOOL, check_action, check_tool, check_tool_names
from .body import ACTION
from .constants import CONSTANT, check_constants, check_role, check_today, serve_expression, with_today
from .examples import EXAMPLE, check_example
from .given import with_given_tasks
from .rules import PARAM, RULE, Vocabulary, check_param, check_rule
from .scenario import ServeScenario
from .tasks import PHRASE, TASK, TaskContext, check_phrase, check_task, fields_read
from .tastes import MECHANISM, check_mechanism
from .timeline import TIMELINE, PolicyVocabulary, ServeTimeline, check_timeline
from .work import check_work

_A_DATE = Takes("a date, with a time or without", {name: BUILT_IN[name] for name in ("date", "datetime")})

MAX_DECLARATIONS = 200
"""Of each kind."""
T = TypeVar("T")


def _label(node: syntax.Expr) -> str:
    return node.id if isinstance(node, syntax.Name) else attributes.text(node)


class ServeAttributes(Attributes):
    role: Annotated[Expression, Takes("text", names=("today",))] | None = None
    """The text that tells the agent who it is. A scenario that is played must have one."""
    today: Annotated[Expression, _A_DATE] | None = None
    """The current date. Expressions can read it as `today`, and `role` can contain `{today}`. If neither the
    role nor a document gives that date, a sentence with it is added to the role."""
    domain: Annotated[str, reader(_label, "text or a name")] = ""
    """A label to break scores down by."""
    level: Positive | None = None
    """Another such label, for how hard the scenario is."""
    episodes: Positive = 1
    """How many streams to compile unless a dataset or `--episodes` gives a number."""
    verdicts: Words = ()
    """The ways to turn a request down, such as `[deny, escalate]`. Each becomes a tool."""
    reasons: Words | None = None
    """The public reason codes, which may include unused ones. By default, they are every reason that a rule
    or a task gives."""
    tasks: Annotated[Expression, Takes("a file", FILE)] | None = None
    """A file of given tasks, which takes the place of the `task` declarations, inherited ones too."""


class DocumentAttributes(Attributes):
    sections: Flag = False
    """Splits the document at its `## ` headings. `read_docs` then lists them, and takes `doc` and `section`
    to give one."""


class CertificateAttributes(Attributes):
    constant: Share | None = None
    """The largest share of the test tasks, rounded up, that one constant answer may get right. By default it
    may expect 80%, on average over the two timelines."""
    evidence: Annotated[int, whole_number(0, 100)] = 1
    """How many of a window's serving tasks each hidden component that it tests must decide alone. 0 drops
    this check, and the one that serving tasks lie on both sides of a hidden limit."""


_DOCUMENT = Form(
    'document workflow = "…"',
    needs="name value",
    about="Text that the agent can read, and that never changes. Expressions in braces give the documented "
    "values of params, but text from a file is used unchanged. The one called `policy` takes the place of "
    "the list of rules that the compiler would write.",
    attributes=DocumentAttributes,
    parts={"value": serve_expression("text, or a file", "param", functions=FILE)},
)
_CERTIFICATE = Form(
    "certificate { constant = 60% }",
    needs="body",
    about="The bounds that a stream must meet, or the compiler rejects it.",
    attributes=CertificateAttributes,
)
SCENARIO = Form(
    "scenario name: serve { … }",
    about="The agent works through a stream of tasks with tools, and learns only a score after each. Its "
    "documents are out of date, and the real policy changes between windows.",
    attributes=ServeAttributes,
    forms={
        "table": TABLE,
        "let": CONSTANT,
        "tool": TOOL,
        "action": ACTION,
        "param": PARAM,
        "document": _DOCUMENT,
        "rule": RULE,
        "mechanism": MECHANISM,
        "phrase": PHRASE,
        "task": TASK,
        "certificate": _CERTIFICATE,
        "feedback": FEEDBACK,
        "timeline": TIMELINE,
        "example": EXAMPLE,
    },
)


def check(scenario: syntax.Declaration, report: Report) -> ServeScenario | None:
    """The checked scenario. None if it has errors, which go to the report, or is only a base."""
    block = Block(scenario, report, SCENARIO.forms)
    for kind in SCENARIO.forms:
        at_most(MAX_DECLARATIONS, block.all(kind))
    return _Checker(block).scenario()


def check_base(scenario: syntax.Declaration) -> tuple[Visible, dict[str, tuple[TasteProfile, ...]]]:
    """The world and the profiles of a scenario that has no timeline, for an importer to give tasks to."""
    report = Report()
    checker = _Checker(Block(scenario, report, SCENARIO.forms))
    report.raise_if_any()
    return checker.visible([]), checker.profiles()


class _Checker:
    """Declarations by kind, each checked once those that it can name are. One with an error is None."""

    def __init__(self, block: Block) -> None:
        self._block, self._report = block, block.report
        self._is_base = not any(
            isinstance(s, syntax.Declaration) and s.kind.id == "timeline" for s in block.owner.body or ()
        )
        self._given, self._vocabulary = self._attributes()
        self._today = check_today(self._given.today, self._report)
        self._constants = check_constants(block.all("let"), self._today, self._report)
        self._role = check_role(self._given.role, self._today, self._report)
        params = [param.label.id for param in block.all("param")]
        catalog = self._catalog = check_tables(block.all("table"), self._report, self._constants, params)
        callables = [declaration.label for kind in ("tool", "action") for declaration in block.all(kind)]
        check_tool_names([*self._given.verdicts, *callables], self._report)
        self._tools = self._each("tool", lambda tool: check_tool(tool, catalog))
        self._params = self._each("param", lambda param: check_param(param, catalog.scope))
        self._types = {name: p.type if p else types.UNKNOWN for name, p in self._params.items()}
        self._actions = _valid(self._each("action", lambda each: check_action(each, catalog, self._types)))
        self._signatures = {name: signature for name, (signature, _) in self._actions.items()}
        scope = self._scope = catalog.scope.having(self._types)
        self._check_shadowing()
        self._has_own_policy = any(document.label.id == POLICY for document in block.all("document"))
        self._rules = self._each(
            "rule",
            lambda r: check_rule(
                r, scope, self._signatures, self._vocabulary, needs_says=not self._has_own_policy
            ),
        )
        self._sectioned: set[str] = set()
        self._documents = self._each("document", self._document)
        self._mechanisms = self._each("mechanism", lambda mechanism: check_mechanism(mechanism, catalog))
        self._phrases = _valid(self._each("phrase", lambda phrase: check_phrase(phrase, catalog.scope)))
        phrases = {name: signature for name, (signature, _) in self._phrases.items()}
        revealed = {key for tool in _valid(self._tools).values() for key in tool.keys}
        revealed |= fields_read(*self._actions.values(), *(each.text for _, each in self._phrases.values()))
        context = TaskContext(
            catalog.scope,
            catalog.plans,
            self._types,
            self._signatures,
            phrases,
            self._mechanisms,
            self._vocabulary,
            revealed,
        )
        self._tasks = self._each("task", lambda task: check_task(task, context))
        self._bounds = self._certificate()
        self._feedback = check_feedback(block)

    def scenario(self) -> ServeScenario | None:
        names = PolicyVocabulary(
            self._catalog.scope,
            self._types,
            list(self._rules),
            {name: [p.name for p in m.profiles] for name, m in _valid(self._mechanisms).items()},
            [name for name, param in self._params.items() if param is None or param.prior],
        )
        timeline = self._timeline(names)
        windows = timeline and [window.name for window in timeline.windows]
        examples = self._each(
            "example",
            lambda e: check_example(
                e, self._block.owner, self._catalog, self._signatures, self._vocabulary, windows
            ),
        )
        if not self._is_base and not self._report:
            self._check_whole()
        if timeline is None or self._report:
            return None
        plan = sample_timeline(self._plan(timeline), random.Random(0))
        check_structure(plan.plans)
        check_work(plan)
        for task in (task for task in plan.tasks.values() if task.kind.labels and plan.sampling == QUOTAS):
            message = f"the answer of `{task.kind.name}` is a label, so no rows can be picked to meet quotas"
            self._report.error("misplaced", task.arguments.span, message, "Add `sampling = natural`.")
        check_wording(plan, plan.hidden)
        if self._given.tasks:
            plan = with_given_tasks(plan, self._given.tasks, self._vocabulary.reasons, self._report)
        return ServeScenario(
            plan,
            self._given.episodes,
            tuple(_valid(examples).values()),
            names,
            self._feedback,
            frozenset(self._sectioned),
        )

    def _each(self, kind: str, check: Callable[[syntax.Declaration], T]) -> dict[str, T | None]:
        checked: dict[str, T | None] = {}
        for declaration in self._block.all(kind):
            checked[declaration.label.id] = None
            with self._report.gathering():
                checked[declaration.label.id] = check(declaration)
        return checked

    def _attributes(self) -> tuple[ServeAttributes, Vocabulary]:
        with self._report.gathering():
            given = self._block.read(ServeAttributes)
            verdicts = [name.id for name in given.verdicts]
            reasons = None if given.reasons is None else list(dict.fromkeys(n.id for n in given.reasons))
            return given, Vocabulary(None if self._is_base and not verdicts else verdicts, reasons)
        return ServeAttributes(), Vocabulary(None, None)

    def _certificate(self) -> ServeBounds:
        given, at = CertificateAttributes(), self._block.owner.label
        for certificate in self._block.all("certificate"):
            given = Block(certificate, self._report).read_or_default(CertificateAttributes)
            at = certificate.label
        constant = Decimal("0.8") if given.constant is None else given.constant
        return ServeBounds(constant, given.constant is not None, given.evidence, at.span)

    def _check_shadowing(self) -> None:
        names = [let.label for let in self._block.all("let")]
        names += (each.name for action in self._block.all("action") for each in action.parameters or ())
        for name in names:
            if name.id in self._params:
                self._report.error("duplicate", name.span, f"`{name.id}` is already a param", "Rename one.")

    def _document(self, document: syntax.Declaration) -> ir.Term:
        name = document.label
        assert document.value is not None
        if name.id == REQUESTS:
            message = f"the compiler writes the document `{name.id}`"
            raise spec_error("reserved", name.span, message, "Choose another name.")
        if Block(document, self._report).read(DocumentAttributes).sections:
            self._sectioned.add(name.id)
        return self._scope.check(document.value, types.TEXT)

    def _timeline(self, names: PolicyVocabulary) -> ServeTimeline | None:
        declaration = None if self._is_base else self._block.one("timeline")
        if declaration is None or None in self._mechanisms.values():
            return None
        start = PolicyState(
            tuple(sorted(name for name, rule in _valid(self._rules).items() if rule.active)),
            {name: param.value if param else ir.Const(False) for name, param in self._params.items()},
            {name: mechanism.start or "" for name, mechanism in _valid(self._mechanisms).items()},
        )
        shares = {name: task and task.share for name, task in self._tasks.items()}
        return check_timeline(declaration, start, names, shares)

    def _check_whole(self) -> None:
        """What only a scenario that is played must have."""
        label = self._block.owner.label
        if not self._role.strip():
            self._report.error("missing", label.span, f"`{label.id}` needs `role`", 'Add `role = "You …"`.')
        if self._given.tasks and self._tasks:
            message = f"`{label.id}` has both a file of tasks and a `task`"
            self._report.error("misplaced", self._given.tasks.span, message, "Keep one or the other.")
        for table in self._catalog.plans.values():
            if table.table.given and not self._given.tasks:
                message = f"`{table.table.name}` has a `key`, so its rows come with given tasks"
                self._report.error(
                    "missing", table.span, message, 'Add `tasks = file("…")`, or remove `key`.'
                )
        if not self._tasks and not self._given.tasks:
            hint = f"Add one: `{TASK.example}`."
            self._report.error("missing", label.span, f"`{label.id}` has no task", hint)
        if self._has_own_policy:
            self._check_documented_values()
        else:
            self._check_params_are_stated()

    def _check_documented_values(self) -> None:
        """The author's policy is taken to give each param its `documented` value, so that must be known."""
        in_holes = self._params_in(_valid(self._documents).values())
        read = [each.rule.when for each in _valid(self._rules).values() if each.documented]
        read += (term for task in _valid(self._tasks).values() for term in task.kind.due)
        for name in (declaration.label for declaration in self._block.all("param")):
            param = self._params[name.id]
            is_unknown = param and param.is_sampled and not param.documented and name.id not in in_holes
            if is_unknown and name.id in self._params_in(read):
                message = f"`{name.id}` is sampled, so the document `{POLICY}` cannot be right about it"
                hint = "Add `{ documented = … }`, with the value that the document gives."
                self._report.error("undocumented", name.span, message, hint)

    def _check_params_are_stated(self) -> None:
        tasks, rules = _valid(self._tasks).values(), _valid(self._rules).values()
        texts = [*_valid(self._documents).values(), *(task.because for task in tasks if task.because)]
        stated = self._params_in([*texts, *(each.rule.says for each in rules if each.documented)])
        for each in rules:
            for name in self._params_in([each.rule.when]):
                if name not in (*stated, *self._params_in([each.rule.says])):
                    message = f"`{each.rule.name}` reads `{name}`, but nothing says what that is"
                    self._report.error(
                        "undocumented", each.says_span, message, f"Put `{{{name}}}` in this text."
                    )
        for task in tasks:
            for name in self._params_in(task.kind.due):
                if name not in stated:
                    part = "answer" if task.kind.answer else "request"
                    message = f"the {part} of `{task.kind.name}` reads `{name}`, but no document gives it"
                    hint = f"Put `{{{name}}}` in a `document`."
                    self._report.error("undocumented", task.arguments.span, message, hint)

    def _params_in(self, texts: Iterable[ir.Term]) -> list[str]:
        read = {name for text in texts for name in ir.variables(text)}
        return [name for name in self._params if name in read]

    def _plan(self, timeline: ServeTimeline) -> ServePlan:
        used = {name for window in timeline.plans for name in window.weights}
        tasks = {name: task for name, task in _valid(self._tasks).items() if name in used}
        rules = tuple(each.rule for each in _valid(self._rules).values())
        hidden = Hidden(rules, self.profiles(), timeline.windows)
        labels = {"domain": self._given.domain, "level": self._given.level}
        return ServePlan(
            name=self._block.owner.label.id,
            labels={name: str(value) for name, value in labels.items() if value},
            visible=self.visible(list(tasks.values())),
            hidden=hidden,
            tables=self._catalog.plans,
            tasks=tasks,
            phrases={name: phrase for name, (_, phrase) in self._phrases.items()},
            windows=timeline.plans,
            timeline=timeline.changes,
            bounds=self._bounds,
            rule_spans={rule.label.id: rule.label.span for rule in self._block.all("rule")},
            start=self._start(timeline.windows[0].state),
            priors={name: param.prior for name, param in _valid(self._params).items() if param.prior},
            lengths=timeline.lengths,
            serving_total=timeline.serving_total,
            sampling=timeline.sampling,
        )

    def _start(self, state: PolicyState) -> PolicyStart:
        params = _valid(self._params)
        return PolicyStart(
            state,
            params=tuple(name for name, param in params.items() if param.is_sampled),
            mechanisms=tuple(name for name, each in _valid(self._mechanisms).items() if each.start is None),
            documented={name: param.documented for name, param in params.items() if param.documented},
            documents=_valid(self._documents),
        )

    def profiles(self) -> dict[str, tuple[TasteProfile, ...]]:
        return {name: mechanism.profiles for name, mechanism in _valid(self._mechanisms).items()}

    def visible(self, tasks: list[TaskPlan]) -> Visible:
        every, params = _valid(self._rules).values(), _valid(self._params)
        rules = tuple(each.rule for each in every if each.documented)
        read = [term for rule in rules for term in (rule.when, rule.says)]
        read += (term for task in tasks for term in task.kind.due)
        read += (ir.Var(name) for _, action in self._actions.values() for name in action.params)
        given = {each.rule.reason for each in every}
        given |= {task.kind.refusal[1] for task in tasks if task.kind.refusal}
        values = {name: param.documented or param.value for name, param in params.items()}
        hint = "Look at the holes of each `says` and `document`, with the documented values."
        with needing_value(self._block.owner.label.span, "a hole in the documents has no value", hint):
            documents = write_documents(_valid(self._documents), Policy(rules, values), tasks)
        return Visible(
            role=with_today(self._role, documents, self._today),
            documents=documents,
            verdicts=tuple(self._vocabulary.verdicts or ()),
            # Sorted, since the order of the rules would show where the hidden ones are.
            reasons=tuple(self._vocabulary.reasons or sorted(given - {""})),
            tables=self._catalog.tables,
            tools=tuple(_valid(self._tools).values()),
            actions=tuple(action for _, action in self._actions.values()),
            rules=rules,
            values={name: values[name] for name in self._params_in(read)},
            kinds=tuple(task.kind for task in tasks),
        )


def _valid(checked: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in checked.items() if value is not None}
