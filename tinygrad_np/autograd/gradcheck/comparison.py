"""Two ways to compare backprop with central differences: entry by entry, and along random directions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ..._tensor import Tensor
from ...core import is_tensor, state, wrap
from ...core.differentiate import grad
from ...core.dtypes import Values
from ..functional import as_tuple, jacobian_blocks
from .numerical import central_differences, directional_difference, values_of

DIRECTIONS = 3  # the middle error counts, so one step across a kink such as ReLU's doesn't fail a right gradient
_WORTH_BATCHING = 64  # input elements
_NOT_REENTRANT = "Backward is not reentrant: two passes give {} different gradients"


class Tolerances(NamedTuple):
    eps: float
    atol: float
    rtol: float
    nondet_tol: float


class Finding(NamedTuple):
    """The outcome for one input, with the two values of the comparison that decided it."""

    shape: tuple[int, ...]
    analytic: float
    numerical: float
    problems: list[str]


def floating_outputs(returned: Any) -> dict[int, Tensor]:
    return {at: out for at, out in enumerate(as_tuple(returned)) if is_tensor(out) and out.is_floating_point()}


def _checked_outputs(call: Callable[[], Any]) -> tuple[dict[int, Tensor], Callable[[], Values]]:
    """The outputs that have a gradient (all, if none has), and a function that computes them anew as one vector."""
    outputs = floating_outputs(call())
    outputs = {at: out for at, out in outputs.items() if out.requires_grad} or outputs

    def evaluate() -> Values:
        returned = as_tuple(call())
        return np.concatenate([[], *(values_of(returned[at]).ravel() for at in outputs)])

    return outputs, evaluate


def _pieces(rows: Values, outputs: dict[int, Tensor]) -> list[Values]:
    """Splits an array whose first dim runs over the elements of all the outputs."""
    pieces = np.split(rows, np.cumsum([out.numel() for out in outputs.values()], dtype=int))
    return [piece.reshape(out.shape + rows.shape[1:]) for piece, out in zip(pieces, outputs.values())]


def _error(analytic: Any, numerical: Any) -> Any:
    return np.nan_to_num(abs(analytic - numerical), nan=np.inf)


def _position(flat: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


def compare_jacobians(call: Callable[[], Any], tracked: dict[str, Tensor], within: Tolerances) -> dict[str, Finding]:
    """In batches if all then passes. Any doubt is settled the plain way, which takes nothing for granted."""
    if sum(x.numel() for x in tracked.values()) >= _WORTH_BATCHING and not state.listeners:
        with contextlib.suppress(Exception):
            findings = _compare_entries(call, tracked, within, in_batches=True)
            if not any(each.problems for each in findings.values()):
                return findings
    return _compare_entries(call, tracked, within, in_batches=False)


def _estimator(call: Callable[[], Any], outputs: Iterable[int], evaluate: Callable[[], Values], eps: float) -> Any:
    """Central differences from a recording, if real calls agree with them along a random direction."""
    from .replay import Recording

    recording = Recording(lambda: list(map(as_tuple(call()).__getitem__, outputs)))

    def estimate(x: Values) -> Values:
        with contextlib.suppress(Exception):
            jacobian = recording.central_differences(x, eps)
            direction = np.asarray(np.random.default_rng(0).normal(size=x.shape))
            along = directional_difference(evaluate, x, direction, eps * max(float(np.linalg.norm(direction)), 1))
            if np.allclose(np.tensordot(jacobian, direction, x.ndim), along, 1e-6, 1e-7):
                return jacobian
        return central_differences(evaluate, x, np.full(x.shape, eps))

    return estimate


def _compare_entries(
    call: Callable[[], Any], tracked: dict[str, Tensor], within: Tolerances, in_batches: bool
) -> dict[str, Finding]:
    """Two evaluations for each input element, and two backward passes for each output element."""
    outputs, evaluate = _checked_outputs(call)
    inputs, estimate = list(tracked.values()), in_batches and _estimator(call, outputs, evaluate, within.eps)
    analytic, again = (
        [list(map(values_of, jacobian_blocks(out, inputs, False, vectorize=in_batches))) for out in outputs.values()]
        for _ in range(2)
    )
    findings = {}
    for column, (name, x) in enumerate(tracked.items()):
        steps = np.full(x.shape, within.eps)
        estimates = _pieces(estimate(x._array) if estimate else central_differences(evaluate, x._array, steps), outputs)
        problems, worst_pairs = [], [(False, -1.0, 0.0, 0.0)]
        for row, (which, out) in enumerate(outputs.items()):
            got, numerical = analytic[row][column], estimates[row]
            if got.size == 0:
                continue
            wrong = ~np.isclose(got, numerical, within.rtol, within.atol)
            with np.errstate(all="ignore"):
                errors = np.where(wrong | ~wrong.any(), _error(got, numerical), -1)
            worst = _position(errors.argmax(), errors.shape)
            worst_pairs.append((bool(wrong.any()), errors[worst], float(got[worst]), float(numerical[worst])))
            if wrong.any():
                problems.append(
                    f"Jacobian mismatch for output {which} with respect to {name}: {wrong.sum()} of {wrong.size} "
                    f"entries differ. The worst is output element {worst[: out.ndim]} by input element "
                    f"{worst[out.ndim :]}: analytic {got[worst]:.8g}, numerical {numerical[worst]:.8g}"
                )
            elif not np.allclose(got, again[row][column], 0, within.nondet_tol):
                problems.append(_NOT_REENTRANT.format(name))
        findings[name] = Finding(tuple(x.shape), *max(worst_pairs)[2:], problems)
    return findings


def compare_projections(call: Callable[[], Any], tracked: dict[str, Tensor], within: Tolerances) -> dict[str, Finding]:
    """Adds up the outputs with random signs, and checks that sum's derivative along random directions in each input."""
    outputs, evaluate = _checked_outputs(call)
    generator = np.random.default_rng(0)  # its own, so that a check is repeatable and leaves the user's stream alone

    def signs(shape: Any) -> Values:
        return np.asarray(generator.integers(0, 2, shape, np.int8) * 2.0 - 1)

    weights, inputs = signs(sum(out.numel() for out in outputs.values())), list(tracked.values())

    def gradients() -> list[Values]:
        if not any(out.requires_grad for out in outputs.values()):
            return [np.zeros(x.shape) for x in inputs]
        seeds = [wrap(piece).to(out.dtype) for piece, out in zip(_pieces(weights, outputs), outputs.values())]
        return list(map(values_of, grad(list(outputs.values()), inputs, seeds, True, materialize_grads=True)))

    findings = {}
    for (name, x), analytic, again in zip(tracked.items(), gradients(), gradients()):

        def both_ways(direction: Values, x: Tensor = x, analytic: Values = analytic) -> tuple[float, float]:
            numerical = directional_difference(evaluate, x._array, direction, within.eps)
            with np.errstate(all="ignore"):
                return float(np.sum(analytic * direction, where=direction != 0)), float(weights @ numerical)

        directions = [signs(x.shape) for _ in range(DIRECTIONS)]
        trials = sorted(zip(map(both_ways, directions), directions), key=lambda trial: _error(*trial[0]))
        pair, direction = trials[DIRECTIONS // 2]
        problems = []
        allowed = within.atol + within.rtol * np.linalg.norm(analytic)  # the norm is a projection's typical size
        if not abs(pair[0] - pair[1]) <= allowed < np.inf:
            element, (got, numerical) = _narrowed(both_ways, direction)
            problems.append(
                f"Jacobian mismatch with respect to {name}, for a random projection of the outputs. "
                f"At input element {element}: analytic {got:.8g}, numerical {numerical:.8g}"
            )
        elif not np.allclose(analytic, again, 0, within.nondet_tol):
            problems.append(_NOT_REENTRANT.format(name))
        findings[name] = Finding(tuple(x.shape), *pair, problems)
    return findings


def _narrowed(
    both_ways: Callable[[Values], tuple[float, float]], direction: Values
) -> tuple[tuple[int, ...], tuple[float, float]]:
    """An element that is to blame for a wrong derivative along `direction`, by keeping the worse half each time."""

    def part(span: range) -> Values:
        kept = np.zeros(direction.size)
        kept[span.start : span.stop] = direction.flat[span.start : span.stop]
        return kept.reshape(direction.shape)

    span = range(direction.size)
    while len(span) > 1:
        span = max(span[: len(span) // 2], span[len(span) // 2 :], key=lambda half: _error(*both_ways(part(half))))
    return _position(span.start, direction.shape), both_ways(np.abs(part(span)))
