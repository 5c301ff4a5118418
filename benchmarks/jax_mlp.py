"""The MLP workloads as one jitted JAX step, from the same starting weights."""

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


def training_step(workload):
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    tg.manual_seed(0)
    layers = list(workload.model(tg))
    weights = [[jnp.array(p.detach().numpy().T) for p in layer.parameters()] for layer in layers]
    statistics = [[jnp.array(each.numpy()) for each in list(layer.buffers())[:2]] for layer in layers]
    x, y = map(jnp.array, workload.data())

    def loss_and_statistics(weights, statistics, key, h, y):
        updated = []
        for depth, (layer, own, running) in enumerate(zip(layers, weights, statistics)):
            if isinstance(layer, tg.nn.Linear):
                h = h @ own[0] + own[1]
            elif isinstance(layer, tg.nn.BatchNorm1d):
                mean, variance = h.mean(0), h.var(0)
                h = (h - mean) * jax.lax.rsqrt(variance + layer.eps) * own[0] + own[1]
                running = [0.9 * running[0] + 0.1 * mean, 0.9 * running[1] + 0.1 * variance * len(h) / (len(h) - 1)]
            elif isinstance(layer, tg.nn.Dropout):
                h = jnp.where(
                    jax.random.bernoulli(jax.random.fold_in(key, depth), 1 - layer.p, h.shape), h / (1 - layer.p), 0
                )
            else:
                h = ACTIVATIONS[type(layer).__name__](h)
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
