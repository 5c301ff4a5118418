"""`backward` and `grad`, which check their arguments and start a backward pass."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .backward import BackwardPass
from .dtypes import NumpyDtype
from .graph import Target
from .modes import set_grad_enabled, state
from .tensor import is_tensor, requires_grad, wrap

if TYPE_CHECKING:
    from .._tensor import Tensor

Tensors: TypeAlias = "Tensor | Sequence[Tensor]"
Seeds: TypeAlias = "Tensor | Sequence[Tensor | None] | None"


class PassChoice(threading.local):
    kind: type[BackwardPass] = BackwardPass
    reached: set[Tensor] | None = None  # by the `backward` under way and those within it, if it has followers


next_pass = PassChoice()  # the compiler sets the default, and anomaly detection one thread's own

# Each is called after `backward` with its key, the pass and the leaves reached. A hook would keep the pass in NumPy.
followers: weakref.WeakKeyDictionary[Any, Callable[..., None]] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def same_rounding() -> Iterator[None]:
    """Within this block nothing turns native, so equal passes give equal bits."""
    previous = next_pass.kind
    next_pass.kind = BackwardPass if previous is PassChoice.kind else previous
    try:
        yield
    finally:
        next_pass.kind = previous


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if is_tensor(tensors) else list(tensors.values() if isinstance(tensors, dict) else tensors)


def _targets(tensors: list[Tensor], role: str) -> list[Target]:
    if not tensors:
        raise RuntimeError(f"the list of {role} cannot be empty")
    for position, tensor in enumerate(tensors):
        if not requires_grad(tensor):
            raise RuntimeError(f"element {position} of {role} does not require grad and does not have a grad_fn")
    return [tensor._node or tensor for tensor in tensors]


def _one(dtype: NumpyDtype, ndim: int) -> Any:
    return np.array(1, dtype, ndmin=ndim)


def _seed(output: Tensor, seed: Tensor | None) -> Tensor:
    array = output._array
    if seed is None:
        if array.size != 1:
            raise RuntimeError(f"grad can be implicitly created only for scalar outputs, not for {output.shape}")
        return wrap(state.runner().run(_one, array.dtype, array.ndim))
    if not is_tensor(seed):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(seed).__name__}")
    if seed._array.shape != array.shape:
        raise RuntimeError(f"Mismatch in shape: the gradient has {seed.shape} and the output has {output.shape}")
    return seed


def _differentiate(
    outputs: Tensors, seeds: Seeds, inputs: list[Tensor] | None, retain_graph: bool | None, create_graph: bool
) -> tuple[BackwardPass, list[Tensor | None]]:
    tensors = _listed(outputs)
    given = [None] * len(tensors) if seeds is None else _listed(seeds)
    if len(given) != len(tensors):
        raise RuntimeError(f"got {len(tensors)} tensors and {len(given)} gradients")
    roots, targets = _targets(tensors, "tensors"), None if inputs is None else _targets(inputs, "inputs")
    engine = next_pass.kind(create_graph if retain_graph is None else retain_graph, create_graph)
    outer_mode, state.grad_enabled = state.grad_enabled, create_graph
    try:
        engine.propagate(roots, list(map(_seed, tensors, given)), targets)
    finally:
        state.grad_enabled = outer_mode
    return engine, [engine.captured[target] for target in targets or ()]


def _accumulate(
    outputs: Tensors, seeds: Seeds, chosen: list[Tensor] | None, retain_graph: bool | None, create_graph: bool
) -> BackwardPass:
    engine, grads = _differentiate(outputs, seeds, chosen, retain_graph, create_graph)
    if chosen:
        with set_grad_enabled(create_graph):
            for tensor, found in zip(chosen, grads):
                if found is not None and not (tensor._node and tensor._node.retained):
                    engine.store_with_hooks(tensor, found)
    return engine


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: None = None,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradient of `tensors` to the `.grad` of every leaf, or of the `inputs` alone."""
    if grad_variables is not None:
        raise NotImplementedError("backward() does not support grad_variables; use grad_tensors")
    chosen = None if inputs is None else list(dict.fromkeys(_listed(inputs)))
    if not followers:
        _accumulate(tensors, grad_tensors, chosen, retain_graph, create_graph)
        return
    outer = next_pass.reached  # a custom Function's rule may call `backward` too
    reached = next_pass.reached = set() if outer is None else outer
    try:
        engine = _accumulate(tensors, grad_tensors, chosen, retain_graph, create_graph)
    finally:
        next_pass.reached = outer
    reached.update(*engine.reached)
    for owner, follow in list(followers.items()) if outer is None else ():
        follow(owner, engine, reached)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """Returns the gradient of `outputs` for each of `inputs`, and leaves `.grad` alone."""
    if not only_inputs:
        raise NotImplementedError("grad() does not support only_inputs=False")
    if is_grads_batched:
        from ..func import vmap

        def for_one(seeds: Seeds) -> Any:
            unused: Any = {"allow_unused": allow_unused, "materialize_grads": materialize_grads}
            found = grad(outputs, _listed(inputs), seeds, retain_graph, create_graph, **unused)
            missing[:] = [each is None for each in found]
            return [each for each in found if each is not None]

        missing: list[bool] = []
        with set_grad_enabled(create_graph):
            batches = iter(vmap(for_one)(grad_outputs))
        return tuple(None if is_missing else next(batches) for is_missing in missing)
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True")
    chosen = _listed(inputs)
    _, grads = _differentiate(outputs, grad_outputs, chosen, retain_graph, create_graph)
    for position, tensor in enumerate(chosen):
        if grads[position] is None and materialize_grads:
            grads[position] = tensor.new_zeros(tensor.shape, requires_grad=create_graph)
        elif grads[position] is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "Set allow_unused=True if this is the desired behavior."
            )
    return dict(zip(inputs, grads)) if isinstance(inputs, dict) else tuple(grads)
