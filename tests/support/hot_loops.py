"""Programs with everything forced native, beside the same programs in NumPy."""

import collections
import contextlib
import itertools
import math
import traceback
import types

import numpy as np
from compiled_kernels import assert_close
from random_programs import random_program
from samples import tensors_in

import tinygrad_np as tg
import tinygrad_np.nn.functional as F
from tinygrad_np import nn, optim
from tinygrad_np.compiler.hot import own_policy
from tinygrad_np.compiler.hot.pieces import BACKWARD
from tinygrad_np.compiler.hot.policy import Policy

WARM_UP = 3  # backward passes: one starts the sampling, one is sampled, and one is traced


class Impatient(Policy):
    """Compiles all that it meets, and counts the native calls. Then it samples every other pass."""

    def __init__(self):
        super().__init__(history=1)
        self._funds, self.hits, self._is_counting = math.inf, collections.Counter(), False

    def _choose(self, sample):
        for piece in sample.pieces:
            piece.last_sample, piece.spent = self._samples, 1e9 * (piece.spent > 0 and piece.attempts < 3)
        super()._choose(sample)

    def _conclude(self, sample):
        gap = super()._conclude(sample)
        if self.workshop and self.workshop.variants and not self._is_counting:
            self._count(self.attempt, self._between_samples().run)
        return min(gap, 1)

    def _count(self, attempt, run):
        def counting(kernel, *args):
            result = attempt(kernel, *args)
            self.hits[getattr(kernel, "__name__", kernel if kernel is BACKWARD else "")] += result is not NotImplemented
            return result

        def running(*call):
            return run(*call) if (result := counting(*call)) is NotImplemented else result

        self.attempt, self._is_counting = counting, True
        self._between_samples = itertools.repeat(types.SimpleNamespace(run=running)).__next__


@contextlib.contextmanager
def forced():
    with own_policy(policy := Impatient()):
        yield policy


def in_numpy():
    policy = Policy()
    policy.countdown = math.inf
    return own_policy(policy)


def assert_same(got, expected, tolerance):
    """For tensors and plain values, in lists and tuples."""
    if isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair, tolerance)
    elif tg.is_tensor(expected):
        assert (got.requires_grad, got.is_contiguous()) == (expected.requires_grad, expected.is_contiguous())
        assert_close([got.detach().numpy()], [expected.detach().numpy()], tolerance)
    else:
        assert got == expected


def compare(program, tolerance=1e-9):
    """Returns how often each kernel, and "backward", ran natively."""
    tg.manual_seed(0)
    with in_numpy():
        expected = program(), tg.get_rng_state()
    tg.manual_seed(0)
    with forced() as policy:
        got = program(), tg.get_rng_state()
    assert_same(got, expected, tolerance)
    return +policy.hits


class Loop:
    """A training loop with parts to replace. Its log keeps tensors as they are, so a later write to one would show."""

    def __init__(self):
        self.first, self.middle, self.last = layers = nn.Linear(5, 7), nn.Linear(7, 7), nn.Linear(7, 3)
        self.model = nn.ModuleList(layers).double()
        self.optimizer = optim.Adam(self.model.parameters(), 0.01)
        self.rows, self.factor, self.dropout, self.log = 6, 1.5, 0.2, []
        self.zero_grad, self.activation, self.backward = self.model.zero_grad, tg.tanh, tg.Tensor.backward

    def inputs(self):
        return tg.rand(self.rows, 5, dtype=self.first.weight.dtype)

    def labels(self):
        return tg.randint(3, (self.rows,))

    def step(self):
        self.zero_grad()
        self.hidden = self.activation(self.first(self.inputs()))
        logits = self.last(self.middle(F.dropout(self.hidden, self.dropout)))
        loss = F.cross_entropy(logits, self.labels()) * self.factor
        self.backward(loss)
        self.optimizer.step()
        self.log.append([loss, self.hidden, [each.grad for each in self.model.parameters()]])

    def run(self, steps):
        for _ in range(steps):
            try:
                self.step()
            except (RuntimeError, IndexError, ValueError) as error:
                line = next(each for each in traceback.extract_tb(error.__traceback__) if each.name == "step").line
                self.log.append(f"{line}: {error!r} {getattr(error, '__notes__', '')}")

    def outcome(self):
        weights = list(self.model.parameters())
        state = [each for own in self.optimizer.state.values() for each in own.values()]
        return self.log, weights, [each._version_counter for each in weights], state


def check_sample(sample, dtype, hooked=False):
    """Forward and backward on values that were never traced. A hook leaves the pass to the rules, one by one."""

    def program():
        case, results = sample.build(tg, dtype), []
        for at in range(WARM_UP + 1):
            for x in case.inputs + case.parameters:
                if x.is_floating_point() and at == WARM_UP:
                    x.detach().mul_(0.97)
            inputs = [x.clone() if place in sample.writes else x for place, x in enumerate(case.inputs)]
            outputs = [each for each in tensors_in(case.function(*inputs)) if tg.is_tensor(each)]
            arrays = [each.detach().numpy() for each in (*inputs, *outputs)]
            results.append([np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)])
            tracked, leaves = [out for out in outputs if out.requires_grad], case.tracked
            if not tracked:  # a pass must still keep the policy's time
                tracked = leaves = [tg.ones(1, requires_grad=True)]
            if hooked:
                tracked = [out.clone() for out in tracked]
                tracked[0].register_hook(lambda grad: None)
            seeds = [tg.linspace(1, 2, out.numel(), dtype=out.dtype).reshape(out.shape) for out in tracked]
            results.append([outputs, tg.autograd.grad(tracked, leaves, seeds, allow_unused=True)])
        return results, case.buffers

    return compare(program, 1e-4 if dtype == "float32" else 1e-10)


def check_random_program(seed):
    function, shapes = random_program(seed)

    def program():
        results = []
        for _ in range(WARM_UP + 2):
            inputs = [tg.randn(shape, dtype=tg.float64) for shape in shapes]
            results.append(function(*inputs))  # with writes through views, which would spoil saved values
            leaves = [each.requires_grad_() for each in inputs]
            loss = sum(each.sin().mean() for each in function(*leaves, writes=False))
            results.append(tg.autograd.grad(loss, leaves))
        return results

    return compare(program)
