"""Objects as users save them, and what each gives when it is used afterwards.

tests/fixtures/objects.zip was made by running this file on release c07ae4e. It is never made again: a later format gets
a file of its own. Its pickles name the classes and hooks below, so those stay here.
"""

import io
import json
import pickle
import sys
import zipfile

import numpy as np

import tinygrad_np as tg
from tinygrad_np import nn, optim
from tinygrad_np.mlp import BatchNorm, Dense, Input, MultilayerPerceptron

schedules = optim.lr_scheduler


def ramp(*shape):
    return tg.tensor(np.sin(np.arange(1.0, 1 + np.prod(shape))).reshape(shape), dtype=tg.float32)


def shift(module, args):
    return args[0] + 1


def scale(module, args, kwargs, output):
    return output * 3


def halve_gradient(module, grad_input, grad_output):
    return (grad_input[0] / 2,)


def slower(step):
    return 1 / (1 + step)


class Custom(nn.Module):
    """Restores itself without `super()`."""

    def __init__(self):
        super().__init__()
        self.inner, self.gain = nn.Linear(4, 2), nn.Parameter(tg.ones(2))
        self.register_buffer("kept", tg.ones(2))
        self.register_buffer("scratch", tg.ones(2), persistent=False)

    def __setstate__(self, state):
        self.__dict__.update(state)
        self.activation = nn.Tanh()

    def forward(self, x):
        return self.activation(self.inner(x)) * self.gain + self.kept + self.scratch


def hooked():
    layer = nn.Linear(4, 2)
    layer.register_forward_pre_hook(shift)
    layer.register_forward_hook(scale, with_kwargs=True, always_call=True)
    layer.handle = layer.register_full_backward_hook(halve_gradient)
    return layer


def modules():
    """Each with the inputs to call it on. Containers that can't be called have None."""
    rows, signal, image, labels = (ramp(3, 4),), (ramp(3, 2, 4),), (ramp(3, 2, 4, 4),), tg.tensor([0, 3, 1])
    layer = {"d_model": 4, "nhead": 2, "dim_feedforward": 3, "dropout": 0.0}
    table = [
        ("CELU ELU GELU SELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU", (), rows),
        ("ReLU6 SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink Identity Flatten", (), rows),
        ("Softmax LogSoftmax", (1,), rows),
        ("Threshold", (0.1, 2.0), rows),
        ("Unflatten", (1, (2, 2)), rows),
        ("Linear RNNCell LSTMCell GRUCell", (4, 2), rows),
        ("LayerNorm RMSNorm BatchNorm1d", (4,), rows),
        ("Dropout Dropout1d", (0.0,), signal),
        ("Dropout2d", (0.0,), image),
        ("RNN LSTM GRU", (4, 2, 2), signal),
        ("Conv1d ConvTranspose1d", (2, 2, 2), signal),
        ("Conv2d ConvTranspose2d", (2, 2, 2), image),
        ("GroupNorm", (1, 2), image),
        ("MaxPool1d AvgPool1d AdaptiveAvgPool1d AdaptiveMaxPool1d Upsample", (2,), signal),
        ("MaxPool2d AvgPool2d AdaptiveAvgPool2d AdaptiveMaxPool2d BatchNorm2d", (2,), image),
        ("ReflectionPad1d ReplicationPad1d ZeroPad1d", (1,), signal),
        ("ReflectionPad2d ReplicationPad2d ZeroPad2d", (1,), image),
        ("Embedding", (4, 2, 0), (labels,)),
        ("MultiheadAttention", (4, 2), signal * 3),
        ("MSELoss L1Loss SmoothL1Loss HuberLoss BCELoss BCEWithLogitsLoss", (), (ramp(3, 4).abs(), ramp(3, 4) ** 2)),
        ("KLDivLoss", (None, None, "batchmean"), (ramp(3, 4), ramp(3, 4).abs())),
        ("NLLLoss CrossEntropyLoss", (ramp(4).abs(),), (*rows, labels)),
        ("Module", (), None),
        ("Sequential", (nn.Linear(4, 2), nn.ReLU()), rows),
        ("ModuleList", ([nn.Linear(2, 2)],), None),
        ("ModuleDict", ({"a": nn.Linear(2, 2)},), None),
        ("ParameterList", ([ramp(2)],), None),
        ("ParameterDict", ({"a": ramp(2)},), None),
        ("TransformerEncoderLayer", layer.values(), signal),
        ("TransformerDecoderLayer", layer.values(), signal * 2),
        ("TransformerEncoder", (nn.TransformerEncoderLayer(**layer), 1), signal),
        ("TransformerDecoder", (nn.TransformerDecoderLayer(**layer), 1), signal * 2),
        ("Transformer", (4, 2, 1, 1, 3, 0.0), signal * 2),
    ]
    found = {name: (getattr(nn, name)(*args), inputs) for names, args, inputs in table for name in names.split()}
    assert set(found) == {name for name in dir(nn) if name[0].isupper()} - {"Parameter"}
    return found | {
        "relu_cell": (nn.RNNCell(4, 2, False, "relu"), rows),
        "projected_lstm": (nn.LSTM(4, 3, bidirectional=True, proj_size=2), signal),
        "reflecting_conv": (nn.Conv2d(2, 2, (2, 3), padding="same", padding_mode="reflect"), image),
        "hooked": (hooked(), rows),
        "custom": (Custom(), rows),
        "compiled": (tg.compile(nn.Sequential(nn.Linear(4, 2), nn.Tanh())), rows),
    }


def use_module(module, inputs):
    found = [repr(module), list(module.state_dict())]
    for _ in range(2 if inputs else 0):
        first = inputs[0].clone().requires_grad_(inputs[0].is_floating_point())
        out = module(first, *inputs[1:])
        out = out[0] if isinstance(out, tuple) else out
        (out * ramp(out.numel()).reshape(out.shape)).sum().backward()
        found += [out, first.grad]
        if parameters := list(module.parameters()):
            optim.SGD(parameters, 0.01).step()
    return found + list(module.state_dict().values())


def train(model, optimizer, scheduler=None):
    def closure():
        optimizer.zero_grad()
        loss = (model(ramp(3, 4)) - 1).square().mean()
        loss.backward()
        return loss

    found = []
    for _ in range(3):
        found.append(optimizer.step(closure))
        if scheduler:
            scheduler.step(*[1.0] * isinstance(scheduler, schedules.ReduceLROnPlateau))
            found.append(tg.tensor(scheduler.get_last_lr()))
    return found + list(model.parameters())


def trainings():
    options = {"SGD": {"momentum": 0.9}, "Adam": {"amsgrad": True}, "RMSprop": {"centered": True, "momentum": 0.5}}
    options["LBFGS"] = {"lr": 0.1, "max_iter": 1}
    for name in "SGD Adadelta Adagrad RMSprop Adam AdamW Adamax NAdam RAdam LBFGS".split():
        model = nn.Linear(4, 2)
        yield name, (model, getattr(optim, name)(model.parameters(), **options.get(name, {})))
    arguments = {
        "StepLR": (2,), "MultiStepLR": ([2, 5],), "ExponentialLR": (0.9,), "ConstantLR": (), "LinearLR": (),
        "PolynomialLR": (9,), "CosineAnnealingLR": (9,), "LambdaLR": (slower,), "CosineAnnealingWarmRestarts": (4,),
        "CyclicLR": (0.01, 0.1, 4), "OneCycleLR": (0.1, 12), "ReduceLROnPlateau": ("min", 0.5, 1),
        "ChainedScheduler": None, "SequentialLR": None,
    }  # fmt: skip
    for name, args in arguments.items():
        model = nn.Linear(4, 2)
        optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
        if args is None:
            parts = [schedules.LinearLR(optimizer), schedules.ExponentialLR(optimizer, 0.9)]
            args = (parts,) if name == "ChainedScheduler" else (optimizer, parts, [4])
        else:
            args = optimizer, *args
        yield name, (model, optimizer, getattr(schedules, name)(*args))


def use_mlp(mlp):
    x = ramp(8, 4).numpy()
    before = tg.tensor(mlp.network.eval()(tg.tensor(x)).tolist())
    mlp.fit(x, ["a", "b"] * 4, epochs=2)
    return [before, list(map(str, mlp.predict(x))), tg.tensor(mlp.history["loss"])]


def use_tensors(*tensors):
    return [[type(each).__name__, str(each.dtype), each.requires_grad, vars(each), each * 2] for each in tensors]


def objects():
    """For each name, the function that uses the objects, and the objects."""
    tagged = nn.Parameter(ramp(2), requires_grad=False)
    tagged.unit = "cm"
    plain = ramp(2, 3), ramp(2, 3).T, ramp(2).double().requires_grad_(), tg.tensor(3), tg.tensor([True]), ramp(2).half()
    yield "use_tensors/all", (*plain, nn.Parameter(ramp(2)), tagged)
    for name, saved in modules().items():
        yield f"use_module/{name}", saved
    for name, saved in trainings():
        train(*saved)
        yield f"train/{name}", saved
    mlp = MultilayerPerceptron([Input(4), Dense(3, "tanh"), BatchNorm(), Dense(2, "softmax")], seed=0)
    mlp.compile(metrics=["Accuracy"])
    mlp.fit(ramp(8, 4).numpy(), ["a", "b"] * 4, epochs=1)
    yield "use_mlp/classifier", (mlp,)


def use(name, saved):
    return globals()[name.partition("/")[0]](*saved)


def write(path):
    tg.manual_seed(0)
    results = {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, saved in objects():
            tg.save(saved, file := io.BytesIO())
            archive.writestr(f"{name}.pt", file.getvalue())
            archive.writestr(f"{name}.pickle", pickled := pickle.dumps(saved))
            results[name] = use(name, pickle.loads(pickled))
        archive.writestr("results.json", json.dumps(results, default=tg.Tensor.tolist))


if __name__ == "__main__":
    import saved_objects  # so that the pickles don't name __main__

    saved_objects.write(sys.argv[1])
