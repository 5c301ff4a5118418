"""A node of the graph as PyTorch shows it in `tensor.grad_fn`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ..core import Array, Node, is_tensor, state
from ..core.accumulate import Accumulator
from ..core.backward import BackwardPass, Interceptor
from ..core.graph import Constant, with_history
from ..core.hooks import RemovableHandle

if TYPE_CHECKING:
    from .._tensor import Tensor

Grads = tuple[Any, ...]  # a tensor or None for each output, or for each of `next_functions`
_in_use: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # so that `is` works, by a source's id

# What nodes save, as `our name=PyTorch's`. A node's name ends in "Backward0" unless it says otherwise.
_SAVED = {
    "x=self": "Abs Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Gelu Hardsigmoid Hardswish Log Log10 Log2 LogSigmoid "
    "Mish Silu Sin Sinh Softplus",
    "out=result": "Exp Expm1 Reciprocal Relu Rsqrt Sigmoid Sqrt Tan Tanh",
    "x=self y=other": "Atan2 Div Logaddexp Maximum Minimum Mul",
    "x=self y=mat2": "Bmm Mm",
    "x=self weight=mat2": "Mm",
    "x=mat1 weight=mat2": "Addmm",
    "x=self y=vec": "Mv",
    "x=self y=tensor": "Dot",
    "x=self y=target": "BinaryCrossEntropy BinaryCrossEntropyWithLogits HuberLoss MseLoss SmoothL1Loss",
    "x=self exponent=exponent": "Pow",
    "x=self y=exponent out=result": "PowBackward1",
    "x=self slope=negative_slope": "LeakyRelu",
    "x=self low=min_val high=max_val": "Hardtanh",
    "x=input weight=weight": "Convolution",
    "x=self out=result dims=dim keepdim=keepdim": "Amax Amin LinalgVectorNorm Logsumexp Std",
    "x=self dims=dim keepdim=keepdim": "Var",
    "dims=dim keepdim=keepdim": "MeanBackward1 SumBackward1",
    "dims=dim out=result": "LogSoftmax Softmax",
    "dim=dim": "Cat Cumsum Stack",
    "dims=dims": "Flip Permute",
    "index=indices": "Embedding",
    "mask=mask": "MaskedFill MaskedFillBackward1",
    "mask=condition": "Where",
}


class GradFn:
    def __init__(self, node: Node) -> None:
        self.node = node

    def name(self) -> str:
        """PyTorch's name for the node, such as `MulBackward0`."""
        return self.node.op.grad_fn

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        """Where the gradient of each operand goes."""
        return tuple((grad_fn(self.node.inputs[at]), 0) for at in _operands(self.node))

    def __call__(self, grad: Tensor) -> Any:
        """The gradient of the operand, or a tuple for several, from that of the result. No hook is called."""
        _require_one_output(self.node)
        engine = BackwardPass(retain_graph=True, create_graph=state.grad_enabled)
        grads = _input_grads(self.node, _checked(grad, self.node.shape), engine)
        return grads[0] if len(grads) == 1 else grads

    def register_prehook(self, hook: Callable[[Grads], Grads | None]) -> RemovableHandle:
        """Calls `hook(grad_outputs)` before this node's turn in each backward pass. It may return new ones."""
        return RemovableHandle(self._hooks().before, hook)

    def register_hook(self, hook: Callable[[Grads, Grads], Grads | None]) -> RemovableHandle:
        """Calls `hook(grad_inputs, grad_outputs)` after this node's turn. It may return new `grad_inputs`."""
        return RemovableHandle(self._hooks().after, hook)

    def _hooks(self) -> _Hooks:
        node = self.node
        _require_one_output(node)
        if not isinstance(node, _HookedNode):
            node.__class__ = _hooked(type(node))  # type: ignore[arg-type]
        node.hooks = {} if node.hooks is None else node.hooks
        return node.hooks.setdefault(Interceptor, _Hooks())  # type: ignore[return-value]

    def _saved(self) -> dict[str, int]:
        """The `_saved_*` attributes, with their positions among the node's values."""
        names = self.node.plan.names
        for pairs, nodes in _SAVED.items():
            if not {self.name(), self.name().removesuffix("Backward0")}.isdisjoint(nodes.split()):
                theirs = dict(pair.split("=") for pair in pairs.split())
                if theirs.keys() <= set(names):
                    return {f"_saved_{name}": names.index(ours) for ours, name in theirs.items()}
        return {}

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_saved_") or (at := self._saved().get(name)) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = _saved_value(self.node, at)
        if name == "_saved_dim" and "Softmax" in self.name():
            return value[0] if value else 0
        return _transposed(self.node, at, value)

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self._saved()]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"


class AccumulateGrad(GradFn):
    """How a leaf appears in `next_functions`."""

    next_functions = ()

    def __init__(self, variable: Tensor) -> None:
        self.variable = variable

    def name(self) -> str:
        return "torch::autograd::AccumulateGrad"

    def __call__(self, grad: Tensor) -> Any:
        """Adds `grad` to the leaf's `.grad`."""
        leaf, engine = self.variable, BackwardPass(retain_graph=True, create_graph=state.grad_enabled)
        engine.store(leaf, _checked(grad, leaf.shape).to(leaf.dtype, copy=True))
        return ()

    def _hooks(self) -> _Hooks:
        leaf = self.variable
        leaf._hooks = {} if leaf._hooks is None else leaf._hooks
        return leaf._hooks.setdefault(Interceptor, _Hooks())  # type: ignore[return-value]

    def _saved(self) -> dict[str, int]:
        return {}


@functools.cache
def _class_named(name: str) -> Any:
    """Programs that print graphs read `type(grad_fn).__name__`."""
    return type(name, (GradFn,), {})


def grad_fn(source: Any) -> Any:
    """For a node or a leaf; None for anything else."""
    if isinstance(source, Node):
        return _in_use.setdefault(id(source), _class_named(source.op.grad_fn)(source))
    return _in_use.setdefault(id(source), AccumulateGrad(source)) if is_tensor(source) else None


# A node's operands and saved values


def _operands(node: Node) -> list[int]:
    """The positions of the operands, in PyTorch's order. A number in arithmetic is one, but a setting is not."""
    name, names = node.op.grad_fn, node.plan.names
    always = ("bias",) if name == "ConvolutionBackward0" else ("x", "y")
    found = [at for at in node.plan.operands if _was_tensor(node.inputs[at]) or names[at] in always]
    return sorted(found, key=lambda at: names[at] != "bias") if name == "AddmmBackward0" else found


def _was_tensor(source: Any) -> bool:
    return is_tensor(source) or isinstance(source, Node | Constant)


def _transposed(node: Node, at: int, value: Any) -> Any:
    """PyTorch's node for a linear layer knows only the transpose of the weight."""
    is_weight = node.plan.names[at] == "weight" and node.op.grad_fn in ("AddmmBackward0", "MmBackward0")
    return value.t() if is_weight and value is not None else value


def _saved_value(node: Node, at: int) -> Any:
    """None for a tensor that no rule needs."""
    source = [*node.inputs, node][at]
    if not _was_tensor(source):
        return source
    if node.saved is None:
        raise node.freed_error()
    for position, array, counter, version in node.saved:
        if position == at:
            if counter[0] != version:
                raise node.modified_error(array, counter[0], version)
            return with_history(array, counter, source)
    return None


# Running one node


def _require_one_output(node: Node) -> None:
    if len(getattr(node, "siblings", ())) > 1:
        raise NotImplementedError(f"{node.op.grad_fn} has several outputs, so it can't be called or take hooks")


def _checked(grad: Any, shape: tuple[int, ...]) -> Tensor:
    if not is_tensor(grad):
        raise TypeError(f"a gradient must be a Tensor, not {type(grad).__name__}")
    if grad.shape != shape:
        raise RuntimeError(f"expected a gradient of shape {list(shape)}, got {list(grad.shape)}")
    return grad


class _Collector:
    """Stands in for a pass's Accumulator, and keeps the gradient of each operand apart."""

    def __init__(self, node: Node, engine: BackwardPass) -> None:
        self.node, self.engine = node, engine
        self.found: dict[int, Tensor] = {}

    def add(self, target: Any, grad: Array, is_new: bool = False) -> None:
        at = next(at for at in self.node.plan.edges if self.node.inputs[at] is target and at not in self.found)
        alone = Accumulator(self.engine.run, self.engine.create_graph)  # it undoes broadcasting and slicing
        alone.add(target, grad)
        self.found[at] = self.engine.private_copy(alone.sums[target])


def _input_grads(node: Node, grad: Tensor, engine: BackwardPass) -> Grads:
    plain: Any = super(_HookedNode, node) if isinstance(node, _HookedNode) else node
    collector: Any = _Collector(node, engine)
    sums, engine.grads = engine.grads, collector
    try:
        plain.backward(grad if engine.create_graph else grad._array, engine)
    finally:
        engine.grads = sums
    return tuple(_transposed(node, at, collector.found.get(at)) for at in _operands(node))


class _Hooks(Interceptor):
    """The hooks of a node, or of a leaf's AccumulateGrad."""

    def __init__(self) -> None:
        self.before: dict[object, Any] = {}
        self.after: dict[object, Any] = {}

    def __call__(self, grad: Array) -> None:
        pass

    def accumulate(self, leaf: Tensor, grad: Tensor, engine: BackwardPass) -> None:
        outputs = _through(self.before, (grad,))
        if outputs[0] is not None:
            engine.store(leaf, outputs[0].clone())
        _through(self.after, (), outputs)


def _through(hooks: dict[object, Any], grads: Grads, *others: Grads) -> Grads:
    """`grads`, once each hook has had the chance to replace them."""
    for hook in list(hooks.values()):
        if (changed := hook(grads, *others)) is None:
            continue
        if not isinstance(changed, tuple):
            raise TypeError(f"a hook of a grad_fn must return a tuple or None, not {type(changed).__name__}")
        if len(changed) != len(grads):
            raise RuntimeError(f"a hook returned {len(changed)} gradients, but expected {len(grads)}")
        for old, new in zip(grads, changed):
            if new is not None and (old is None or _checked(new, old.shape).dtype != old.dtype):
                raise RuntimeError(f"a hook can't replace {old if old is None else old.dtype} with another gradient")
        grads = changed
    return grads


class _HookedNode(Node):
    """What a node turns into with its first hook, so that other nodes need not look for any."""

    __slots__ = ()

    def backward(self, g: Array, engine: BackwardPass) -> None:
        hooks: Any = (self.hooks or {})[Interceptor]
        outputs = _through(hooks.before, (engine.private_copy(g),))
        if outputs[0] is not None:
            inputs = _through(hooks.after, _input_grads(self, outputs[0], engine), outputs)
            for at, grad in zip(_operands(self), inputs):
                if (grad := _transposed(self, at, grad)) is not None:
                    engine.grads.add(self.inputs[at], grad if engine.create_graph else grad._array)


@functools.cache
def _hooked(kind: Any) -> Any:
    return _HookedNode if kind is Node else type(kind.__name__, (_HookedNode, kind), {"__slots__": ()})
