"""Samples for recurrent nets, attention and transformers."""

import numpy as np

from .table import Fixed, Sample, T, layer, op

UNNAMED = {"torch_name": False}  # PyTorch's names are those of whichever backend it picks for the dtype and sizes
STEPS, LENGTHS = T(3, 2, 2), [2, 3, 1, 3]


def flat(result):
    if isinstance(result, tuple):
        return [tensor for part in result for tensor in flat(part)]
    return [] if result is None else [result]


def called(names, settings, /, *inputs, call=None, training=True, keywords=None, **options):
    """`layer`, for modules that take `keywords` or return nested tuples. `call(nn, module, ...)` may wrap the call."""

    def builder(name):
        def build(nn, args, options):
            module = getattr(nn, name)(*(each(nn) if callable(each) else each for each in args), **options)
            forward = module.forward
            module.forward = lambda *a, **k: flat(call(nn, forward, *a, **k) if call else forward(*a, **k))
            return module.train(training)

        return build

    return [
        Sample(f"nn.{name}", inputs, keywords or {}, layer=builder(name), settings=(settings, options), **UNNAMED)
        for name in names.split()
    ]


def packed(nn, forward, x, *state):
    out, state = forward(nn.utils.rnn.pack_padded_sequence(x, LENGTHS, enforce_sorted=False), *state)
    return nn.utils.rnn.pad_packed_sequence(out, True, 0.5, 4), state


RECURRING = [
    *[called("RNN GRU LSTM", (2, 2), x) for x in (STEPS, T(3, 2), T(2, 0, 2))],
    called("RNN GRU LSTM", (2, 1, 2), STEPS, bidirectional=True, batch_first=True, bias=False),
    called("RNN GRU LSTM", (2, 1, 2), STEPS, dropout=0.5, training=False), called("GRU", (2, 1, 2), STEPS, dropout=1.0),
    called("RNN GRU", (2, 1), STEPS, T(1, 2, 1)), called("LSTM", (2, 1), T(2, 2), (T(1, 1), T(1, 1))),
    called("RNN", (2, 3, 1, "relu"), STEPS), called("LSTM", (1, 2), T(3, 4, 1), call=packed, proj_size=1),
    called("RNN GRU", (1, 2), T(3, 4, 1), T(1, 4, 2), call=packed),
    called("LSTM", (1, 1), T(3, 4, 1), (T(2, 4, 1), T(2, 4, 1)), call=packed, bidirectional=True),
    *[layer("RNNCell GRUCell LSTMCell", (3, 2), x, **UNNAMED) for x in (T(2, 3), T(3), T(0, 3))],
    layer("RNNCell GRUCell", (1, 2, False), T(2, 1), T(2, 2), **UNNAMED),
    layer("RNNCell", (2, 3, True, "relu"), T(2), T(3), **UNNAMED),
    layer("LSTMCell", (1, 2), T(2, 1), (T(2, 2), T(2, 2)), **UNNAMED),
]  # fmt: skip

ATTEND, HEADS = "F.scaled_dot_product_attention", [T(1, 2, 3, 2)] * 3
FUTURE, PADDING = Fixed(np.triu(np.ones((3, 3), bool), 1)), Fixed([[False, False, True], [False, False, False]])
QUERY, KEY = T(2, 2, 2), T(3, 2, 2)


def to_itself(nn, forward, x, **keywords):
    return forward(x, x, x, **keywords)


ATTENDING = [
    op(ATTEND, *HEADS), op(ATTEND, *HEADS, is_causal=True, scale=0.3),
    op(ATTEND, T(2, 2), T(3, 2), T(3, 1), is_causal=True, **UNNAMED),
    op(ATTEND, T(2, 2, 2), T(1, 3, 2), T(3, 1), T(2, 3), **UNNAMED),
    op(ATTEND, *HEADS, Fixed([[True, False, True], [False, False, False], [False, True, True]])),
    op(ATTEND, T(1, 4, 1, 2), T(1, 2, 2, 2), T(1, 2, 2, 2), enable_gqa=True),
    op(ATTEND, *HEADS, dropout_p=0.3, random=True, torch_stream=False, **UNNAMED),
    called("MultiheadAttention", (2, 2), QUERY, KEY, KEY),
    called("MultiheadAttention", (2, 1), T(2, 2), T(3, 2), T(3, 2)),
    called("MultiheadAttention", (2, 1, 0.5), T(2, 3, 2), call=to_itself, batch_first=True, training=False,
           keywords={"attn_mask": FUTURE, "key_padding_mask": PADDING, "average_attn_weights": False}),
    called("MultiheadAttention", (2, 2), KEY, call=to_itself, bias=False,
           keywords={"attn_mask": FUTURE, "is_causal": True, "need_weights": False}),
    called("MultiheadAttention", (2, 2), QUERY, T(3, 2, 1), T(3, 2, 3), kdim=1, vdim=3,
           keywords={"attn_mask": Fixed(np.arange(24).reshape(4, 2, 3) % 5 == 0)}),
    called("MultiheadAttention", (2, 1), QUERY, KEY, KEY, PADDING, add_bias_kv=True, add_zero_attn=True),
    called("MultiheadAttention", (2, 1), T(2, 0, 2), call=to_itself, keywords={"need_weights": False}),
]  # fmt: skip

SMALL, SOURCE, TARGET = (3, 1, 2, 0.0), T(3, 2, 3), T(1, 2, 3)
TRANSFORMING = [
    called("TransformerEncoderLayer", SMALL, SOURCE, FUTURE, PADDING, layer_norm_eps=0.1),
    called("TransformerEncoderLayer", (3, 1, 2, 0.5, "gelu", 4.0, True, True, False), TARGET, training=False),
    called("TransformerDecoderLayer", SMALL, T(3, 3), T(2, 3), FUTURE, layer_norm_eps=0.5),
    called("TransformerEncoder", (lambda nn: nn.TransformerEncoderLayer(*SMALL, nn.Tanh(), 0.5, True), 2), TARGET,
           enable_nested_tensor=False),
    called("TransformerDecoder", (lambda nn: nn.TransformerDecoderLayer(*SMALL, "gelu", 0.5), 1, lambda nn: nn.Tanh()),
           TARGET, SOURCE, keywords={"memory_key_padding_mask": PADDING}),
    called("Transformer", (2, 2, 1, 1, 1, 0.0), T(1, 2, 2), T(1, 3, 2), batch_first=True, layer_norm_eps=0.5,
           keywords={"tgt_mask": FUTURE}),
]  # fmt: skip

SAMPLES = RECURRING + ATTENDING + TRANSFORMING
