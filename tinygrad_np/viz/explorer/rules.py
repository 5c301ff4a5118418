"""The source text of an op's derivative rules."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import textwrap
from types import CodeType
from typing import Any

from ...core import Node
from ...core.graph import identity


def rule_of(node: Node, position: int) -> Any:
    """The function that finds the gradient of an input; None for a custom Function whose call has been freed."""
    if hasattr(node, "call"):
        return node.call and node.call.function.backward
    return node.op.joint or node.op.rules[node.plan.names[position]]


def parameters(rule: Any) -> tuple[str, ...]:
    code = getattr(inspect.unwrap(rule), "__code__", None)
    return code.co_varnames[: code.co_argcount] if code else ()


def source(rule: Any) -> str:
    """The expression that a rule returns, or its definition if there is more to it."""
    if rule is identity:
        return "g"
    code = getattr(inspect.unwrap(rule), "__code__", None)
    return _source(code) if code else ""


@functools.lru_cache(maxsize=512)
def _source(code: CodeType) -> str:
    try:
        if code.co_name != "<lambda>":
            text = textwrap.dedent(inspect.getsource(code)).removeprefix("@staticmethod\n").strip()
            match ast.parse(text).body:
                case [ast.FunctionDef(body=[ast.Return(value=ast.expr() as value)])]:
                    return ast.unparse(value)
            return text
        # `inspect` gives whole lines, and a line often holds several rules.
        spots = {(line, column) for line, _, column, end in code.co_positions() if line and end}
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        bodies = [each.body for each in ast.walk(tree) if isinstance(each, ast.Lambda)]
        return ast.unparse(next(body for body in bodies if (body.lineno, body.col_offset) in spots))
    except (OSError, SyntaxError, StopIteration):  # typed at a prompt that keeps no source
        return f"{code.co_qualname}(…)"
