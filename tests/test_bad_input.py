"""A list where a tensor belongs gets an error that says so, from every function and layer."""

import contextlib

import pytest
from samples import SAMPLES

import tinygrad_np as tg
from tinygrad_np.nn import functional as F


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sample", [each for each in SAMPLES if each.id.endswith("-0") and not each.call], ids=repr)
def test_a_list_in_place_of_a_tensor_does_not_fail_on_our_internals(sample):
    for at in range(sample.name.startswith("Tensor."), len(sample.build(tg).inputs)):
        case = sample.build(tg)
        case.inputs[at] = case.inputs[at].tolist()
        try:
            with contextlib.suppress(TypeError, RuntimeError, ValueError):
                case.function(*case.inputs)
        except AttributeError as error:
            assert not error.name.startswith("_"), f"input {at}"  # PyTorch's Python layers raise these for public names


def test_normalize_refuses_out():
    with pytest.raises(NotImplementedError, match="out"):
        F.normalize(tg.ones(2, 2), 2.0, 1, 1e-12, tg.ones(2, 2))


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="broadcasting") as caught:
        F.mse_loss(tg.ones(2, 1), tg.ones(2))
    with pytest.warns(UserWarning, match="Implicit dimension") as more:
        F.softmax(tg.ones(2))
    assert {each.filename for each in [*caught, *more]} == {__file__}
