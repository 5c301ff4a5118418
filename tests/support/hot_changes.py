"""What a user may do in the middle of a hot loop. Each change takes a `hot_loops.Loop`."""

import itertools

import numpy as np
from hot_loops import Loop, compare

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.core import Op

CHANGES = {}


def change(function):
    CHANGES[function.__name__] = function
    return function


def check_change(name, at, steps=4):
    def program():
        loop = Loop()
        loop.run(at)
        CHANGES[name](loop)
        loop.run(steps)
        return loop.outcome()

    return compare(program)


def before_backward(loop, action):
    loop.backward = lambda loss: (action(loss), loss.backward())


def by_turns(*choices):
    return itertools.cycle(choices).__next__


@change
def bad_labels(loop):
    label = by_turns(3, -1, 2, -100)
    loop.labels = lambda: tg.tensor([0, 1, 2, 0, 1, label()])


@change
def modified_saved_tensor(loop):
    saved = by_turns(lambda: loop.hidden, lambda: loop.last.weight, lambda: loop.last.bias)  # a bias isn't saved
    before_backward(loop, lambda loss: saved()().detach().mul_(0.5))


@change
def second_backward(loop):
    retains = by_turns(False, True, True)
    before_backward(loop, lambda loss: loss.backward(retain_graph=retains()))


@change
def hooks(loop):
    loop.last.weight.register_hook(lambda grad: loop.log.append(grad) or -grad)
    before_backward(loop, lambda loss: loop.hidden.register_hook(lambda grad: loop.log.append(grad) or 2 * grad))


@change
def hook_of_a_leaf(loop):
    loop.last.weight.register_hook(lambda grad: loop.log.append(grad) or -grad)


@change
def hook_of_a_node(loop):
    before_backward(loop, lambda loss: loop.hidden.grad_fn.register_prehook(lambda grads: (2 * grads[0],)))


@change
def hook_of_accumulate_grad(loop):
    loop.last.weight.clone().grad_fn.next_functions[0][0].register_prehook(lambda grads: (-grads[0],))


@change
def retain_grad(loop):
    loop.backward = lambda loss: (loop.hidden.retain_grad(), loss.backward(), loop.log.append(loop.hidden.grad))


@change
def accumulation(loop):
    loop.zero_grad = by_turns(None)


@change
def gradients_zeroed_in_place(loop):
    loop.zero_grad = lambda: loop.model.zero_grad(set_to_none=False)


@change
def frozen_weight(loop):
    loop.middle.weight.requires_grad_(False)


@change
def frozen_after_forward(loop):
    loop.zero_grad = lambda: loop.model.requires_grad_().zero_grad()
    before_backward(loop, lambda loss: loop.middle.weight.requires_grad_(False))


@change
def tied_weights(loop):
    loop.middle.bias = loop.first.bias


@change
def weights_on_one_memory(loop):
    loop.middle.bias.data = loop.first.bias.data


@change
def rebound_data(loop):
    loop.first.weight.data = loop.first.weight.data * 0.5
    loop.middle.weight.data = loop.middle.weight.data.clone().T


@change
def rebound_gradient(loop):
    def backward(loss):
        loss.backward()
        loop.middle.weight.grad = loop.middle.weight.grad.T
        loop.middle.bias.grad = loop.first.bias.data  # which the same step writes to

    loop.backward = backward


@change
def weights_written_through_numpy(loop):
    before_backward(loop, lambda loss: np.negative(array := loop.last.weight.detach().numpy(), out=array))


@change
def optimizer_settings(loop):
    settings = by_turns({"lr": 0.1, "betas": (0.5, 0.6)}, {"weight_decay": 0.3}, {"maximize": True}, {"amsgrad": True})
    before_backward(loop, lambda loss: loop.optimizer.param_groups[0].update(settings()))


@change
def another_optimizer(loop):
    loop.optimizer = optim.SGD(loop.model.parameters(), 0.1, momentum=0.9)


@change
def read_only_weight(loop):
    loop.last.bias.data = tg.from_numpy(np.frombuffer(bytes(3 * 8)))
    loop.optimizer = optim.Adam(loop.model.parameters(), 0.01)


@change
def floats(loop):
    values = by_turns((0.25, 0.6), (-3.0, 1.0), (2, 0.0), (0.0, 0.1))
    before_backward(loop, lambda loss: vars(loop).update(zip(("factor", "dropout"), values())))


@change
def batch_sizes(loop):
    rows = by_turns(1, 7, 6)
    before_backward(loop, lambda loss: setattr(loop, "rows", rows()))


@change
def read_only_and_strided_inputs(loop):
    array = np.random.default_rng(0).random((12, 10))
    read_only = array[:6, :5].copy()
    read_only.flags.writeable = False
    arrays = by_turns(read_only, array[::2, ::2], array[:5, :6].T, np.broadcast_to(array[0, :5], (6, 5)))
    loop.inputs = lambda: tg.from_numpy(arrays())


@change
def another_op_of_the_same_shape(loop):
    loop.activation = tg.sigmoid


@change
def gradient_penalty(loop):
    def backward(loss):
        (slope,) = tg.autograd.grad(loss, loop.hidden, create_graph=True)
        (loss + slope.square().sum()).backward()

    loop.backward = backward


@change
def chosen_inputs(loop):
    inputs = by_turns([loop.last.bias], [loop.first.weight, loop.middle.bias], [nn.Parameter(tg.ones(3))])
    loop.backward = lambda loss: loss.backward(tg.tensor(2.0).double(), inputs=inputs())


@change
def op_with_side_effects(loop):
    op = Op("noted", lambda x: loop.log.append("forward") or x + 1, x=lambda g: loop.log.append("rule") or g * 1)
    loop.activation = op


@change
def update_with_side_effects(loop):
    class Noted(optim.Optimizer):
        @staticmethod
        def update(grad):
            loop.log.append("update")
            return grad * len(loop.log)

    loop.optimizer = Noted(loop.model.parameters(), {"lr": 0.01})


@change
def pass_within_a_pass(loop):
    def inner(grad):
        with tg.enable_grad():
            loop.log.append(tg.autograd.grad(loop.last.bias.exp().sum(), loop.last.bias))

    loop.middle.bias.register_hook(inner)
