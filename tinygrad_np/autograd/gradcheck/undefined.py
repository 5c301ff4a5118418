"""Checks that each custom `backward` copes with outputs that got no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._tensor import Tensor
from ...core import Array, Node
from ...core.backward import BackwardPass, leading_to
from ...core.modes import no_grad
from ..function import _FunctionNode
from .comparison import floating_outputs

_REMEDY = "backward must handle None for an output with no gradient; check_undefined_grad=False skips this check"


class _InsistentPass(BackwardPass):
    """Runs every Function between `roots` and `inputs`. An ordinary pass skips those that no gradient reaches."""

    def __init__(self, roots: list[Any], inputs: list[Any]) -> None:
        super().__init__(retain_graph=True, create_graph=False)
        self.captured, self.wanted = dict.fromkeys(inputs), leading_to(inputs, roots)
        functions = [n for n in self.wanted if isinstance(n, _FunctionNode) and not self.wanted.isdisjoint(n.sources)]
        self.calls_left = {node.call for node in functions}
        self.grads.queue = sorted((node.order, node) for node in functions)

    def take(self, node: Node) -> Array:
        grad = super().take(node)
        if isinstance(node, _FunctionNode) and node.call in self.calls_left:
            self.calls_left.remove(node.call)
            if grad is None:
                node.backward(None, self)
        return grad


def undefined_grad_problems(call: Callable[[], Any], tracked: dict[str, Tensor]) -> dict[str, str]:
    """Gives no gradient to all the outputs, and then to each in turn with zeros for the rest. All must come to zero."""
    outputs = [out for out in floating_outputs(call()).values() if out.requires_grad]
    roots, targets = ([each._node or each for each in group] for group in (outputs, tracked.values()))
    problems = {}
    for defined in [[], *(outputs[:at] + outputs[at + 1 :] for at in range(len(outputs)) if outputs[1:])]:
        engine, seeds = _InsistentPass(roots, targets), [out.new_zeros(out.shape) for out in defined]
        try:
            with no_grad():
                engine.propagate([out._node or out for out in defined], seeds, None)
        except RuntimeError as error:
            return dict.fromkeys(list(tracked)[:1], f"Expected backward to handle undefined output grads: {error}")
        except Exception as error:
            error.add_note(_REMEDY)
            raise
        for name, target in zip(tracked, targets):
            if (grad := engine.captured[target]) is not None and grad.any():
                problems[name] = f"Expected the gradient of {name} to be None or zero when those of all outputs are"
    return problems
