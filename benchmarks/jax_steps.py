"""The workloads as one jitted JAX step, from the same starting weights."""

import functools

import jax
import jax.numpy as jnp

import tinygrad_np as tg

ACTIVATIONS = {
    "ReLU": jax.nn.relu,
    "ELU": jax.nn.elu,
    "Tanh": jnp.tanh,
    "SiLU": jax.nn.silu,
    "GELU": functools.partial(jax.nn.gelu, approximate=False),
}


def recur(layer, own, x):
    """A one-layer LSTM or GRU over (batch, time, feature). The input's share of all steps is one product."""
    w_ih, w_hh, b_ih, b_hh = own

    def lstm(state, from_input):
        write, forget, news, read = jnp.split(from_input + state[0] @ w_hh + b_hh, 4, 1)
        c = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(news)
        h = jax.nn.sigmoid(read) * jnp.tanh(c)
        return (h, c), h

    def gru(state, from_input):
        ours, theirs = jnp.split(from_input, 3, 1), jnp.split(state[0] @ w_hh + b_hh, 3, 1)
        reset, hold = (jax.nn.sigmoid(a + b) for a, b in zip(ours[:2], theirs[:2]))
        news = jnp.tanh(ours[2] + reset * theirs[2])
        h = news + hold * (state[0] - news)
        return (h, state[1]), h

    start = (jnp.zeros((len(x), layer.hidden_size)),) * 2
    return jax.lax.scan(lstm if isinstance(layer, tg.nn.LSTM) else gru, start, x.swapaxes(0, 1) @ w_ih + b_ih)[1]


def layer_norm(x, weight, bias):
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * weight + bias


def block(heads, own, x):
    qkv = layer_norm(x, *own[:2]) @ own[2] + own[3]
    q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(qkv, 3, 2))
    x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ own[4] + own[5]
    return x + ACTIVATIONS["GELU"](layer_norm(x, *own[6:8]) @ own[8] + own[9]) @ own[10] + own[11]


def forward(workload, layer, own, h, key):
    """One layer other than batch norm. Its weights have their dims reversed, and images have their channels last."""
    match type(layer).__name__:
        case "Linear":
            return h @ own[0] + own[1]
        case "Dropout":
            return jnp.where(jax.random.bernoulli(key, 1.0 - layer.p, h.shape), h / (1 - layer.p), 0)
        case "Conv2d":
            padding, dims = [(each, each) for each in layer.padding], ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(h, own[0], layer.stride, padding, dimension_numbers=dims) + own[1]
        case "MaxPool2d":
            n, rows, columns, channels = h.shape
            return h.reshape(n, rows // 2, 2, columns // 2, 2, channels).max((2, 4))
        case "Flatten":
            return h.T.reshape(-1, len(h)).T if h.ndim == 4 else h.reshape(-1, h.shape[-1])
        case "Embed":
            return own[0].T[h] + own[1].T
        case "Block":
            return block(workload.heads, own, h)
        case "LayerNorm":
            return layer_norm(h, *own)
        case "LSTM" | "GRU":
            return recur(layer, own, h)
        case "LastStep":
            return h[-1]
        case name:
            return ACTIVATIONS[name](h)


def training_step(workload):
    jax.config.update("jax_enable_x64", getattr(workload, "dtype", None) == "float64")
    tg.manual_seed(0)
    layers = list(workload.model(tg))
    weights = [[jnp.array(p.detach().numpy().T) for p in layer.parameters()] for layer in layers]
    statistics = [[jnp.array(each.numpy()) for each in list(layer.buffers())[:2]] for layer in layers]
    x, y = map(jnp.array, workload.data())
    x = x.swapaxes(1, 3) if x.ndim == 4 else x

    def loss_and_statistics(weights, statistics, key, h, y):
        updated = []
        for depth, (layer, own, running) in enumerate(zip(layers, weights, statistics)):
            if isinstance(layer, tg.nn.BatchNorm1d):
                mean, variance = h.mean(0), h.var(0)
                h = (h - mean) * jax.lax.rsqrt(variance + layer.eps) * own[0] + own[1]
                running = [0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * variance * len(h) / (len(h) - 1)]
            else:
                h = forward(workload, layer, own, h, jax.random.fold_in(key, depth))
            updated.append(running)
        if y.ndim == 2:
            return jnp.mean((h - y) ** 2), updated
        return -jnp.take_along_axis(jax.nn.log_softmax(h), y[:, None], 1).mean(), updated

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        weights, statistics, first, second, count = state
        key, count = jax.random.fold_in(jax.random.key(0), count), count + 1
        (loss, statistics), grads = jax.value_and_grad(loss_and_statistics, has_aux=True)(
            weights, statistics, key, x, y
        )
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
        rate, correction = 1e-3 / (1 - 0.9**count), 1 - 0.999**count
        weights = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v / correction) + 1e-8), weights, first, second)
        return (weights, statistics, first, second, count), loss

    state = (weights, statistics, *(jax.tree.map(jnp.zeros_like, weights) for _ in range(2)), jnp.array(0))

    def step():
        nonlocal state
        state, loss = update(state, x, y)
        return loss.item()

    return step
