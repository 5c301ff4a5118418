"""Hooks on tensors, and retained gradients."""

import pytest
from graphs import leaf


def test_hooks_run_in_order_replace_the_gradient_and_can_be_removed():
    x, seen = leaf(1, 2), []
    h = x * 3
    h.register_hook(lambda g: g * 2)
    handle = h.register_hook(lambda g: g + 1)
    x.register_hook(lambda g: seen.append(g.tolist()))
    h.sum().backward(retain_graph=True)
    handle.remove()
    handle.remove()
    h.sum().backward()
    assert seen == [[9, 9], [6, 6]]
    assert x.grad.tolist() == [15, 15]


def test_a_leaf_hook_sees_the_sum_once_and_a_kept_gradient_stays_as_it_was():
    x, seen = leaf(1), []
    x.register_hook(seen.append)
    for _ in range(2):
        (x * 2 + x * 3).backward()
    assert [g.item() for g in seen] == [5, 5]


def test_a_hook_registered_before_a_write_gets_the_old_values_gradient():
    x, seen = leaf(1), {}
    h = x * 1
    h.register_hook(lambda g: seen.update(before=g.item()))
    h.mul_(5)
    h.register_hook(lambda g: seen.update(after=g.item()))
    h.backward()
    assert seen == {"before": 5, "after": 1}


def test_a_failing_hook_leaves_the_grad_mode_and_the_engine_usable():
    x = leaf(1)
    with x.register_hook(lambda g: 1 / 0), pytest.raises(ZeroDivisionError):
        (x * 2).backward()
    (x * 3).backward()
    assert x.grad.item() == 3


def test_retained_gradients_accumulate_follow_writes_and_come_after_hooks():
    x = leaf(1, 2)
    h = x + 1
    h.retain_grad()
    h.add_(1)
    h.register_hook(lambda g: g * 10)
    for _ in range(2):
        h.sum().backward()
    assert h.grad.tolist() == x.grad.tolist() == [20, 20]


def test_a_view_keeps_its_retained_gradient_after_its_base_is_written():
    base = leaf(1, 2) * 1
    view = base[1:]
    view.retain_grad()
    base.mul_(2)
    (view * 3).backward()
    assert view.grad.item() == 3
