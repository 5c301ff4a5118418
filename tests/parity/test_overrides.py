"""Subclasses of our classes behave as subclasses of PyTorch's: overrides are called or refused, and no name clashes."""

import contextlib
import copy
import inspect
import io
import re

import pytest

import tinygrad_np as tg

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")

LAYERS = {
    "Linear LSTMCell GRUCell RNNCell": ((4, 4), [(3, 4)]),
    "Conv1d ConvTranspose1d": ((2, 2, 2), [(3, 2, 4)]),
    "Conv2d ConvTranspose2d": ((2, 2, 2), [(3, 2, 4, 4)]),
    "RNN LSTM GRU": ((4, 2), [(3, 2, 4)]),
    "BatchNorm1d LayerNorm RMSNorm PReLU": ((4,), [(3, 4)]),
    "BatchNorm2d MaxPool2d AvgPool2d AdaptiveAvgPool2d ZeroPad2d Upsample": ((2,), [(3, 2, 4, 4)]),
    "GroupNorm": ((2, 4), [(3, 4)]),
    "ReLU Tanh Softmax Dropout Flatten Identity Sequential": ((), [(3, 4)]),
    "Unflatten": ((1, (2, 2)), [(3, 4)]),
    "MSELoss CrossEntropyLoss BCEWithLogitsLoss": ((), [(3, 4)] * 2),
    "MultiheadAttention": ((4, 2), [(3, 2, 4)] * 3),
    "TransformerEncoderLayer": ((4, 2, 4), [(3, 2, 4)]),
    "TransformerDecoderLayer": ((4, 2, 4), [(3, 2, 4)] * 2),
    "Transformer": ((4, 2, 1, 1, 4), [(3, 2, 4)] * 2),
    "Embedding": ((4, 2, 0), None),
    "Module ModuleList ModuleDict ParameterList ParameterDict": ((), None),
}
SCHEDULES = {
    "StepLR": (2,), "MultiStepLR": ([2],), "ExponentialLR": (0.9,), "ConstantLR": (), "LinearLR": (),
    "PolynomialLR": (), "CosineAnnealingLR": (9,), "LambdaLR": (lambda step: 0.5,), "CosineAnnealingWarmRestarts": (4,),
    "CyclicLR": (0.01, 0.1), "OneCycleLR": (0.1, 12), "ReduceLROnPlateau": ("min", 0.5, 0), "SequentialLR": None,
}  # fmt: skip


def use_layer(args, shapes):
    def use(lib, cls):
        layer = cls(*args)
        layer.extra, layer.child = lib.nn.Parameter(lib.ones(1)), lib.nn.Identity()
        layer.register_buffer("count", lib.ones(1))
        layer.count = lib.zeros(1)
        if shapes:
            layer(*map(lib.rand, shapes))
        layer.load_state_dict(layer.state_dict())
        layer.double().eval().zero_grad()
        repr(layer), list(layer.buffers()), copy.deepcopy(layer), copy.copy(layer)
        return layer

    return use


def use_optimizer(lib, cls):
    weight = lib.ones(2, requires_grad=True)
    optimizer = cls([weight])

    def closure():
        optimizer.zero_grad()
        (loss := weight.square().sum()).backward()
        return loss

    optimizer.step(closure)
    optimizer.load_state_dict(optimizer.state_dict())
    copy.deepcopy(optimizer)
    return optimizer


def use_schedule(args):
    def use(lib, cls):
        optimizer = lib.optim.SGD([lib.ones(1, requires_grad=True)], 0.1)
        schedule = cls(optimizer, *(([lib.optim.lr_scheduler.LinearLR(optimizer)], []) if args is None else args))
        for _ in range(3):
            schedule.step(*[1.0] * hasattr(schedule, "patience"))
        schedule.load_state_dict(schedule.state_dict())
        return schedule

    return use


def use_data(*args):
    def use(lib, cls):
        list(made := cls(*args))
        return made

    return use


CASES = {
    **{f"nn.{name}": use_layer(*how) for names, how in LAYERS.items() for name in names.split()},
    **{f"optim.{name}": use_optimizer for name in dir(tg.optim) if re.match("[A-NP-Z]", name)},
    **{f"optim.lr_scheduler.{name}": use_schedule(args) for name, args in SCHEDULES.items()},
    "utils.data.DataLoader": use_data([1, 2]),
    "utils.data.Subset": use_data([1, 2], [0]),
    "utils.data.ConcatDataset": use_data([[1, 2]]),
    "utils.data.RandomSampler": use_data([1, 2]),
    "utils.data.BatchSampler": use_data([1, 2], 1, False),
    "nn.Parameter": lambda lib, cls: cls(lib.ones(1)),
}  # fmt: skip
RULE = {"buffers", "coefficients", "counters", "update"}  # an optimizer's, which test_subclasses.py shows to be free
GPU_ONLY = {"_accelerator_graph_capture_health_check"}


def find(lib, path):
    for name in path.split("."):
        lib = getattr(lib, name)
    return lib


@pytest.mark.parametrize("path", CASES)
def test_our_names_are_pytorchs_or_out_of_the_way(path):
    ours, theirs = (CASES[path](lib, find(lib, path)) for lib in (tg, torch))
    extra = {name for name in set(dir(ours)) - set(dir(theirs)) if not re.match(r"__|_tg_|_[A-Z]\w+__", name)}
    allowed = RULE if "optim" in path else {*tg.core.TensorBase.__slots__, "to_numpy"} if "Parameter" in path else set()
    assert extra - allowed - {"insert", "pop", "_opt_called"} == set()


def overriding(base, name, calls):
    def method(*args, **kwargs):
        calls.add(name)
        return getattr(base, name)(*args, **kwargs)

    is_static = isinstance(inspect.getattr_static(base, name, None), staticmethod)
    return type(base.__name__, (base,), {name: staticmethod(method) if is_static else method})


@pytest.mark.parametrize("path", [path for path in CASES if path != "nn.Parameter"])
def test_an_override_that_pytorch_calls_is_called_or_refused(path):
    ours, theirs, ignored = find(tg, path), find(torch, path), []
    for name in set(dir(theirs)) - GPU_ONLY - {"__getattr__", "__len__", "__iter__"}:
        if not inspect.isfunction(getattr(theirs, name)) or name in ("get_extra_state", "set_extra_state"):
            continue
        with contextlib.suppress(NotImplementedError):
            CASES[path](torch, overriding(theirs, name, expected := set()))
        if expected:
            try:
                subclass = overriding(ours, name, calls := set())
            except NotImplementedError as error:
                assert name in str(error)
                continue
            CASES[path](tg, subclass)
            ignored += expected - calls
    assert ignored == []


def both(function):
    """Runs `function` on each library, and compares what it gives or the type of its error."""
    found = []
    for lib in tg, torch:
        lib.manual_seed(0)
        try:
            found.append(function(lib))
        except (KeyError, RuntimeError) as error:
            found.append(type(error))
    assert found[0] == (found[1] if isinstance(found[1], type) else pytest.approx(found[1], abs=1e-5))
    return found[0]


def steps(lib, weight, optimizer, count=2):
    for _ in range(count):
        weight.grad = weight.detach().sin()
        optimizer.step()
    return weight.tolist()


OPTIMIZERS = {
    "SGD": {"momentum": 0.9}, "Adam": {"amsgrad": True}, "AdamW": {}, "Adamax": {}, "NAdam": {}, "RAdam": {},
    "RMSprop": {"momentum": 0.5}, "Adagrad": {}, "Adadelta": {},
}  # fmt: skip


@pytest.mark.parametrize("source", OPTIMIZERS)
@pytest.mark.parametrize("target", OPTIMIZERS)
def test_another_optimizers_state(source, target):
    def run(lib):
        weight = lib.tensor([1.0, 2.0], requires_grad=True)
        first = getattr(lib.optim, source)([weight], lr=0.1, weight_decay=0.3, **OPTIMIZERS[source])
        steps(lib, weight, first)
        second = getattr(lib.optim, target)([weight])
        second.load_state_dict(first.state_dict())
        return steps(lib, weight, second)

    both(run)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_old_optimizer_state(name):
    def run(lib):
        weight = lib.tensor([1.0, 2.0], requires_grad=True)
        steps(lib, weight, first := getattr(lib.optim, name)([weight], lr=0.1))
        old = first.state_dict()
        for (
            key
        ) in "maximize nesterov amsgrad centered foreach capturable differentiable decoupled_weight_decay".split():
            old["param_groups"][0].pop(key, None)
        for state in old["state"].values():
            state["step"] = int(state["step"])
        second = getattr(lib.optim, name)([weight], maximize=True)
        second.param_groups[0]["only_here"] = 1
        second.load_state_dict(old)
        return [*steps(lib, weight, second), len(second.param_groups[0])]

    assert isinstance(both(run), list)


@pytest.mark.parametrize("options", [{}, {"dampening": 0.5, "weight_decay": 0.1}, {"nesterov": True}])
def test_a_parameter_listed_twice(options):
    def run(lib):
        weight = lib.tensor([1.0, 2.0], requires_grad=True)
        optimizer = lib.optim.SGD([weight, weight], 0.1, 0.9, **options)
        return steps(lib, weight, optimizer, 3) + optimizer.state_dict()["param_groups"][0]["params"]

    assert isinstance(both(run), list)


def test_one_cycle_goes_on_from_pytorchs_state():
    def make(lib, **options):
        return lib.optim.lr_scheduler.OneCycleLR(lib.optim.SGD([lib.ones(1, requires_grad=True)]), 0.1, **options)

    ours, theirs = make(tg, total_steps=5), make(torch, total_steps=20, three_phase=True)
    ours.load_state_dict(theirs.state_dict())
    for _ in range(19):
        ours.step(), theirs.step()
        assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr())


EDITS = {
    "no counter": lambda state: state.pop("1.num_batches_tracked"),
    "no counter, no versions": lambda state: (state.pop("1.num_batches_tracked"), vars(state).clear()),
    "scalar as vector": lambda state: state.update({"1.num_batches_tracked": state["1.num_batches_tracked"][None] + 3}),
    "foreign keys": lambda state: state.update(dict.fromkeys(["0.gain", "0.a.b", "7.weight", "top"], state["0.bias"])),
    "stray extra state": lambda state: state.update({"0._extra_state": 1}),
    "wrong shape": lambda state: state.update({"0.bias": state["0.weight"]}),
}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_odd_module_state(edit, strict):
    def run(lib):
        model = lib.nn.Sequential(lib.nn.Linear(2, 2), lib.nn.BatchNorm1d(2))
        lib.save(model.state_dict(), file := io.BytesIO())
        EDITS[edit](state := lib.load(io.BytesIO(file.getvalue())))
        missing, unexpected = model.load_state_dict(state, strict)
        return [
            *missing,
            "|",
            *(each for each in unexpected if "extra" not in each),
            model[1].num_batches_tracked.item(),
        ]

    both(run)


@pytest.mark.parametrize("padding", [[0, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0], [0, 0, 0, -float("inf")]], ids=str)
@pytest.mark.parametrize(
    "change",
    ["", "grad", "frozen", "train", "mask", "norm", "norm_first", "bias", "nhead",
     "activation", "enable_nested_tensor", "mask_check"],
)  # fmt: skip
def test_padded_positions_of_an_encoder(change, padding):
    if change == "mask_check":
        padding = sorted(padding, key=abs)  # without the check, trailing padding is the caller's promise

    def run(lib):
        options = {"norm_first": True, "bias": False, "nhead": 1, "activation": lib.tanh}
        options = {"nhead": 2, "dropout": 0.0} | {name: options[name] for name in options if name == change}
        layer = lib.nn.TransformerEncoderLayer(4, dim_feedforward=4, batch_first=True, **options)
        norm = lib.nn.Linear(4, 4) if change == "norm" else None
        encoder = lib.nn.TransformerEncoder(layer, 2, norm, change != "enable_nested_tensor", change != "mask_check")
        encoder.train(change == "train").requires_grad_(change != "frozen")
        hidden = lib.tensor([[0, 0, 0, 0], padding])
        hidden = hidden if hidden.is_floating_point() else hidden.bool()
        mask = lib.zeros(4, 4, dtype=hidden.dtype) if change == "mask" else None
        with lib.set_grad_enabled(change in ("grad", "frozen")):
            return encoder(lib.rand(2, 4, 4), mask, hidden).flatten().tolist()

    assert isinstance(both(run), list)
