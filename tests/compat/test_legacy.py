"""Device boilerplate and old spellings."""

import numpy as np
import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np.autograd import (
    Variable,
)


def test_variable_is_a_new_leaf_on_the_same_memory():
    data = leaf(1) * 2
    variable = Variable(data, requires_grad=True)
    assert type(variable) is tg.Tensor and variable.is_leaf and variable.requires_grad
    assert np.shares_memory(variable.numpy(force=True), data.numpy(force=True))
    assert isinstance(data, Variable) and not isinstance(1, Variable) and not Variable(data).requires_grad
    with pytest.raises(TypeError, match="has to be a tensor"):
        Variable([1.0])


def test_device_boilerplate_says_cpu():
    assert not (tg.cuda.is_available() or tg.backends.mps.is_available() or tg.accelerator.is_available())
    assert (tg.cuda.device_count(), tg.accelerator.current_accelerator(), tg.ones(1).is_cuda) == (0, None, False)
    weight, scaler = tg.ones(1, requires_grad=True), tg.cuda.amp.GradScaler()
    with tg.autocast("cuda"):
        scaler.scale(3 * weight).backward()
    scaler.step(tg.optim.SGD([weight], lr=1))
    assert weight.item() == -2
    for refused in (tg.cuda.current_device, lambda: tg.autocast("cpu"), lambda: tg.set_default_device("cuda")):
        with pytest.raises(NotImplementedError):
            refused()


def test_old_constructors_and_types():
    x = tg.LongTensor([1.9, 2])
    assert (x.tolist(), x.type(), tg.FloatTensor(2, 3).shape) == ([1, 2], "torch.LongTensor", (2, 3))
    assert isinstance(x, tg.LongTensor) and not isinstance(x, tg.FloatTensor)
    assert {x.type(each).dtype for each in (tg.FloatTensor, "torch.FloatTensor", tg.float, tg.Tensor)} == {tg.float32}
    assert tg.FloatTensor(np.arange(2.0)).dtype == tg.float32
    assert (x.nelement(), x.ndimension(), x.element_size(), tg.ones(2, 3).T.stride()) == (2, 1, 8, (1, 3))


def test_sharing_memory_between_processes_is_refused():
    for share in tg.ones(2).share_memory_, tg.nn.Sequential(tg.nn.Linear(2, 2)).share_memory:
        with pytest.raises(NotImplementedError, match="Hogwild workers would train copies"):
            share()
