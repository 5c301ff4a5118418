"""A list where a tensor belongs gets an error that says so, from every function and layer."""

import pytest
from samples import SAMPLES

import tinygrad_np as tg
from tinygrad_np.nn import functional as F

TAKE_LISTS = "as_tensor", "nn.Identity", "Tensor.__getitem__"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES if not each.call and each.name not in TAKE_LISTS], ids=repr
)
def test_a_list_in_place_of_a_tensor_is_a_type_error(sample):
    """PyTorch's kernels raise TypeError too. Its Python layers stumble on a missing attribute before they get there."""
    for at in range(sample.name.startswith("Tensor."), len(sample.build(tg).inputs)):
        case = sample.build(tg)
        if case.inputs[at].ndim:  # a number can often stand for a 0-d tensor
            case.inputs[at] = case.inputs[at].tolist()
            with pytest.raises(TypeError):
                case.function(*case.inputs)


def test_normalize_refuses_out():
    with pytest.raises(NotImplementedError, match="out"):
        F.normalize(tg.ones(2, 2), 2.0, 1, 1e-12, tg.ones(2, 2))


def test_a_warning_points_at_the_users_line():
    with pytest.warns(UserWarning, match="broadcasting") as caught:
        F.mse_loss(tg.ones(2, 1), tg.ones(2))
    with pytest.warns(UserWarning, match="Implicit dimension") as more:
        F.softmax(tg.ones(2))
    assert {each.filename for each in [*caught, *more]} == {__file__}
