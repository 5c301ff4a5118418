import pytest

import tinygrad_np as tg

pytestmark = pytest.mark.extras


def test_the_columns_of_a_matrix_are_its_datasets():
    axes = pytest.importorskip("matplotlib.figure").Figure().add_subplot()
    x = tg.randn(50, 3)
    assert len(axes.boxplot(x)["boxes"]) == len(axes.violinplot(x)["bodies"]) == len(axes.plot(x)) == 3
    assert axes.hist(x)[0].shape == (3, 10) and axes.hist(x[:, :1])[0].shape == (10,)
