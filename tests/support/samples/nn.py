"""Samples for nn.functional and the layers and losses."""

from .table import Fixed, Sample, T, layer, op, positive, unit

ACTIVATIONS = (
    "CELU ELU GELU SELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish ReLU ReLU6 SiLU Sigmoid "
    "Softplus Softshrink Softsign Tanh Tanhshrink"
)
IN_PLACE = "celu elu selu hardsigmoid hardswish hardtanh leaky_relu mish relu relu6 silu"
WIDE = T(values=[[-4.3, -1.7, -0.3], [0.2, 2.1, 6.6]])  # a point on each piece of every activation
KINKS = T(values=[-3, -1, -0.5, 0, 0.5, 1, 3, 6, 20])
LABELS, IGNORING, CLASS_WEIGHT = Fixed([2, 0]), Fixed([2, -100, 0]), positive(3, grad=False)
REDUCTIONS = ("none", "sum", "mean")
SOFT = {"torch_name": False}  # PyTorch composes the loss for class probabilities from plain ops
DROPOUT = {"random": True, "torch_stream": False}


def functions(names):
    return " ".join(f"F.{name}" for name in names.lower().replace("leakyrelu", "leaky_relu").split())


def in_place(name):
    def call(lib, x, *args):
        x = x.clone()
        assert getattr(lib.nn.functional, name)(x, *args, inplace=True) is x
        return x

    return call


def running_statistics(size):
    return T(size, grad=False), positive(size, grad=False)


def small_network(nn):
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Tanh(), nn.Linear(2, 1))


ACTIVATING = [
    op(functions(ACTIVATIONS), WIDE), op(functions(ACTIVATIONS), T()), op(functions(ACTIVATIONS), KINKS, smooth=False),
    layer(ACTIVATIONS, (), T(3)), *[op(f"F.{name}", WIDE, call=in_place(name)) for name in IN_PLACE.split()],
    op(functions("celu elu leaky_relu hardshrink softshrink"), WIDE, 1.75),
    layer("CELU ELU LeakyReLU Hardshrink Softshrink", (0.25,), WIDE), op("F.gelu", WIDE, approximate="tanh"),
    layer("GELU", ("tanh",), T(3)), op("F.hardtanh F.softplus F.threshold", WIDE, 2, 3),
    layer("Hardtanh Softplus Threshold", (2, 3), WIDE), op("F.threshold", WIDE, 2, 3, call=in_place("threshold")),
    op("F.threshold", KINKS, 1, 3, smooth=False), op("F.softmax F.log_softmax", T(2, 3), dim=0),
    layer("Softmax LogSoftmax", (1,), T(2, 3)), op("F.prelu", T(3), T(1)), op("F.prelu", T(2, 2, 2), T(2)),
    op("F.prelu", T(), T(1)), op("F.prelu", KINKS, T(1), smooth=False), layer("PReLU", (), T(4)),
    layer("PReLU", (2,), T(2, 2)),
]  # fmt: skip

LAYERS = [
    *[op("F.linear", T(*batch, 3), T(2, 3), T(2)) for batch in [(), (2,), (0,), (2, 1)]],
    op("F.linear", T(2, 3), T(2, 3)), op("F.linear", T(2, 3), T(3)),
    op("F.linear", T(2, 2), T(2, 2), T(), torch_name=False),
    layer("Linear", (3, 2), T(2, 3)), layer("Linear", (2, 1), T(2, 2, 2), bias=False, torch_name=False),
    op("F.dropout", T(2, 4), 0.4, **DROPOUT), op("F.dropout", T(3), 1.0), op("F.dropout", T(3), 0.5, False, view=True),
    op("F.dropout", T(6), 0.4, call=in_place("dropout"), **DROPOUT), layer("Dropout", (0.3,), T(6), **DROPOUT),
    layer("Dropout", (), T(3), training=False, view=True), layer("Identity Flatten", (), T(2, 1, 2), view=True),
    op("F.embedding", Fixed([[2, 0], [2, 1]]), T(3, 2)), op("F.embedding", Fixed(1), T(3, 2)),
    op("F.embedding", Fixed([2, 0, 2]), T(3, 2), padding_idx=-1, smooth=False),
    layer("Embedding", (3, 2), Fixed([1, 1, 2], "int32")), layer("Embedding", (3, 2, 0), Fixed([1, 0]), smooth=False),
    op("F.one_hot", LABELS, differentiable=False), op("F.one_hot", Fixed([[1], [0]]), 4, differentiable=False),
    [Sample("nn.Sequential", (T(4, 2),), layer=small_network)],
]  # fmt: skip

NORMALIZING = [
    op("F.batch_norm", T(3, 2), *running_statistics(2), T(2), T(2), True, 0.3, 0.01, writes=(1, 2)),
    op("F.batch_norm", T(2, 2, 2), *running_statistics(2), T(2), T(2)),
    op("F.batch_norm", T(3, 2), *running_statistics(2)),
    op("F.batch_norm", T(2, 2, 2), None, None, training=True),
    op("F.batch_norm", T(3, 2), None, None, None, T(2), True),
    op("F.batch_norm", T(3, 2, grad=False), None, None, T(2), None, True),
    layer("BatchNorm1d", (2,), T(4, 2)), layer("BatchNorm1d", (2,), T(2, 2, 2), momentum=None),
    layer("BatchNorm1d", (2,), T(1, 2), training=False), layer("BatchNorm1d", (2,), T(3, 2), affine=False),
    layer("BatchNorm1d", (2,), T(3, 2), bias=False),
    layer("BatchNorm1d", (2,), T(3, 2), track_running_stats=False, training=False),
    op("F.layer_norm", T(2, 3), (3,), T(3), T(3)), op("F.layer_norm", T(2, 2, 2), (2, 2), eps=0.1),
    op("F.layer_norm", T(3), [3], None, T(3)), layer("LayerNorm", (3,), T(2, 3)),
    layer("LayerNorm", ([2, 2],), T(2, 2), bias=False), layer("LayerNorm", (3,), T(2, 3), elementwise_affine=False),
    op("F.normalize", T(2, 3)), op("F.normalize", T(2, 3), 1, 0), op("F.normalize", T(values=[[0, 0]]), smooth=False),
]  # fmt: skip

REGRESSION = "F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss"
BINARY = "F.binary_cross_entropy F.binary_cross_entropy_with_logits"
LOSSES = [
    *[
        row
        for how in REDUCTIONS
        for row in [
            op(REGRESSION, T(2, 2), T(2, 2), reduction=how),
            op(BINARY, unit(2, 2), unit(2, 2), positive(2, grad=False), reduction=how),
            op("F.cross_entropy F.nll_loss", T(2, 3), LABELS, reduction=how),
            op("F.cross_entropy F.nll_loss", T(3, 3), IGNORING, CLASS_WEIGHT, reduction=how),
            op("F.cross_entropy", T(3, 3), IGNORING, CLASS_WEIGHT, reduction=how, label_smoothing=0.2),
            op("F.cross_entropy", T(2, 3), unit(2, 3), CLASS_WEIGHT, reduction=how, label_smoothing=0.2, **SOFT),
        ]
    ],
    *[op("F.kl_div", T(2, 2), unit(2, 2), reduction=how) for how in ("sum", "batchmean")],
    op("F.kl_div", T(2, 2), unit(2, 2), reduction="none", torch_name=False),
    op("F.kl_div", T(2, 2), T(2, 2), reduction="sum", log_target=True), op(REGRESSION, T(), T()),
    op("F.mse_loss F.l1_loss F.huber_loss", T(3), T(3), weight=positive(3, grad=False), torch_name=False),
    op(REGRESSION, T(values=[0, 1, -1]), T(values=[0, 0, 0]), smooth=False), op(BINARY, unit(3), unit(3, grad=False)),
    op("F.smooth_l1_loss", T(4), T(4), beta=0.0), op("F.smooth_l1_loss", T(4), T(4), beta=2.0),
    op("F.huber_loss", T(4), T(4), delta=2.0),
    op("F.binary_cross_entropy_with_logits", T(2, 3), unit(2, 3), pos_weight=CLASS_WEIGHT),
    op("F.cross_entropy F.nll_loss", T(3), Fixed(1)), op("F.cross_entropy F.nll_loss", T(2, 3), LABELS, ignore_index=0),
    op("F.cross_entropy F.nll_loss", T(1, 3, 2), Fixed([[2, 1]]), CLASS_WEIGHT),
    op("F.cross_entropy", T(3), unit(3), **SOFT),
    op("F.cross_entropy F.nll_loss", T(1, 2, 2, 2), Fixed([[[0, 1], [-100, 1]]]), reduction="none", torch_name=False),
    op("F.cross_entropy", T(1, 3, 2), unit(1, 3, 2), **SOFT),
    op("F.cross_entropy", T(2, 3), LABELS, label_smoothing=0.1),
    op("F.cross_entropy", T(2, 3), Fixed([2, 0], "uint8")),
    layer("MSELoss L1Loss SmoothL1Loss HuberLoss BCELoss BCEWithLogitsLoss", (), unit(3), unit(3)),
    layer("MSELoss L1Loss KLDivLoss", (), T(3), unit(3), reduction="sum"),
    layer("KLDivLoss", (), T(2, 2), T(2, 2), reduction="batchmean", log_target=True),
    layer("SmoothL1Loss", (), T(3), T(3), beta=2.0), layer("HuberLoss", ("none", 0.5), T(3), T(3)),
    layer("BCELoss", (CLASS_WEIGHT,), unit(3), unit(3)), layer("CrossEntropyLoss NLLLoss", (), T(2, 3), LABELS),
    layer("BCEWithLogitsLoss", (CLASS_WEIGHT,), T(3), unit(3), pos_weight=CLASS_WEIGHT),
    layer("CrossEntropyLoss NLLLoss", (CLASS_WEIGHT,), T(2, 3), LABELS, ignore_index=0, reduction="sum"),
    layer("CrossEntropyLoss", (), T(2, 3), LABELS, label_smoothing=0.3),
]  # fmt: skip

SAMPLES = ACTIVATING + LAYERS + NORMALIZING + LOSSES
