"""The agent's calculator: arithmetic on floats, and nothing else."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

MAX_CHARACTERS = 4_000

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "round": lambda value, places=0: round(value, int(places)),
}
_MAX_DEPTH = 200


def calculate(expression: str) -> str:
    """The results, or what is wrong. The words are our own, since they are logged and replayed."""
    if len(expression) > MAX_CHARACTERS:
        return f"Error: the expression is longer than {MAX_CHARACTERS} characters."
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(expression.replace("^", "**").split()), mode="eval").body
        items = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
        results = [_value(item, 0) for item in items]
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        return "Error: write numbers with + - * / ** ( ) and abs, min, max, round or sqrt."
    except (ArithmeticError, ValueError):
        return "Error: this has no value that the calculator can give."
    return "Result: " + ", ".join(f"{result:.10g}" for result in results)


def _value(node: ast.expr, depth: int) -> float:
    def values_of(*operands: ast.expr) -> list[float]:
        if depth > _MAX_DEPTH:
            raise RecursionError
        return [_value(operand, depth + 1) for operand in operands]

    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](*values_of(left, right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](*values_of(operand))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _FUNCTIONS[name](*values_of(*arguments))
    raise SyntaxError
