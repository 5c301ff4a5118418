"""Samples for convolutions, pooling, padding, interpolation and the norms of images."""

from .table import Sample, T, layer, op

SIGNALS, IMAGES, IMAGE, NO_IMAGES = T(2, 2, 5), T(2, 2, 3, 4), T(2, 3, 4), T(0, 2, 3, 4)
ONE = T(1, 1, 4, 5)
UNNAMED = {"torch_name": False}  # PyTorch runs 1-d pooling as 2-d, and names the squeeze after it
DROPOUT = {"random": True, "torch_stream": False}
PADDING_MODES = ("reflect", "replicate", "circular")

CONVOLVING = [
    op("F.conv1d", SIGNALS, T(3, 2, 2), T(3)), op("F.conv1d", T(2, 6), T(2, 1, 2), None, 2, 1, 2, 2),
    op("F.conv2d", IMAGES, T(2, 2, 2, 3), T(2)), op("F.conv2d", IMAGE, T(1, 2, 1, 1), padding="valid"),
    op("F.conv2d", ONE, T(2, 1, 2, 2), stride=(1, 3), padding=(2, 0), dilation=[2, 1]),
    op("F.conv2d", T(1, 4, 2, 2), T(2, 2, 3, 3), padding="same", groups=2),
    op("F.conv_transpose1d", T(2, 2, 2), T(2, 1, 3), T(1), 2, 1, 1),
    op("F.conv_transpose2d", T(2, 2, 2, 2), T(2, 2, 2, 2), T(2)),
    op("F.conv_transpose2d", T(2, 2, 2), T(2, 1, 2, 2), None, (1, 3), (1, 0), (1, 2), 2, (2, 1)),
    layer("Conv1d ConvTranspose1d", (2, 2, 2), SIGNALS, stride=2, padding=1, dilation=2, groups=2, bias=False),
    layer("Conv1d", (2, 1, 2), SIGNALS, padding="same", padding_mode="circular"),
    layer("Conv2d ConvTranspose2d", (2, 1, (1, 2)), IMAGE), layer("Conv2d", (2, 1, 2), NO_IMAGES),
    op("F.conv_transpose2d", NO_IMAGES, T(2, 1, 2, 2)),
    *[layer("Conv2d", (1, 1, 2, 2, (1, 2)), ONE, padding_mode=mode) for mode in PADDING_MODES],
    layer("ConvTranspose2d", (1, 2, 3, 2, 1, 1), T(1, 1, 2, 2)),
    layer("ConvTranspose2d", (1, 1, 2, 2), T(1, 1, 2, 2), (5, 4)),
]  # fmt: skip

POOLING = [
    op("F.max_pool1d F.avg_pool1d F.adaptive_avg_pool1d F.adaptive_max_pool1d", SIGNALS, 2, **UNNAMED),
    layer("MaxPool1d AvgPool1d AdaptiveAvgPool1d AdaptiveMaxPool1d", (3,), T(2, 7), **UNNAMED),
    *[layer("MaxPool2d AvgPool2d AdaptiveAvgPool2d AdaptiveMaxPool2d", (2,), x) for x in (IMAGES, IMAGE, NO_IMAGES)],
    op("F.max_pool2d F.avg_pool2d", ONE, (3, 2), (2, 1), 1),
    op("F.max_pool2d F.avg_pool2d", ONE, 3, 2, 1, ceil_mode=True),
    op("F.max_pool2d", IMAGES, 2, 1, 1, 2, return_indices=True), layer("MaxPool2d", (2, 2, 0, 1, True, True), ONE),
    op("F.max_pool2d", T(values=[[[1, 1, 0], [1, 1, 1]]]), 2, 1, smooth=False),
    layer("AvgPool2d", (3, 2, 1, True, False), ONE), layer("AvgPool2d", (2,), ONE, divisor_override=3),
    layer("AvgPool1d", (2, 2, 1, True, False), SIGNALS, **UNNAMED), op("F.adaptive_avg_pool2d", IMAGES, 1),
    op("F.adaptive_avg_pool2d F.adaptive_max_pool2d", ONE, (None, 3)), op("F.adaptive_avg_pool2d", T(1, 2, 2), (3, 5)),
    layer("AdaptiveMaxPool2d", ((3, 2), True), IMAGES),
]  # fmt: skip

RESIZING = [
    op("F.pad", T(2, 3), (1, 2)), op("F.pad", T(2, 3), (-1, 2, 1, 0), value=3), op("F.pad", T(3), (2, -3)),
    *[op("F.pad", x, amounts, mode, torch_name=mode != "circular") for mode in PADDING_MODES
      for x, amounts in [(T(2, 4), (2, 1)), (ONE, (1, -1, 0, 3))]],
    *[op("F.interpolate", T(1, 2, 2, 3), mode=mode, **size)
      for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")
      for size in [{"size": (3, 2)}, {"scale_factor": 1.7}]],
    op("F.interpolate", SIGNALS, 7, mode="linear", align_corners=True), op("F.interpolate", NO_IMAGES, 2),
    op("F.interpolate", T(1, 1, 2, 2, 2), 3, mode="trilinear"), layer("Upsample", (3,), SIGNALS),
    layer("Upsample", (None, 2), T(1, 1, 2, 2)), layer("Upsample", (None, (1.5, 0.7), "bilinear", False, True), ONE),
    *(layer(f"{kind}Pad1d", (2,), T(2, 2, 3)) for kind in ("Zero", "Reflection", "Replication")),
    *(layer(f"{kind}Pad2d", ((1, 2, 0, 1),), T(1, 2, 2, 3)) for kind in ("Zero", "Reflection", "Replication")),
    layer("Upsample", ((3, 1),), ONE, mode="bicubic", align_corners=True),
    layer("Unflatten", (1, (2, -1)), T(2, 4), view=True),
]  # fmt: skip


def small_cnn(nn):
    convolution = nn.Conv2d(1, 2, 2, bias=False), nn.BatchNorm2d(2), nn.Tanh(), nn.MaxPool2d(2)
    return nn.Sequential(*convolution, nn.Flatten(), nn.Linear(4, 1))


NORMALIZING = [
    *[layer("BatchNorm2d", (2,), T(2, 2, 2, 2), training=training, **options) for training in (True, False)
      for options in [{}, {"affine": False, "momentum": None}, {"track_running_stats": False, "eps": 0.1}]],
    op("F.instance_norm", T(2, 2, 3)), op("F.instance_norm", T(2, 2, 2, 2), None, None, T(2), T(2), eps=0.1),
    *[layer("InstanceNorm2d", (2,), T(2, 2, 2, 2), training=training, **options) for training in (True, False)
      for options in [{}, {"affine": True, "track_running_stats": True}]],
    layer("InstanceNorm1d", (2,), T(2, 3)), layer("InstanceNorm1d", (2,), T(2, 2, 3), affine=True, bias=False),
    op("F.group_norm", T(2, 4, 2), 2, T(4), T(4)), op("F.group_norm", T(2, 3), 1, eps=0.1),
    layer("GroupNorm", (2, 2), T(1, 2, 2, 2)), layer("GroupNorm", (1, 2), T(2, 2, 2), affine=False),
    layer("GroupNorm", (1, 2), T(2, 2, 2), bias=False), op("F.rms_norm", T(2, 3), (3,), T(3)),
    op("F.rms_norm", T(2, 2, 2), (2, 2), eps=0.1), layer("RMSNorm", (3,), T(2, 3)), layer("RMSNorm", (3,), T(0, 3)),
    layer("RMSNorm", ([3], 0.1, False), T(3)), op("F.cosine_similarity", T(2, 3), T(2, 3)),
    op("F.cosine_similarity", T(2, 1, 3), T(2, 3), -1),
    op("F.cosine_similarity", T(values=[[0, 0]]), T(1, 2), smooth=False),
    op("F.dropout1d", SIGNALS, 0.4, **DROPOUT), op("F.dropout2d", T(2, 3, 1, 2), 0.4, **DROPOUT),
    layer("Dropout1d", (0.3,), SIGNALS, **DROPOUT), layer("Dropout2d", (0.3,), T(2, 3, 1, 2), **DROPOUT),
    layer("Dropout2d", (), ONE, training=False, view=True), [Sample("nn.Sequential", (ONE,), layer=small_cnn)],
]  # fmt: skip

SAMPLES = CONVOLVING + POOLING + RESIZING + NORMALIZING
