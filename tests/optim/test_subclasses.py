"""What an optimizer's subclass may override and name, and which saved states load."""

import pytest

import tinygrad_np as tg
from tinygrad_np import optim


@pytest.mark.parametrize("name", ["update", "buffers", "coefficients", "counters", "_pack", "_packs", "_advance"])
@pytest.mark.parametrize("where", ["class", "instance"])
@pytest.mark.parametrize("base", [optim.SGD, optim.NAdam, optim.Adagrad])
def test_an_optimizers_own_names_are_harmless(base, where, name):
    def result(cls, **attributes):
        weight = tg.ones(2, requires_grad=True)
        vars(optimizer := cls([weight], lr=0.1)).update(attributes)
        weight.sum().backward()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        optimizer.step()
        return weight.tolist()

    own = {name: {"mine": 1} if name == "counters" else lambda self: None}
    assert (result(type("Own", (base,), own)) if where == "class" else result(base, **own)) == result(base)


def test_a_subclass_can_still_replace_a_part_of_the_rule():
    class Halved(optim.SGD):
        def coefficients(self, group, counts):
            rate, *rest = super().coefficients(group, counts)
            return rate / 2, *rest

    weight = tg.ones(1, requires_grad=True)
    weight.sum().backward()
    Halved([weight], lr=1).step()
    assert weight.item() == 0.5


def test_adamw_stays_decoupled_and_refuses_a_state_that_lacks_a_moment():
    weight = tg.ones(1, requires_grad=True)
    weight.grad, adamw = tg.zeros(1), optim.AdamW([weight])
    adamw.load_state_dict(optim.Adam([weight], lr=0.1, weight_decay=0.5).state_dict())
    adamw.step()
    assert weight.item() == pytest.approx(0.95)
    (other := optim.Adamax([weight])).step()
    adamw.load_state_dict(other.state_dict())
    with pytest.raises(KeyError, match="exp_avg_sq"):
        adamw.step()


def test_one_cycle_takes_the_state_of_the_first_release():
    schedule = optim.lr_scheduler.OneCycleLR(optim.SGD([tg.ones(1, requires_grad=True)]), 1.0, total_steps=100)
    corners = [(0, "initial_lr", "max_momentum"), (1, "max_lr", "base_momentum"), (9, "min_lr", "max_momentum")]
    schedule.load_state_dict({"_corners": corners, "total_steps": 10})
    schedule.optimizer.step()
    schedule.step()
    assert schedule.get_last_lr() == [1.0]
