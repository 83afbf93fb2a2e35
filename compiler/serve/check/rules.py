"""Checks what makes up a policy: `param` and `rule` declarations."""

from __future__ import annotations

import random
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from ...errors import suggest
from ...language import attributes, ir, syntax, types
from ...language.attributes import Attributes, Expression, Flag, Word
from ...language.blocks import Block, Form
from ...language.descriptions import Takes, words
from ...language.diagnostics import Diagnostic, Span, spec_error, spec_warning
from ...language.evaluate import evaluator, needing_value
from ...language.ir import Term
from ...language.typecheck import Scope
from ...tables import field_types
from ...timeline.priors import Prior, read_listed_prior, read_prior, without_value
from ..episode import PolicyRule
from ..model import ServePlan
from ..world.changes import literal
from .actions import Signature
from .constants import serve_expression


@dataclass(frozen=True)
class ServeParam:
    type: types.Type
    value: Term
    """For a sampled param, one sample."""
    documented: Term | None
    """None if the documents give a sampled param's first value."""
    prior: Prior | None
    is_sampled: bool


@dataclass(frozen=True)
class CheckedRule:
    rule: PolicyRule
    documented: bool
    active: bool
    says_span: Span


@dataclass(frozen=True)
class Vocabulary:
    """The verdicts and reasons that may be given. None allows any."""

    verdicts: Sequence[str] | None
    reasons: Sequence[str] | None

    def verdict(self, name: syntax.Name, *others: str) -> str:
        if self.verdicts is not None and name.id not in (*self.verdicts, *others):
            hint = f"Add `verdicts = [{name.id}]` to the scenario."
            if self.verdicts:
                hint = suggest(name.id, (*self.verdicts, *others))
            raise spec_error("unknown-name", name.span, f"`{name.id}` is not a verdict", hint)
        return name.id

    def reason(self, name: syntax.Name) -> str:
        if self.reasons is None:
            return name.id
        return attributes.one_of(name, self.reasons, "among the `reasons`")


class _ParamAttributes(Attributes):
    documented: Annotated[Expression, serve_expression("a value of the param's type")] | None = None
    """The value that the documents give. By default, they give the starting value."""


_ALLOW = words(allow="Makes the rule an exception that overrides later rules.")
_Says = Annotated[Expression, serve_expression("text", "param")]


class _RuleAttributes(Attributes):
    when: Annotated[Expression, serve_expression("a condition", "param")]
    """A condition on params and on the action's parameters. With several actions, it reads the parameters
    that all have under one name."""
    then: Annotated[Word, Takes("a verdict, or `allow`", _ALLOW, ("verdicts",))]
    """The correct verdict when the rule applies."""
    says: _Says | None = None
    """The rule in words. It or a document must give every param that `when` reads. It can be left out only
    where the scenario has a `document policy` of its own."""
    reason: Annotated[Word, Takes("a reason", names=("reasons",))] | None = None
    """The reason code. By default, it is the rule's name."""
    documented: Flag = True
    """With `false`, the documents leave the rule out."""
    active: Flag = True
    """With `false`, the rule is not in force at the start. A documented rule still appears in the
    documents."""


class _StatedRuleAttributes(_RuleAttributes):
    says: _Says  # type: ignore


PARAM = Form(
    "param limit = 650 { documented = 500 }",
    may="type value body",
    about="A value of the policy, which a change can set. The type is optional, and an untyped `[]` is a "
    "list of a choice's options. A param with a type and no value is sampled for each episode, from any type "
    "that a field can be sampled from, except rows. The type's range limits sampling, but not `set`.",
    attributes=_ParamAttributes,
    parts={"type": Takes("a type", field_types.TYPES), "value": serve_expression("a value")},
)
RULE = Form(
    'rule too_late: cancel { when = o.age > 30; then = refuse; says = "…" }',
    needs="name type body",
    about="A rule on an action, or on a list of actions. For each call, the first active rule on its action "
    "whose `when` holds decides. If none holds, the call is allowed.",
    attributes=_RuleAttributes,
    parts={"type": Takes("an action, or a list of them", names=("action",))},
)


def constant(node: syntax.Expr, wanted: types.Type, scope: Scope) -> Term:
    """A param's value, which reads no variable."""
    errors_before = len(scope.report)
    term = scope.check(node, wanted)
    with scope.report.gathering(), needing_value(node.span, "this has no value", "Write the value itself."):
        if len(scope.report) == errors_before:
            evaluator(term)({})
            return term
    return ir.Const(False)


def check_param(declaration: syntax.Declaration, scope: Scope) -> ServeParam:
    stated = Block(declaration, scope.report).read(_ParamAttributes).documented
    if isinstance(declaration.type, syntax.Call) and declaration.type.function.id == "one_of":
        kind, prior = read_listed_prior(declaration.type, scope)
        kind = _widened(kind, scope)
    elif declaration.type:
        kind = field_types.type_of(field_types.read_type(declaration.type, ()).kind)
        prior = read_prior(declaration.type)
    elif declaration.value:
        kind, prior = _widened(scope.infer(declaration.value).type, scope), None
    else:
        raise without_value(declaration)
    documented = constant(stated, kind, scope) if stated else None
    if declaration.value:
        value = constant(declaration.value, kind, scope)
        return ServeParam(kind, value, documented or value, prior, is_sampled=False)
    if prior is None:
        raise without_value(declaration)
    return ServeParam(kind, literal(prior.sample(random.Random(0))), documented, prior, is_sampled=True)


def _widened(found: types.Type, scope: Scope) -> types.Type:
    """A param that starts as `650` can be set to `649.50`, and one that starts as `[]` to any words."""
    if found == types.ListOf(types.UNKNOWN):
        return types.ListOf(types.Choice(tuple({w: None for c in scope.choices for w in c.members})))
    if isinstance(found, types.ListOf):
        return types.ListOf(_widened(found.item, scope))
    return types.DECIMAL if found == types.INTEGER else found


def check_rule(
    declaration: syntax.Declaration,
    scope: Scope,
    actions: Mapping[str, Signature],
    vocabulary: Vocabulary,
    *,
    needs_says: bool,
) -> CheckedRule:
    """`scope` holds the params. A rule needs no `says` where the author has written the policy."""
    assert declaration.type is not None
    report = scope.report
    given = Block(declaration, report).read(_StatedRuleAttributes if needs_says else _RuleAttributes)
    covered = attributes.items(declaration.type, lambda node: attributes.one_of(node, actions, "an action"))
    if not covered:
        raise spec_error("missing", declaration.type.span, "this rule covers no action", "Name at least one.")
    verdict = reason = ""
    if given.then.id != "allow":
        with report.gathering():
            verdict = vocabulary.verdict(given.then, "allow")
        reason = _reason(declaration.label, given.reason, vocabulary, scope)
    elif given.reason:
        report.error("misplaced", given.reason.span, "a rule that allows gives no reason", "Remove it.")
    inside = scope.having(_common_parameters([actions[name] for name in covered], given.when))
    when = inside.check(given.when, types.FLAG)
    says = scope.check(given.says, types.TEXT) if given.says else _quoted_condition(given.when, when, scope)
    rule = PolicyRule(declaration.label.id, tuple(dict.fromkeys(covered)), when, says, verdict, reason)
    return CheckedRule(rule, given.documented, given.active, (given.says or given.when).span)


def idle_rules(plan: ServePlan, deciding: Container[str]) -> list[Diagnostic]:
    """A warning for each rule that is in force at some time, and is not among those that decide a task."""
    active = {name for window in plan.hidden.windows for name in window.state.active}
    hint = "Compare its condition with the rows. Every task starts afresh, whatever earlier tasks wrote."
    return [
        spec_warning("idle-rule", span, f"`{name}` decides no task", hint)
        for name, span in plan.rule_spans.items()
        if name in active and name not in deciding
    ]


def _quoted_condition(node: syntax.Expr, when: Term, scope: Scope) -> Term:
    """What a rule with no `says` says: its condition as it is written, and the values of its params."""
    parts: list[Term] = [ir.Const(f"When {node.span.text}")]
    params = [name for name in ir.variables(when) if name in scope.variables]
    for position, name in enumerate(params):
        parts += (ir.Const(f"{' and' if position else ', where'} {name} is "), ir.Var(name))
    return ir.Text((*parts, ir.Const(".")))


def _reason(name: syntax.Name, given: syntax.Name | None, vocabulary: Vocabulary, scope: Scope) -> str:
    if given is None and vocabulary.reasons is not None and name.id not in vocabulary.reasons:
        message = f"`{name.id}` has no `reason`, and its name is not among the `reasons`"
        hint = f"Add `reason = …` to the rule, or `{name.id}` to `reasons`."
        scope.report.error("missing", name.span, message, hint)
    elif given:
        with scope.report.gathering():
            return vocabulary.reason(given)
    return name.id


def _common_parameters(actions: Sequence[Signature], when: syntax.Expr) -> dict[str, types.Type]:
    """The parameters that all of a rule's actions have, under one name and type."""
    shared = dict(actions[0].parameters)
    for action in actions[1:]:
        both = {n: types.common(t, action.parameters[n]) for n, t in shared.items() if n in action.parameters}
        shared = {name: kind for name, kind in both.items() if kind}
    always = isinstance(when, syntax.Name) and when.id == "true"
    if not shared and len(actions) > 1 and not always:
        hint = "Give the parameter one name in all of them, or write a rule for each."
        raise spec_error("wrong-type", when.span, "this rule's actions have no parameter in common", hint)
    return shared
