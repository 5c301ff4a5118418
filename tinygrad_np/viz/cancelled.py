"""Finding the biases that a later normalisation cancels. Their gradient is only rounding, and no sign of trouble."""

from __future__ import annotations

from .graph import Vertex, users_of
from .statistics import Statistics

_NORMALISERS = {"batch_norm", "instance_norm", "group_norm", "layer_norm", "softmax", "attention", "attention_weights"}
_REACH = 8  # ops from the bias to its normalisation, as from the keys of attention to its softmax
_ROUNDING = 1e-4  # a bias's gradient is a sum, and this is what is left of terms that cancel


def mark_cancelled_biases(ops: list[Vertex]) -> None:
    users = users_of(ops)
    for bias, (op, *_) in list(users.items()):
        is_added = op.title == "add" or any(each.source is bias and each.role == "bias" for each in op.edges)
        if bias.kind != "parameter" or not is_added or not isinstance(bias.grad, Statistics):
            continue
        # The terms are the gradient of the op's result. If that wasn't watched, the weight's is of their size.
        sizes = [each.grad for each in (op, *(edge.source for edge in op.edges)) if each is not bias]
        if bias.grad.norm < _ROUNDING * next((each.norm for each in sizes if isinstance(each, Statistics)), 0):
            ahead = [op]
            for _ in range(_REACH):
                ahead = list(dict.fromkeys(user for each in ahead for user in users[each]))
                if found := next((each for each in ahead if each.title in _NORMALISERS), None):
                    bias.cancelled_by = found.title
                    break
