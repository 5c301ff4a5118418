"""An anomaly report follows the infinities behind a NaN to where they came from, and names no others."""

import gc
import re
import weakref
from math import inf

import numpy as np
import pytest
from graphs import leaf

import tinygrad_np as tg
from tinygrad_np.autograd import Function, detect_anomaly, origins
from tinygrad_np.nn import functional as F

pytestmark = pytest.mark.filterwarnings("ignore:.* made a NaN:RuntimeWarning")


def report(program, **options):
    with detect_anomaly(), pytest.raises(RuntimeError, match="nan values") as caught:
        program().sum().backward(**options)
    return str(caught.value)


def blamed(text):
    return sorted(re.findall(r"from this: (.*?)(?:, |\. |\.$| as )", text))


def big():
    return leaf(1000, 1)


def times_zero(x):
    return x * leaf(0)


def written(key, view=lambda x: x, recorded=True):
    base = tg.zeros(2, 2, dtype=tg.float64)
    earlier = base.T
    view(base)[key] = (big() if recorded else big().detach()).exp()
    return times_zero(earlier)


def updated_view(x):
    x[:1].exp_()
    return times_zero(x)


def overwritten():
    x = big().exp()
    x[0] = leaf(0).log()[0]
    return times_zero(x)


class NumpyDouble(Function):
    forward = staticmethod(lambda ctx, x: tg.tensor(x.numpy(force=True) * 2))
    backward = staticmethod(lambda ctx, g: tg.tensor(g.numpy(force=True) * 2))


class Steep(Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: tg.tensor(np.full(g.shape, inf)))


EXP, LOG = "exp made an infinity", "log made an infinity"
SECOND = tg.tensor([False, True])
FORWARD = {
    "exp": (lambda: (e := big().exp()) / e.sum(), [EXP]),
    "pow": (lambda: times_zero(big() ** 200), ["pow made an infinity"]),
    "matmul": (lambda: times_zero((x := leaf(1e200, 1)[None]) @ x.T), ["mm made an infinity"]),
    "log": (lambda: (p := leaf(0, 1)) * p.log(), [LOG]),
    "division": (lambda: (1 / leaf(0) + 1).sin(), ["div made an infinity"]),
    "cast": (lambda: times_zero(leaf(1e9).half()), ["to made an infinity"]),
    "scalars": (lambda: times_zero(big()[0].exp() + 1), [EXP]),
    "two meet": (lambda: big().exp() + leaf(0, 1).log(), [EXP, LOG]),
    "no gradient": (lambda: times_zero((big().detach().exp() + 1).flip(0)), [EXP]),
    "NaN without gradient": (lambda: leaf(1) * (big().detach().exp() * 0 + 1), [EXP]),
    "views": (lambda: times_zero(big().exp().expand(3, 2).T.detach()[0].data), [EXP]),
    "in place": (lambda: times_zero(big().clone().exp_().add_(1).mul_(2)), [EXP]),
    "in place, no gradient": (lambda: times_zero(big().detach().exp_().add_(1).mul_(2)), [EXP]),
    "in a view": (lambda: updated_view(big().clone()), [EXP]),
    "in a view, no gradient": (lambda: updated_view(big().detach()), [EXP]),
    "setitem": (lambda: written(1), [EXP]),
    "setitem, no gradient": (lambda: written([1], recorded=False), [EXP]),
    "setitem in a view": (lambda: written(0, lambda x: x.T), [EXP]),
    "overwritten": (overwritten, [LOG]),
    "custom Function": (lambda: times_zero(NumpyDouble.apply(big().exp())), [EXP]),
    "data": (
        lambda: times_zero(tg.tensor([inf]) + 1),
        ["An infinity was already in the data or parameter that add got"],
    ),
    "all masked": (lambda: big().masked_fill(big() > 0, -inf).softmax(0), ["An infinity was given to masked_fill"]),
    "harmless mask": (lambda: big().exp().masked_fill(SECOND, -inf).softmax(0), [EXP]),
    "harmless added mask": (lambda: F.log_softmax(big().exp() + leaf(1, 0).log(), 0), [EXP]),
    "sliced away": (lambda: times_zero(tg.cat([big().exp(), leaf(0).log()])[1:]), [LOG]),
    "other element": (lambda: tg.cat([big().exp(), leaf(0).log()]) * leaf(0, 1, 1), [EXP]),
    "beside 0 / 0": (lambda: leaf(1, 0) * big().exp() / leaf(1, 0), []),
    "finite again": (lambda: (big().exp().tanh() - 2).sqrt(), []),
}


@pytest.mark.parametrize("name", FORWARD)
def test_a_forward_nan(name):
    program, expected = FORWARD[name]
    assert blamed(report(program)) == expected


def hooked():
    y = leaf(1) * 0
    y.register_hook(lambda grad: grad / 0)
    return y


SQRT = "sqrt made an infinite gradient"
BACKWARD = {
    "ops later": (lambda: ((leaf(1, 2) * 0).flip(0)[:1] * 3 + 0).sqrt(), [SQRT]),
    "scalars": (lambda: (leaf(1)[0] * 0 * 3).sqrt(), [SQRT]),
    "distance": (lambda: (leaf(1, 2) - leaf(1, 2)).square().sum().sqrt(), [SQRT]),
    "paths meet": (lambda: (x := leaf(0)).sqrt() - x**0.5, ["pow made an infinite gradient", SQRT]),
    "slices meet": (lambda: (x := leaf(0, 1))[0].sqrt() - x[0] ** 0.5, ["pow made an infinite gradient", SQRT]),
    "saved": (lambda: 1 / (1 + big().exp()), [EXP]),
    "hidden by where": (lambda: tg.where(SECOND, big().exp(), 0), [EXP]),
    "saved data": (
        lambda: (leaf(1) * leaf(inf).detach()).tanh(),
        ["An infinity was already in a value that mul saved"],
    ),
    "through a Function": (lambda: NumpyDouble.apply(leaf(1) * 0).sqrt(), [SQRT]),
    "from a Function": (lambda: Steep.apply(leaf(1) * 0 + 1), ["Steep made an infinite gradient"]),
    "hook": (hooked, ["A hook on the result of mul made an infinite gradient"]),
    "other element": (lambda: tg.cat([(y := leaf(0, 0) * tg.tensor([0, 1]))[:1].sqrt(), y[1:] ** 0.5]), [SQRT]),
    "0 / 0": (lambda: leaf(0).sqrt() * 0 + big().exp(), []),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", BACKWARD)
def test_a_backward_nan(name, create_graph):
    program, expected = BACKWARD[name]
    assert blamed(report(program, create_graph=create_graph)) == expected


def test_the_warning_and_the_error_show_the_line_of_the_infinity():
    line = r"(?s)exp made an infinity.*\n    e = big\(\).exp\(\)"
    with detect_anomaly():
        e = big().exp()
        with pytest.warns(RuntimeWarning, match="(?s)div made a NaN.*" + line[4:]):
            p = e / e.sum()
        with pytest.raises(RuntimeError, match=line):
            p[0].backward()


def test_an_infinite_seed():
    assert "infinity was in the gradient given" in report(lambda: leaf(1) * 0, gradient=leaf(inf)[0].detach())


def test_a_masked_model_gets_the_same_numbers():
    def step():
        tg.manual_seed(0)
        layer, x = tg.nn.TransformerEncoderLayer(8, 2, 16), tg.randn(5, 2, 8)
        y = layer(x, tg.nn.Transformer.generate_square_subsequent_mask(5))
        return [y, *tg.autograd.grad(y[0].square().sum(), list(layer.parameters())), tg.rand(1)]

    assert all(map(tg.equal, step(), detect_anomaly()(step)()))


def test_nothing_is_kept_alive():
    gc.collect()
    before = len(origins.infinities.shadows)
    with detect_anomaly():
        e = big().detach().exp()
        memory, later = weakref.ref(e._array), e + 1
        del e
        assert memory() is None and blamed(report(lambda later=later: times_zero(later))) == [EXP]
        del later
    gc.collect()
    assert len(origins.infinities.shadows) == before
