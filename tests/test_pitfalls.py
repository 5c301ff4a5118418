"""Faults that NumPy autograd libraries commonly have. Every case passes on PyTorch 2.13."""

import copy
import gc
import io
import math
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest

import tinygrad_np as torch
import tinygrad_np.nn as nn
import tinygrad_np.nn.functional as F


def test_backward_runs_through_a_very_long_chain():
    x = torch.tensor(1.0, requires_grad=True)
    y = x
    for _ in range(10000):
        y = y + x
    y.backward()
    assert x.grad.item() == 10001.0


def test_reused_nodes_are_each_visited_once():
    x = torch.tensor(1.0, requires_grad=True)
    h = x * 3
    visits = []
    h.register_hook(lambda g: visits.append(g.item()))
    y = h
    for _ in range(16):
        y = y + y
    y.backward()
    assert visits == [65536.0]
    assert x.grad.item() == 196608.0


def test_second_backward_fails_only_when_saved_values_were_freed():
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    trunk = x * x
    trunk.sum().backward()
    with pytest.raises(RuntimeError):
        trunk.mean().backward()
    z = torch.tensor([1.0, 2.0], requires_grad=True)
    total = (z + z).sum()
    total.backward()
    total.backward()
    assert z.grad.tolist() == [4.0, 4.0]


def test_intermediate_keeps_a_gradient_only_on_request():
    x = torch.tensor(2.0, requires_grad=True)
    kept = x * 3
    kept.retain_grad()
    dropped = kept * 4
    (dropped * 5).backward()
    assert kept.grad.item() == 20.0
    assert x.grad.item() == 60.0
    with pytest.warns(UserWarning):
        assert dropped.grad is None


def test_operands_of_a_sum_own_separate_writable_gradients():
    a = torch.zeros(2, requires_grad=True)
    b = torch.zeros(2, requires_grad=True)
    (a + b).sum().backward()
    a.grad[0] = 7.0
    (b * 2).sum().backward()
    assert a.grad.tolist() == [7.0, 1.0]
    assert b.grad.tolist() == [3.0, 3.0]


def test_backward_neither_changes_nor_keeps_the_seed_tensor():
    x = torch.zeros(2, requires_grad=True)
    seed = torch.tensor([1.0, 2.0])
    (x + 0).backward(seed)
    (x + x).backward(seed)
    assert seed.tolist() == [1.0, 2.0]
    seed.zero_()
    assert x.grad.tolist() == [3.0, 6.0]


def test_broadcast_gradients_return_to_each_operand_shape():
    column = torch.tensor([[1.0], [2.0]], requires_grad=True)
    row = torch.tensor([[[1.0, 2.0, 3.0]]], requires_grad=True)
    single = torch.tensor([2.0], requires_grad=True)
    scalar = torch.tensor(1.0, requires_grad=True)
    (column * row * single + scalar).sum().backward()
    assert column.grad.tolist() == [[12.0], [12.0]]
    assert row.grad.tolist() == [[[6.0, 6.0, 6.0]]]
    assert single.grad.tolist() == [18.0]
    assert scalar.grad.tolist() == 6.0


def test_broadcast_against_an_empty_axis_gives_zero_gradient():
    bias = torch.ones(1, 2, requires_grad=True)
    (torch.ones(0, 2) * bias).sum().backward()
    assert bias.grad.tolist() == [[0.0, 0.0]]


def test_matmul_sums_gradients_over_broadcast_batch_axes():
    a = torch.ones(2, 1, 1, 2, requires_grad=True)
    b = torch.ones(3, 2, 1, requires_grad=True)
    out = a @ b
    assert tuple(out.shape) == (2, 3, 1, 1)
    out.sum().backward()
    assert a.grad.tolist() == [[[[3.0, 3.0]]], [[[3.0, 3.0]]]]
    assert b.grad.tolist() == [[[2.0], [2.0]]] * 3
    with pytest.raises(RuntimeError):
        torch.ones(2, 3) @ torch.ones(2, 3)


def test_negative_dims_route_gradients_to_the_right_places():
    x = torch.zeros(2, 2, 2, requires_grad=True)
    x.permute(-1, 0, -2).backward(torch.arange(8.0).reshape(2, 2, 2))
    assert x.grad.flatten().tolist() == [0.0, 4.0, 1.0, 5.0, 2.0, 6.0, 3.0, 7.0]
    x.grad = None
    x.mean(dim=(-1, -3)).backward(torch.tensor([4.0, 8.0]))
    assert x.grad.flatten().tolist() == [1.0, 1.0, 2.0, 2.0, 1.0, 1.0, 2.0, 2.0]
    with pytest.raises(IndexError):
        x.sum(dim=-4)


def test_repeated_indices_add_up_their_gradients():
    seed = torch.tensor([1.0, 10.0, 100.0])
    index = torch.tensor([2, 0, 2])
    for pick in (
        lambda t: t[[2, 0, -1]],
        lambda t: t[index],
        lambda t: t.gather(0, index),
        lambda t: t.index_select(0, index),
    ):
        x = torch.zeros(3, requires_grad=True)
        pick(x).backward(seed)
        assert x.grad.tolist() == [10.0, 0.0, 101.0]


def test_integer_index_is_applied_before_a_list_index():
    x = torch.arange(12).reshape(2, 2, 3)
    assert x[1, :, [0, 2]].tolist() == [[6, 8], [9, 11]]


def test_comparison_is_elementwise_while_hashing_is_by_identity():
    a = torch.tensor([-1.0, 2.0], requires_grad=True)
    b = torch.tensor([-1.0, 2.0])
    assert (a == b).tolist() == [True, True]
    assert len({a, b, a}) == 2
    assert not (a > 0).requires_grad
    (a * (a > 0)).sum().backward()
    assert a.grad.tolist() == [0.0, 1.0]
    with pytest.raises(RuntimeError):
        bool(a == b)


def test_changing_a_saved_value_through_any_alias_fails_backward():
    for change in (
        lambda t: t.add_(1),
        lambda t: t[1:].zero_(),
        lambda t: t.detach().mul_(2),
    ):
        w = torch.ones(2, requires_grad=True)
        data = torch.tensor([3.0, 4.0])
        loss = (w * data).sum()
        change(data)
        with pytest.raises(RuntimeError):
            loss.backward()


def test_in_place_ops_are_fine_when_the_old_value_is_not_needed():
    x = torch.tensor([-3.0, 2.0], requires_grad=True)
    h = x * 2
    h += x
    h = F.relu(h, inplace=True)
    total = torch.tensor(0.0)
    for item in h:
        total += item
    total.backward()
    assert total.item() == 6.0
    assert x.grad.tolist() == [0.0, 3.0]


def test_writing_through_a_view_updates_base_and_sibling_gradients():
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    base = x.clone()
    tail = base[1:]
    base[:2].mul_(10)
    assert base.tolist() == [10.0, 20.0, 3.0]
    (base.sum() + tail.sum()).backward()
    assert x.grad.tolist() == [10.0, 20.0, 2.0]


def test_assigning_a_broadcast_value_collects_its_gradient():
    value = torch.tensor([[1.0], [2.0]], requires_grad=True)
    canvas = torch.zeros(2, 4)
    canvas[:, 1:] = value
    assert canvas.requires_grad
    canvas.backward(torch.arange(8.0).reshape(2, 4))
    assert value.grad.tolist() == [[6.0], [18.0]]


def test_tensor_copies_an_array_while_from_numpy_shares_it():
    array = np.array([1.0, 2.0])
    copied, shared = torch.tensor(array), torch.from_numpy(array)
    array[0] = 9.0
    assert copied.tolist() == [1.0, 2.0]
    assert shared.tolist() == [9.0, 2.0]
    assert copied.dtype == torch.float64
    with pytest.raises(RuntimeError):
        torch.ones(2, requires_grad=True).numpy()


def test_view_refuses_to_copy_and_expanded_memory_refuses_writes():
    flipped = torch.arange(6.0).reshape(2, 3).t()
    with pytest.raises(RuntimeError):
        flipped.view(6)
    assert flipped.reshape(6).tolist() == [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]
    with pytest.raises(RuntimeError):
        torch.zeros(1).expand(3).add_(1)


def test_float32_survives_scalars_integer_tensors_and_reductions():
    x = torch.tensor([[1.0, 2.0], [3.0, 3.0]], requires_grad=True)
    for y in (
        x.sum() / 7,
        x * torch.tensor([1, 2]),
        x * torch.tensor(2.0, dtype=torch.float64),
        x.amax(dim=1),
        F.gelu(x),
        F.dropout(x, 0.5),
        F.cross_entropy(x, torch.tensor([0, 1])),
    ):
        assert y.dtype == torch.float32
        assert torch.autograd.grad(y.sum(), x)[0].dtype == torch.float32


def test_each_gradient_has_the_dtype_of_its_own_tensor():
    single = torch.tensor([2.0], requires_grad=True)
    double = torch.tensor([3.0], dtype=torch.float64, requires_grad=True)
    product = single * double
    product.sum().backward()
    assert product.dtype == torch.float64
    assert (single.grad.dtype, single.grad.item()) == (torch.float32, 3.0)
    assert (double.grad.dtype, double.grad.item()) == (torch.float64, 2.0)


def test_dtype_mistakes_raise_instead_of_casting_silently():
    with pytest.raises(RuntimeError):
        torch.tensor([1, 2], requires_grad=True)
    with pytest.raises(RuntimeError):
        torch.tensor([1, 2]).mul_(0.5)
    with pytest.raises(RuntimeError):
        torch.tensor([1, 2]).mean()
    with pytest.raises(RuntimeError):
        nn.Linear(2, 1)(torch.from_numpy(np.ones((1, 2))))


def test_sigmoid_and_tanh_saturate_without_nan_or_warnings():
    x = torch.tensor([-2000.0, 0.0, 2000.0], requires_grad=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        s, t = torch.sigmoid(x), torch.tanh(x)
        (s + t).sum().backward()
    assert s.tolist() == [0.0, 0.5, 1.0]
    assert t.tolist() == [-1.0, 0.0, 1.0]
    assert x.grad.tolist() == [0.0, 1.25, 0.0]


def test_elu_gelu_and_silu_have_finite_gradients_far_from_zero():
    for fn in (F.elu, F.gelu, F.silu):
        x = torch.tensor([-1000.0, 1000.0], requires_grad=True)
        fn(x).sum().backward()
        assert x.grad.tolist() == pytest.approx([0.0, 1.0], abs=1e-6)


def test_softmax_family_is_stable_row_by_row():
    x = torch.tensor([[3000.0, 3000.0], [-3000.0, -3500.0]])
    assert F.softmax(x, dim=-1).tolist() == [[0.5, 0.5], [1.0, 0.0]]
    assert F.log_softmax(x, dim=-1)[1].tolist() == [0.0, -500.0]
    infinite = torch.tensor([[-math.inf, -math.inf], [math.inf, 0.0]])
    assert torch.logsumexp(infinite, dim=1).tolist() == [-math.inf, math.inf]


def test_binary_cross_entropy_is_finite_at_exactly_zero_and_one():
    p = torch.tensor([0.0, 1.0, 0.0, 1.0], requires_grad=True)
    loss = F.binary_cross_entropy(p, torch.tensor([0.0, 1.0, 1.0, 0.0]), reduction="none")
    loss.sum().backward()
    assert loss.tolist() == [0.0, 0.0, 100.0, 100.0]
    assert p.grad.tolist() == pytest.approx([0.0, 0.0, -1e12, 1e12], rel=1e-5)
    with pytest.raises(RuntimeError):
        F.binary_cross_entropy(torch.tensor([1.5]), torch.tensor([1.0]))


def test_bce_with_logits_has_a_slope_at_zero_and_no_overflow():
    z = torch.tensor([0.0, 0.0, -400.0, 400.0], requires_grad=True)
    target = torch.tensor([0.0, 1.0, 1.0, 1.0])
    loss = F.binary_cross_entropy_with_logits(z, target, reduction="none")
    loss.sum().backward()
    assert loss.tolist() == pytest.approx([0.693147, 0.693147, 400.0, 0.0], abs=1e-5)
    assert z.grad.tolist() == pytest.approx([0.5, -0.5, -1.0, 0.0], abs=1e-6)


def test_norm_and_std_have_zero_gradient_where_they_are_zero():
    x = torch.tensor([[0.0, 0.0], [3.0, 4.0]], requires_grad=True)
    x.norm(dim=1).sum().backward()
    assert x.grad.flatten().tolist() == pytest.approx([0.0, 0.0, 0.6, 0.8])
    flat = torch.tensor([5.0, 5.0, 5.0], requires_grad=True)
    flat.std().backward()
    assert flat.grad.tolist() == [0.0, 0.0, 0.0]


def test_where_selects_values_and_gradients_instead_of_multiplying():
    keep = torch.tensor([True, False])
    a = torch.tensor([1.0, math.nan], requires_grad=True)
    b = torch.tensor([math.inf, 2.0], requires_grad=True)
    out = torch.where(keep, a, b)
    assert out.tolist() == [1.0, 2.0]
    out.backward(torch.tensor([math.inf, 3.0]))
    assert a.grad.tolist() == [math.inf, 0.0]
    assert b.grad.tolist() == [0.0, 3.0]


def test_products_containing_zeros_have_exact_gradients():
    x = torch.tensor([[4.0, 0.0, 5.0], [0.0, 0.0, 5.0]], requires_grad=True)
    x.prod(dim=1).sum().backward()
    assert x.grad.tolist() == [[0.0, 20.0, 0.0], [0.0, 0.0, 0.0]]
    y = torch.tensor([4.0, 0.0, 5.0], requires_grad=True)
    y.cumprod(dim=0).sum().backward()
    assert y.grad.tolist() == [1.0, 24.0, 0.0]


def test_relu_passes_nan_on_and_kinks_have_fixed_slopes():
    assert math.isnan(F.relu(torch.tensor(math.nan)).item())
    assert F.relu(torch.tensor(-math.inf)).item() == 0.0
    for fn, slope in ((F.relu, 0.0), (torch.abs, 0.0), (lambda t: F.leaky_relu(t, 0.25), 0.25)):
        x = torch.tensor(0.0, requires_grad=True)
        fn(x).backward()
        assert x.grad.item() == slope


def test_kl_div_treats_a_zero_target_as_no_contribution():
    log_q = torch.tensor([[0.25, 0.75]]).log().requires_grad_()
    loss = F.kl_div(log_q, torch.tensor([[1.0, 0.0]]), reduction="batchmean")
    loss.backward()
    assert loss.item() == pytest.approx(1.386294, abs=1e-5)
    assert log_q.grad.tolist() == [[-1.0, 0.0]]


def test_empty_batch_reduces_and_backpropagates():
    layer = nn.Linear(2, 1)
    out = layer(torch.zeros(0, 2))
    assert tuple(out.shape) == (0, 1)
    assert out.sum().item() == 0.0
    assert math.isnan(out.mean().item())
    with pytest.raises(RuntimeError):
        out.max()
    out.sum().backward()
    assert layer.weight.grad.tolist() == [[0.0, 0.0]]
    assert layer.bias.grad.tolist() == [0.0]


def test_column_against_flat_target_warns_in_mse_and_fails_in_bce():
    column, flat = torch.tensor([[0.0], [1.0]]), torch.tensor([0.0, 1.0])
    with pytest.warns(UserWarning):
        assert F.mse_loss(column, flat).item() == 0.5
    with pytest.raises(ValueError):
        F.binary_cross_entropy(column, flat)
    with pytest.raises(ValueError):
        F.binary_cross_entropy_with_logits(column, flat)


def test_bad_class_labels_raise_instead_of_wrapping_or_broadcasting():
    logits = torch.zeros(2, 3)
    for labels in ([0, 3], [0, -1]):
        with pytest.raises(IndexError):
            F.cross_entropy(logits, torch.tensor(labels))
    with pytest.raises(RuntimeError):
        F.cross_entropy(logits, torch.tensor([[0], [1]]))
    with pytest.raises(ValueError):
        F.cross_entropy(logits, torch.tensor([0]))


def test_batchnorm_normalises_with_biased_but_stores_unbiased_variance():
    bn = nn.BatchNorm1d(1)
    x = torch.tensor([[[0.0, 0.0]], [[6.0, 6.0]]], requires_grad=True)
    assert bn(x).flatten().tolist() == pytest.approx([-1.0, -1.0, 1.0, 1.0], abs=1e-4)
    assert bn.running_mean.item() == pytest.approx(0.3)
    assert bn.running_var.item() == pytest.approx(2.1)
    assert not bn.running_mean.requires_grad


def test_batchnorm_refuses_a_single_row_only_while_training():
    bn = nn.BatchNorm1d(2)
    row = torch.tensor([[1.0, 2.0]])
    with pytest.raises(ValueError):
        bn(row)
    assert bn.running_var.tolist() == [1.0, 1.0]
    assert bn.eval()(row)[0].tolist() == pytest.approx([1.0, 2.0], abs=1e-4)


def test_dropout_handles_both_ends_of_its_probability_range():
    x = torch.tensor([1.0, -2.0], requires_grad=True)
    assert nn.Dropout(0.0)(x).tolist() == [1.0, -2.0]
    assert nn.Dropout(1.0).eval()(x).tolist() == [1.0, -2.0]
    out = nn.Dropout(1.0)(x)
    out.sum().backward()
    assert out.tolist() == [0.0, 0.0]
    assert x.grad.tolist() == [0.0, 0.0]
    with pytest.raises(ValueError):
        nn.Dropout(1.5)


def test_dropout_called_twice_backpropagates_each_call_with_its_own_mask():
    drop = nn.Dropout(0.75)
    x = torch.ones(400, requires_grad=True)
    first, second = drop(x), drop(x)
    (first + 10 * second).sum().backward()
    assert set(first.tolist()) <= {0.0, 4.0}
    assert x.grad.tolist() == (first + 10 * second).tolist()
    assert x.tolist() == [1.0] * 400


def test_tied_weight_is_listed_once_saved_twice_and_stepped_once():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[0].weight = model[1].weight = nn.Parameter(torch.tensor([[3.0]]))
    assert len(list(model.parameters())) == 1
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    opt = torch.optim.SGD(model.parameters(), lr=0.25)
    model(torch.ones(1, 1)).sum().backward()
    opt.step()
    assert model[1].weight.item() == 1.5


def test_state_dict_follows_training_unless_deep_copied():
    bn = nn.BatchNorm1d(1, momentum=0.5)
    live, frozen = bn.state_dict(), copy.deepcopy(bn.state_dict())
    bn(torch.tensor([[2.0], [6.0]])).sum().backward()
    torch.optim.SGD(bn.parameters(), lr=1.0).step()
    assert (live["bias"].item(), live["running_mean"].item()) == (-2.0, 2.0)
    assert (frozen["bias"].item(), frozen["running_mean"].item()) == (0.0, 0.0)
    assert not live["bias"].requires_grad


def test_load_state_dict_rejects_broadcastable_shapes_and_missing_keys():
    layer = nn.Linear(2, 3)
    with pytest.raises(RuntimeError):
        layer.load_state_dict({"weight": torch.ones(1, 2)}, strict=False)
    with pytest.raises(RuntimeError):
        layer.load_state_dict({"weight": torch.ones(3, 2)})
    report = layer.load_state_dict({"weight": torch.ones(3, 2), "extra": torch.ones(1)}, strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (["bias"], ["extra"])


def test_copied_or_pickled_model_is_independent_and_keeps_ties_and_flags():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)).eval()
    model[0].weight = model[1].weight = nn.Parameter(torch.tensor([[2.0]]))
    model[0].bias.requires_grad_(False)
    out = model(torch.ones(1, 1))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert isinstance(twin[0].weight, nn.Parameter)
        assert twin[0].weight is twin[1].weight
        assert not twin[0].bias.requires_grad and not twin.training
        with torch.no_grad():
            twin[0].weight.zero_()
        assert model[0].weight.item() == 2.0
    with pytest.raises(RuntimeError):
        copy.deepcopy(out)


def test_parameter_without_a_gradient_gets_no_momentum_or_decay():
    for make in (
        lambda ps: torch.optim.SGD(ps, lr=0.1, momentum=0.9, weight_decay=0.5),
        lambda ps: torch.optim.AdamW(ps, lr=0.1, weight_decay=0.5),
    ):
        busy, idle = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))
        frozen = nn.Parameter(torch.ones(1), requires_grad=False)
        opt = make([busy, idle, frozen])
        (busy + idle + frozen).sum().backward()
        opt.step()
        opt.zero_grad()
        assert idle.grad is None
        busy.sum().backward()
        opt.step()
        assert idle.item() == pytest.approx(0.85)
        assert frozen.item() == 1.0


def test_sgd_momentum_starts_from_an_undamped_copy_of_the_gradient():
    w = nn.Parameter(torch.zeros(1))
    opt = torch.optim.SGD([w], lr=1.0, momentum=0.5, dampening=0.75)
    path = []
    for _ in range(3):
        opt.zero_grad(set_to_none=False)
        (4 * w).sum().backward()
        opt.step()
        path.append(w.item())
        assert w.grad.item() == 4.0
    assert path == [-4.0, -7.0, -9.5]


def test_two_schedulers_on_one_optimizer_multiply_their_factors():
    opt = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1.0)
    halve = torch.optim.lr_scheduler.ExponentialLR(opt, gamma=0.5)
    drop = torch.optim.lr_scheduler.StepLR(opt, step_size=2, gamma=0.1)
    rates = []
    for _ in range(5):
        rates.append(opt.param_groups[0]["lr"])
        opt.step()
        halve.step()
        drop.step()
    assert rates == pytest.approx([1.0, 0.5, 0.025, 0.0125, 0.000625])


def test_sequential_schedule_applies_only_the_active_stage():
    opt = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1.0)
    warm = torch.optim.lr_scheduler.LinearLR(opt, start_factor=0.5, total_iters=2)
    hold = torch.optim.lr_scheduler.ConstantLR(opt, factor=0.25, total_iters=2)
    schedule = torch.optim.lr_scheduler.SequentialLR(opt, [warm, hold], milestones=[3])
    rates = []
    for _ in range(6):
        rates.append(opt.param_groups[0]["lr"])
        opt.step()
        schedule.step()
    assert rates == pytest.approx([0.5, 0.75, 1.0, 0.25, 0.25, 1.0])


def test_gradient_clipping_takes_a_generator_and_uses_one_joint_norm():
    a, b, unused = (nn.Parameter(torch.zeros(2)) for _ in range(3))
    (5 * (a + b)).sum().backward()
    total = nn.utils.clip_grad_norm_((p for p in (a, b, unused)), max_norm=2.0)
    assert total.item() == pytest.approx(10.0)
    assert a.grad.tolist() + b.grad.tolist() == pytest.approx([1.0] * 4, abs=1e-5)
    assert unused.grad is None


def test_no_grad_in_one_thread_does_not_reach_another():
    x = torch.ones(1, requires_grad=True)
    seen = []
    with torch.no_grad():
        worker = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        worker.start()
        worker.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]


def test_grad_mode_is_restored_after_nesting_recursion_and_errors():
    @torch.no_grad()
    def descend(depth):
        if depth == 0:
            raise KeyError
        descend(depth - 1)

    with torch.no_grad():
        with pytest.raises(KeyError):
            descend(2)
        assert not torch.is_grad_enabled()
    with pytest.raises(KeyError):
        descend(2)
    assert torch.is_grad_enabled()


def test_dropped_graph_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        x = torch.ones(2, requires_grad=True)
        y = x
        for _ in range(3000):
            y = y.tanh()
        probes = [weakref.ref(x), weakref.ref(y)]
        del x, y
        assert [probe() is None for probe in probes] == [True, True]
    finally:
        gc.enable()


def test_gradcheck_accepts_a_transposed_input_and_leaves_it_untouched():
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]], dtype=torch.float64).t().requires_grad_()
    assert torch.autograd.gradcheck(lambda t: t @ t, (x,))
    assert x.tolist() == [[1.0, 3.0], [2.0, 4.0]]
    assert x.grad is None


def test_gradcheck_catches_a_custom_backward_whose_errors_cancel_in_a_sum():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, t):
            return t.flip(0)

        @staticmethod
        def backward(ctx, grad):
            return grad

    x = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    with pytest.raises(RuntimeError):
        torch.autograd.gradcheck(Reverse.apply, (x,))
    assert torch.autograd.gradcheck(Reverse.apply, (x,), raise_exception=False) is False


def test_changing_an_index_tensor_after_use_fails_backward():
    x = torch.ones(3, requires_grad=True)
    index = torch.tensor([0, 1])
    loss = x[index].sum()
    index += 1
    with pytest.raises(RuntimeError):
        loss.backward()


def test_batchnorm_without_momentum_averages_and_without_tracking_uses_the_batch():
    averaging = nn.BatchNorm1d(1, momentum=None)
    for centre in (1.0, 2.0, 9.0):
        averaging(torch.tensor([[centre - 1], [centre + 1]]))
    assert averaging.running_mean.item() == pytest.approx(4.0)
    assert averaging.running_var.item() == pytest.approx(2.0)
    untracked = nn.BatchNorm1d(1, track_running_stats=False).eval()
    out = untracked(torch.tensor([[10.0], [20.0]]))
    assert out.flatten().tolist() == pytest.approx([-1.0, 1.0], abs=1e-4)
    assert untracked.running_mean is None


def test_methods_sharing_a_numpy_name_keep_their_own_meaning():
    x = torch.tensor([1.0, 3.0])
    assert x.var().item() == 2.0
    assert x.median().item() == 1.0
    assert x.repeat(2).tolist() == [1.0, 3.0, 1.0, 3.0]
    assert x.squeeze(0).tolist() == [1.0, 3.0]
    assert tuple(torch.ones(2, 3).transpose(0, 1).shape) == (3, 2)
    with pytest.raises(ValueError):
        x[::-1]


def test_conv_gradient_covers_overlaps_and_input_the_stride_never_reaches():
    x = torch.arange(6.0).reshape(1, 1, 1, 6).requires_grad_()
    w = torch.tensor([[[[1.0, 10.0, 100.0]]]], requires_grad=True)
    out = F.conv2d(x, w, stride=2)
    out.sum().backward()
    assert out.flatten().tolist() == [210.0, 432.0]
    assert x.grad.flatten().tolist() == [1.0, 10.0, 101.0, 10.0, 100.0, 0.0]
    assert w.grad.flatten().tolist() == [2.0, 4.0, 6.0]


def test_max_pool_padding_never_wins_and_a_tie_goes_to_one_cell():
    negative = torch.tensor([[[[-5.0, -2.0], [-3.0, -4.0]]]], requires_grad=True)
    out = F.max_pool2d(negative, 3, stride=1, padding=1)
    out.sum().backward()
    assert out.flatten().tolist() == [-2.0, -2.0, -2.0, -2.0]
    assert negative.grad.flatten().tolist() == [0.0, 4.0, 0.0, 0.0]
    tied = torch.ones(1, 1, 2, 2, requires_grad=True)
    F.max_pool2d(tied, 2).sum().backward()
    assert tied.grad.flatten().tolist() == [1.0, 0.0, 0.0, 0.0]


def test_multihead_attention_blocks_where_its_masks_are_true():
    attention = nn.MultiheadAttention(4, 2)
    x = torch.ones(3, 1, 4)
    blocked = torch.tensor([[False, True, True]] + [[False, False, False]] * 2)
    padding = torch.tensor([[False, False, True]])
    _, weights = attention(x, x, x, attn_mask=blocked, key_padding_mask=padding)
    assert tuple(weights.shape) == (1, 3, 3)
    expected = [1.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.5, 0.5, 0.0]
    assert weights.flatten().tolist() == pytest.approx(expected, abs=1e-5)


def test_adam_resumes_from_a_checkpoint_with_its_moments_and_step():
    w = nn.Parameter(torch.zeros(1))
    opt = torch.optim.Adam([w], lr=1.0, betas=(0.5, 0.5))
    w.grad = torch.tensor([7.0])
    opt.step()
    file = io.BytesIO()
    torch.save({"w": w.detach(), "opt": opt.state_dict()}, file)
    file.seek(0)
    saved = torch.load(file)
    restored = nn.Parameter(saved["w"])
    fresh = torch.optim.Adam([restored], lr=0.001)
    fresh.load_state_dict(saved["opt"])
    restored.grad = torch.tensor([-1.0])
    fresh.step()
    assert restored.item() == pytest.approx(-1.404226, abs=1e-5)
