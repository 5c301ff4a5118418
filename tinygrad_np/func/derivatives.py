"""Derivatives as functions. Each makes variables of its own, so a nested one never confuses them with another's."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from .._tensor import Tensor
from ..autograd.function import Function as CustomFunction
from ..autograd.function import linear_backward
from ..core import Op, differentiate, is_tensor, state
from ..core.graph import nodes_below
from ..core.modes import enable_grad
from ..core.trees import leaves, tree_map, with_leaves
from ..ops.creation import eye, ones
from .mapping import vmap

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]
_APPLY = CustomFunction.apply.__code__  # which records its forward by itself


def _variable(x: Any) -> Tensor:
    if not is_tensor(x):
        raise ValueError(f"can only differentiate with respect to tensors, got {type(x).__name__}")
    if not x.is_floating_point():
        raise RuntimeError(f"can only differentiate with respect to floating-point tensors, got {x.dtype}")
    return x[...] if x.requires_grad and state.grad_enabled else x.detach().requires_grad_()


def _targets_below(roots: list[Any]) -> set[Any]:
    return {node.inputs[at] for node in nodes_below(roots) for at in node.plan.edges}.union(roots)


def _reach_outside(tensors: Sequence[Any], variables: Sequence[Tensor]) -> bool:
    """Whether anything but the `variables` needs a gradient from `tensors`: an outer transform, or a parameter."""
    roots = [each._node or each for each in tensors if is_tensor(each) and each.requires_grad]
    return any(map(is_tensor, _targets_below(roots).difference(variables)))


def _structure(tree: Any) -> Any:
    return tree_map(lambda each: tuple(each.shape) if is_tensor(each) else type(each).__name__, tree)


def _in_order_of(model: Any, tree: Any, name: str) -> list[Tensor]:
    """The leaves of `tree`, which must have the structure and the shapes of `model`."""
    if _structure(tree) != _structure(model):
        raise RuntimeError(f"expected {name} of the form {_structure(model)}, got {_structure(tree)}")
    if isinstance(model, dict):
        return [leaf for key in model for leaf in _in_order_of(model[key], tree[key], name)]
    return [tree] if is_tensor(model) else [leaf for pair in zip(model, tree) for leaf in _in_order_of(*pair, name)]


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """func(*primals), and a function from cotangents to their product with the Jacobian; then `aux` if there is one."""
    result = _vjp(func, primals, has_aux, [])
    if wrong := [each.dtype for each in leaves(result[0]) if not each.is_floating_point()]:
        raise RuntimeError(f"reverse mode needs floating-point outputs, got {wrong[0]}")
    return result


def _vjp(func: Function, primals: Any, has_aux: bool, own: list[Tensor]) -> Any:
    """It adds its variables to `own`, which no gradient outside can be asked for."""
    is_recording, variables = state.grad_enabled, tree_map(_variable, primals)
    with enable_grad():
        result = func(*variables)
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("with has_aux=True, the function must return a tuple (output, aux)")
    output, *aux = result if has_aux else [result]
    inputs, outputs = list(leaves(variables)), list(leaves(output))
    if not outputs or not all(map(is_tensor, outputs)):
        raise RuntimeError(f"the function must return tensors, got {_structure(output)}")
    own += inputs
    is_nested = is_recording and _reach_outside(outputs, own)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: Any = None, _strict: bool = False) -> Any:
        pairs = [pair for pair in zip(outputs, _in_order_of(output, cotangents, "cotangents")) if pair[0].requires_grad]
        roots, seeds = zip(*pairs) if pairs else ((), ())
        if create_graph is None:
            create_graph = state.grad_enabled and (is_nested or any(each.requires_grad for each in seeds))
        options = retain_graph or create_graph, create_graph
        grads = differentiate.grad(roots, inputs, seeds, *options, allow_unused=True) if pairs else [None] * len(inputs)
        if _strict and any(each is None for each in grads):
            raise RuntimeError("jvp(strict=True): an output of the function is independent of the inputs")
        return with_leaves(variables, (x.new_zeros(x.shape) if g is None else g for x, g in zip(inputs, grads)))

    def let_out(tree: Any, keeps_graph: bool) -> Any:
        return tree if keeps_graph else tree_map(lambda each: each.detach() if is_tensor(each) else each, tree)

    aux = let_out(aux, is_recording and _reach_outside(list(leaves(aux)), own))
    return let_out(output, is_nested), pull_back, *aux


def _refusing_no_grad(func: Function, *variables: Any) -> Any:
    """PyTorch's forward mode goes on under `no_grad`. Ours needs the graph, so it would give other numbers."""
    targets, top = {each._node or each for each in leaves(variables)}, sys._getframe()

    def check(op: Op, args: tuple[Any, ...], result: Tensor) -> None:
        if state.grad_enabled or not (result.is_floating_point() and (op.rules or op.joint)):
            return
        roots = [each._node or each for each in args if is_tensor(each) and each.requires_grad]
        frames = itertools.takewhile(lambda each: each is not top, (frame for frame, _ in traceback.walk_stack(None)))
        if targets & _targets_below(roots) and not any(frame.f_code is _APPLY for frame in frames):
            raise NotImplementedError(f"forward mode can't follow {op.name} under no_grad; detach() its input instead")

    before, state.listeners = state.listeners, (*state.listeners, check)
    try:
        return func(*variables)
    finally:
        state.listeners = before


def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """func(*primals), and the product of its Jacobian with `tangents`; then `aux` if there is one."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp(f, primals, tangents): expected primals to be a tuple, got {type(primals).__name__}")
    tangents = with_leaves(primals, _in_order_of(primals, tangents, "tangents"))
    own: list[Tensor] = []
    output, pull_back, *aux = _vjp(functools.partial(_refusing_no_grad, func), primals, has_aux, own)
    return output, _transposed(pull_back, output, own, strict)(tangents), *aux


def _transposed(pull_back: Function, output: Any, own: list[Tensor], strict: bool = False) -> Function:
    """A vjp is linear in its cotangents, so its own vjp is the jvp."""
    cotangents = tree_map(lambda x: ones(x.shape, dtype=x.dtype if x.is_floating_point() else None), output)
    with linear_backward():
        _, push_forward = _vjp(functools.partial(pull_back, create_graph=True), (cotangents,), False, own)
    return lambda tangents: push_forward(tangents, _strict=strict)[0]


def _chosen(func: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: Any) -> tuple[Function, tuple[Any, ...]]:
    """`func` as a function of the arguments at `argnums` alone, and those."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(type(at) is int and -len(args) <= at < len(args) for at in numbers):
        raise RuntimeError(f"got argnums={argnums!r}, but there are {len(args)} positional arguments")
    if len(places := list(dict.fromkeys(at % len(args) for at in numbers))) < len(numbers):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")

    def partial(*own: Any) -> Any:
        return func(*map(dict(zip(places, own)).get, range(len(args)), args), **kwargs)

    return partial, tuple(args[at] for at in places)


def _as_given(values: tuple[Any, ...], argnums: Argnums) -> Any:
    return values if isinstance(argnums, tuple) else values[0]


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `func`, and its result."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _chosen(func, argnums, args, kwargs)
        value, pull_back, *aux = vjp(partial, *primals, has_aux=has_aux)
        if not is_tensor(value) or value.ndim:
            raise RuntimeError(f"grad needs a scalar Tensor from the function, got {_structure(value)}; see jacrev")
        grads = pull_back(ones((), dtype=value.dtype), retain_graph=value.requires_grad)
        return _as_given(grads, argnums), (value, *aux) if has_aux else value

    return both


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of `func`, which returns a scalar, for the arguments at `argnums`."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        grads, value = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient


def _count(tree: Any) -> int:
    return sum(each.numel() for each in leaves(tree))


def _basis(tree: Any) -> Any:
    """A batch of trees like this one, each with a single 1."""
    tensors, count = list(leaves(tree)), _count(tree)
    whole = eye(max(count, 1), count, dtype=tensors[0].dtype)
    columns = whole.split([each.numel() for each in tensors], 1) if tensors[1:] else [whole]
    return with_leaves(tree, (part.reshape(len(part), *x.shape).to(x.dtype) for part, x in zip(columns, tensors)))


def _blocks(batch: Tensor, tree: Any, dim: int) -> list[Tensor]:
    """Splits the first or last `dim`, which ran over a `_basis` of `tree`, into a block with each leaf's shape."""
    shapes = [each.shape for each in leaves(tree)]
    sizes = list(map(math.prod, shapes))
    parts = [batch] if sizes == [batch.shape[dim]] else batch.narrow(dim, 0, sum(sizes)).split(sizes, dim)
    return [x.reshape(x.shape[:-1] + shape if dim else shape + x.shape[1:]) for x, shape in zip(parts, shapes)]


def _by_rows(output: Any, pull_back: Function, inputs: Any, chunk_size: int | None = None) -> Any:
    if is_tensor(output) and not output.ndim:
        return with_leaves(inputs, leaves(pull_back(ones((), dtype=output.dtype))))
    rows = vmap(pull_back, chunk_size=chunk_size)(_basis(output))
    blocks = zip(*(_blocks(each, output, 0) for each in leaves(rows)))
    return with_leaves(output, (with_leaves(inputs, each) for each in blocks))


def _from_columns(columns: Any, inputs: Any) -> Any:
    return tree_map(lambda each: with_leaves(inputs, _blocks(each.movedim(0, -1), inputs, -1)), columns)


def jacrev(func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Function:
    """A function that gives the Jacobian of `func` by reverse mode, which suits few outputs."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _chosen(func, argnums, args, kwargs)
        output, pull_back, *aux = vjp(partial, *primals, has_aux=has_aux)
        result = _by_rows(output, pull_back, _as_given(primals, argnums), chunk_size)
        return (result, *aux) if has_aux else result

    return jacobian


def jacfwd(func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """A function that gives the Jacobian of `func` by forward mode, which suits few inputs."""

    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _chosen(func, argnums, args, kwargs)
        column = vmap(lambda tangents: jvp(partial, primals, tangents, has_aux=has_aux)[1:], randomness=randomness)
        columns, *aux = column(_basis(tree_map(_variable, primals)))
        result = _from_columns(columns, _as_given(primals, argnums))
        return (result, tree_map(lambda each: each[0], *aux)) if has_aux else result

    return jacobian


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the second derivatives of `func`."""

    @functools.wraps(func, updated=())
    def second(*args: Any, **kwargs: Any) -> Any:
        partial, primals = _chosen(jacrev(func, argnums), argnums, args, kwargs)
        own, inputs = list[Tensor](), _as_given(primals, argnums)
        first, pull_back = _vjp(partial, primals, False, own)
        if _count(first) <= _count(primals):  # forward mode would take one more pass
            return _by_rows(first, pull_back, inputs)
        return _from_columns(vmap(_transposed(pull_back, first, own))(_basis(primals)), inputs)

    return second
