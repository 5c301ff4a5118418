"""Translates a small part of Python, in which every value is a 64-bit word, to LLVM. The runtime is written in it.

`p[i]` is the word at the address `p + 8 * i`. A global is a constant, or another such function. Calling any other word
calls the C function at that address.
"""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

Word: TypeAlias = Any

atomic_load: Word = "load atomic i64, ptr {0} seq_cst, align 8"
atomic_swap: Word = "atomicrmw xchg ptr {0}, i64 {1} seq_cst"
compare_swap: Word = "cmpxchg ptr {0}, i64 {1}, i64 {2} seq_cst seq_cst"  # true if the word was {1}, and is now {2}
INT32 = 2**32 - 1  # the part of a word that a C function with an `int` result defines

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.BitAnd: "and",
    ast.RShift: "lshr",
    ast.BitXor: "xor",
}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "slt", ast.Gt: "sgt"}


def translate(function: Callable[..., Word]) -> str:
    return _Translator(function).text


@functools.cache
def _definitions(module: Any) -> dict[str, ast.FunctionDef]:
    return {each.name: each for each in ast.parse(inspect.getsource(module)).body if isinstance(each, ast.FunctionDef)}


class _Translator:
    def __init__(self, function: Any) -> None:
        self.globals, self.locals, self.lines = function.__globals__, function.__code__.co_varnames, list[str]()
        self.labels = (f"L{at}" for at in itertools.count())
        definition = _definitions(inspect.getmodule(function))[function.__name__]
        parameters = [each.arg for each in definition.args.args]
        self.lines += [f"%{name} = alloca i64" for name in self.locals]
        self.lines += [f"store i64 %{name}.given, ptr %{name}" for name in parameters]
        self.block(definition.body[bool(ast.get_docstring(definition)) :])
        head = f"define i64 @{function.__name__}({', '.join(f'i64 %{name}.given' for name in parameters)}) nounwind {{"
        self.text = "\n".join([head, *self.lines, "ret i64 0", "}"])

    def emit(self, instruction: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {instruction}")
        return f"%v{len(self.lines) - 1}"

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    for target, word in zip(targets, list(map(self.value, values))):
                        self.lines.append(f"store i64 {word}, ptr {self.place(target)}")
                case ast.Assign([target], value):
                    self.lines.append(f"store i64 {self.value(value)}, ptr {self.place(target)}")
                case ast.AugAssign(target, op, value):
                    self.block([ast.Assign([target], ast.BinOp(target, op, value))])
                case ast.Return(value) if value:
                    self.lines.append(f"ret i64 {self.value(value)}\n{next(self.labels)}:")
                case ast.If(test, body, orelse):
                    yes, no, end = itertools.islice(self.labels, 3)
                    self.branch(test, yes, no)
                    for label, branch in (yes, body), (no, orelse):
                        self.lines.append(f"{label}:")
                        self.block(branch)
                        self.lines.append(f"br label %{end}")
                    self.lines.append(f"{end}:")
                case ast.While(test, body, []):
                    start, yes, end = itertools.islice(self.labels, 3)
                    self.lines.append(f"br label %{start}\n{start}:")
                    self.branch(test, yes, end)
                    self.lines.append(f"{yes}:")
                    self.block(body)
                    self.lines.append(f"br label %{start}\n{end}:")
                case ast.For(ast.Name() as index, ast.Call(ast.Name("range"), [_] | [_, _] as bounds), body, []):
                    *first, stop = bounds
                    self.block([ast.Assign([index], first[0] if first else ast.Constant(0))])
                    count = ast.AugAssign(index, ast.Add(), ast.Constant(1))
                    self.block([ast.While(ast.Compare(index, [ast.Lt()], [stop]), [*body, count], [])])
                case ast.Expr(value):
                    self.value(value)
                case _:
                    raise SyntaxError(ast.dump(statement))

    def branch(self, test: ast.expr, yes: str, no: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes)
            case ast.BoolOp(op, [*first, last]):
                for operand, label in zip(first, self.labels):
                    self.branch(operand, *((label, no) if isinstance(op, ast.And) else (yes, label)))
                    self.lines.append(f"{label}:")
                self.branch(last, yes, no)
            case ast.Compare(left, [comparison], [right]):
                holds = self.emit(f"icmp {_COMPARISONS[type(comparison)]} i64 {self.value(left)}, {self.value(right)}")
                self.lines.append(f"br i1 {holds}, label %{yes}, label %{no}")
            case _:
                self.branch(ast.Compare(test, [ast.NotEq()], [ast.Constant(0)]), yes, no)

    def pointer(self, address: ast.expr) -> str:
        return self.emit(f"inttoptr i64 {self.value(address)} to ptr")

    def place(self, target: Any) -> str:
        if isinstance(target, ast.Name):
            return f"%{target.id}"
        return self.emit(f"getelementptr i64, ptr {self.pointer(target.value)}, i64 {self.value(target.slice)}")

    def value(self, expression: ast.expr) -> str:
        match expression:
            case ast.Constant(int(number)):
                return str(int(number))
            case ast.Name(name) if name not in self.locals:
                known = self.globals[name]
                return self.emit(f"ptrtoint ptr @{name} to i64") if callable(known) else str(known)
            case ast.Name() | ast.Subscript():
                return self.emit(f"load i64, ptr {self.place(expression)}")
            case ast.BinOp(left, op, right):
                return self.emit(f"{_ARITHMETIC[type(op)]} i64 {self.value(left)}, {self.value(right)}")
            case ast.Call(ast.Name(name), [address, *others]) if isinstance(self.globals.get(name), str):
                result = self.emit(self.globals[name].format(self.pointer(address), *map(self.value, others)))
                if self.globals[name] is compare_swap:
                    return self.emit(f"zext i1 {self.emit(f'extractvalue {{i64, i1}} {result}, 1')} to i64")
                return result
            case ast.Call(callee, arguments, []):
                words = ", ".join(f"i64 {self.value(each)}" for each in arguments)
                return self.emit(f"call i64 {self.pointer(callee)}({words})")
        raise SyntaxError(ast.dump(expression))
