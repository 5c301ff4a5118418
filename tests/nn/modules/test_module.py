import copy
import pickle
from collections import OrderedDict

import pytest

import tinygrad_np as tg
from tinygrad_np import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, 3, bias=False), nn.BatchNorm1d(3, affine=False))
        self.scale = nn.Parameter(tg.ones(1))
        self.register_buffer("shift", tg.zeros(1))
        self.register_buffer("scratch", tg.zeros(1), persistent=False)
        self.register_parameter("absent", None)
        self.plain = tg.ones(1)

    def forward(self, x, gain=1):
        return self.body(x) * self.scale * gain + self.shift


def names(pairs):
    return " ".join(name for name, _ in pairs)


STATE = "scale shift body.0.weight body.1.running_mean body.1.running_var body.1.num_batches_tracked"


def test_members_are_listed_in_order():
    net = Net()
    assert names(net.named_parameters()) == "scale body.0.weight"
    assert names(net.named_parameters("net", recurse=False)) == "net.scale"
    assert names(net.named_buffers(recurse=False)) == "shift scratch"
    assert names(net.named_modules()) == " body body.0 body.1"
    assert list(net.children()) == [net.body]
    assert names(net.state_dict().items()) == STATE


def test_reassigning_and_deleting_members():
    net = Net()
    net.plain, net.absent, net.scale = nn.Parameter(tg.ones(1)), nn.Parameter(tg.ones(1)), None
    net.shift = net.shift + 1
    net.scratch = net.scratch + 1
    del net.body
    assert names(net.state_dict().items()) == "absent plain shift"
    assert not hasattr(net, "body")


class Uninitialised(nn.Module):
    def __init__(self):
        self.layer = nn.ReLU()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda net: setattr(net, "scale", tg.ones(1)), TypeError),
        (lambda net: setattr(net, "body", tg.relu), TypeError),
        (lambda net: setattr(net, "shift", 1.0), TypeError),
        (lambda net: net.register_buffer("a.b", None), KeyError),
        (lambda net: net.register_buffer("scale", tg.ones(1)), KeyError),
        (lambda net: net.missing, AttributeError),
        (lambda net: net.train("eval"), ValueError),
        (lambda net: net.to(tg.int64), TypeError),
        (lambda net: net.load_state_dict([]), TypeError),
        (lambda net: net.body[2], IndexError),
        (lambda net: Uninitialised(), AttributeError),
        (lambda net: nn.Module()(1), NotImplementedError),
        (lambda net: nn.Sequential([nn.ReLU()]), TypeError),
        (lambda net: nn.ModuleDict()["a"], KeyError),
        (lambda net: nn.Parameter(tg.arange(2)), RuntimeError),
    ],
)
def test_mistakes(mistake, error):
    with pytest.raises(error):
        mistake(Net())


def test_whole_tree_operations():
    net, visited = Net(), []
    assert net.apply(lambda module: visited.append(type(module).__name__)) is net
    assert visited == ["Linear", "BatchNorm1d", "Sequential", "Net"]
    assert not any(module.training for module in net.eval().modules())
    net(tg.ones(2, 2)).sum().backward()
    scale = net.scale
    net.double()
    assert net.scale is scale
    assert (scale.dtype, scale.grad.dtype, net.shift.dtype) == (tg.float64,) * 3
    assert (net.plain.dtype, net.body[1].num_batches_tracked.dtype) == (tg.float32, tg.int64)
    net.zero_grad()
    assert scale.grad is None
    assert not net.requires_grad_(False)(tg.ones(2, 2).double()).requires_grad


def test_load_state_dict_copies_into_the_same_tensors_or_assigns():
    source, net = Net().double(), Net()
    weight = net.body[0].weight
    assert repr(net.load_state_dict(source.state_dict())) == "<All keys matched successfully>"
    assert net.body[0].weight is weight
    assert (weight.tolist(), weight.dtype) == (source.body[0].weight.tolist(), tg.float32)
    net.load_state_dict(source.state_dict(), assign=True)
    assert (type(net.scale), net.scale.dtype) == (nn.Parameter, tg.float64)
    assert net.state_dict(keep_vars=True)["scale"] is net.scale


def test_a_refused_state_dict_names_every_problem_and_changes_nothing():
    net = Net()
    state = net.state_dict() | {"scale": tg.zeros(1), "body.0.weight": tg.ones(4, 2), "surplus": tg.ones(1)}
    del state["shift"]
    with pytest.raises(RuntimeError, match=r"(?s)shift.*surplus.*body\.0\.weight.*4, 2.*3, 2"):
        net.load_state_dict(state)
    assert net.scale.item() == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_members_of_its_own(duplicate):
    net, x = Net(), tg.randn(4, 2)
    twin = duplicate(net)
    assert tg.equal(twin(x), net(x))
    twin.extra = nn.Linear(1, 1)
    twin(x)
    assert names(net.state_dict().items()) == STATE
    assert net.body[1].num_batches_tracked.item() == 1


def test_a_shallow_copy_still_lists_its_parameters_after_the_original_gains_one():
    net = Net()
    twin = copy.copy(net)
    net.extra = nn.Parameter(tg.ones(1))
    assert any(parameter is net.scale for parameter in list(twin.parameters()))


def test_forward_hooks():
    layer, order = nn.Identity(), []
    handles = [
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_hook(lambda module, args, output: output * 10),
        layer.register_forward_hook(lambda module, args, output: order.append(output.item()), prepend=True),
    ]
    assert (layer(tg.ones(1)).item(), layer.forward(tg.ones(1)).item(), order) == (20, 1, [2])
    for handle in handles:
        handle.remove()
    assert layer(tg.ones(1)).item() == 1


def test_hooks_with_keywords_and_after_an_error():
    net, seen = Net(), []
    net.register_forward_pre_hook(lambda module, args, kwargs: (args, {"gain": 0}), with_kwargs=True)
    net.register_forward_hook(lambda module, args, kwargs, out: seen.append(kwargs), with_kwargs=True)
    net.register_forward_hook(lambda module, args, out: seen.append(out is None), always_call=True)
    assert not net(tg.randn(4, 2), gain=5).any()
    with pytest.raises(RuntimeError):
        net(tg.ones(4, 9))
    assert seen == [{"gain": 0}, False, True]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda modules: nn.Sequential(*modules)])
def test_lists_of_modules(make):
    a, b, c, d = (nn.PReLU() for _ in range(4))
    modules = make([a]).append(b).extend([c])
    modules.insert(1, d)
    assert (list(modules), modules[-1], list(modules[1:3])) == ([a, d, b, c], c, [d, b])
    assert type(modules[:1]) is type(modules)
    del modules[0]
    assert modules.pop(1) is b
    modules[-1] = a
    assert (list(modules), names(modules.named_parameters())) == ([d, a], "0.weight 1.weight")
    assert list(modules + modules) == [d, a, d, a]


def test_sequential_with_names_and_a_repeated_module():
    double = nn.LeakyReLU(2)
    model = nn.Sequential(OrderedDict(first=double, second=double))
    assert model(-tg.ones(1)).item() == -4
    assert model.second is model[1]
    assert names(model[1:].named_children()) == "second"


def test_dicts_and_parameter_containers():
    model = nn.ModuleDict(
        {"b": nn.ParameterList([tg.ones(1)]), "a": nn.ParameterDict({"y": tg.ones(1), "x": tg.ones(1)})}
    )
    model["b"].append(nn.Parameter(tg.ones(2)))
    model.update({"c": nn.PReLU()})
    assert names(model.named_parameters()) == "b.0 b.1 a.x a.y c.weight"
    model.pop("b")
    del model["a"]["x"]
    assert (list(model), "b" in model, len(model), list(model["a"].keys())) == (["a", "c"], False, 2, ["y"])


def test_repr():
    assert repr(nn.Sequential(nn.Linear(2, 3), nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.Dropout()]))).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=2, out_features=3, bias=True)",
        "  (1): ModuleList(",
        "    (0-1): 2 x ReLU()",
        "    (2): Dropout(p=0.5, inplace=False)",
        "  )",
        ")",
    ]


def test_a_subclass_of_a_layer_may_add_settings_and_call_super():
    class Scaled(nn.MSELoss):
        def __init__(self):
            super().__init__()
            self.reduction, self.scale = "sum", 3

        def forward(self, input, target):
            return super().forward(input, target) * self.scale

    assert Scaled()(tg.ones(2), tg.zeros(2)).item() == 6


def test_dropout_keeps_the_right_share_and_follows_the_seed():
    x = tg.ones(100_000)
    first = nn.Dropout(0.2)(x)
    assert set(first.tolist()) == {0, 1.25}
    assert first.mean().item() == pytest.approx(1, abs=0.008)  # five standard errors
    assert not tg.equal(nn.Dropout(0.2)(x), first)
    tg.manual_seed(0)
    assert tg.equal(nn.Dropout(0.2)(x), first)


def test_parameters_to_a_vector_and_back_and_clipping_by_value():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(tg.tensor([1.0, -2.0, 3.0]), layer.parameters())
    vector = nn.utils.parameters_to_vector(layer.parameters())
    (vector**2).sum().backward()
    nn.utils.clip_grad_value_(layer.parameters(), 3)
    assert (vector.tolist(), layer.weight.grad.tolist(), layer.bias.grad.tolist()) == ([1, -2, 3], [[2, -3]], [3])
    layer.bias.grad.fill_(tg.inf)
    with pytest.raises(RuntimeError, match="finite"):
        nn.utils.clip_grad_norm_(layer.parameters(), 1, error_if_nonfinite=True)


def test_tied_weight_is_listed_once_saved_twice_and_stepped_once():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[0].weight = model[1].weight = nn.Parameter(tg.tensor([[3.0]]))
    assert len(list(model.parameters())) == 1
    assert list(model.state_dict()) == ["0.weight", "1.weight"]
    opt = tg.optim.SGD(model.parameters(), lr=0.25)
    model(tg.ones(1, 1)).sum().backward()
    opt.step()
    assert model[1].weight.item() == 1.5


def test_state_dict_follows_training_unless_deep_copied():
    bn = nn.BatchNorm1d(1, momentum=0.5)
    live, frozen = bn.state_dict(), copy.deepcopy(bn.state_dict())
    bn(tg.tensor([[2.0], [6.0]])).sum().backward()
    tg.optim.SGD(bn.parameters(), lr=1.0).step()
    assert (live["bias"].item(), live["running_mean"].item()) == (-2.0, 2.0)
    assert (frozen["bias"].item(), frozen["running_mean"].item()) == (0.0, 0.0)
    assert not live["bias"].requires_grad


def test_load_state_dict_rejects_broadcastable_shapes_and_missing_keys():
    layer = nn.Linear(2, 3)
    with pytest.raises(RuntimeError):
        layer.load_state_dict({"weight": tg.ones(1, 2)}, strict=False)
    with pytest.raises(RuntimeError):
        layer.load_state_dict({"weight": tg.ones(3, 2)})
    report = layer.load_state_dict({"weight": tg.ones(3, 2), "extra": tg.ones(1)}, strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (["bias"], ["extra"])


def test_copied_or_pickled_model_is_independent_and_keeps_ties_and_flags():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)).eval()
    model[0].weight = model[1].weight = nn.Parameter(tg.tensor([[2.0]]))
    model[0].bias.requires_grad_(False)
    out = model(tg.ones(1, 1))
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert isinstance(twin[0].weight, nn.Parameter)
        assert twin[0].weight is twin[1].weight
        assert not twin[0].bias.requires_grad and not twin.training
        with tg.no_grad():
            twin[0].weight.zero_()
        assert model[0].weight.item() == 2.0
    with pytest.raises(RuntimeError):
        copy.deepcopy(out)
