"""Times function transforms beside torch.func, JAX and HIPS autograd. Each engine has a process of its own."""

import argparse
import importlib
import math
import time
from statistics import median

import numpy as np
from programs import run_apart
from training import COOL_DOWN, median_seconds

ENGINES = ("torch", "jax", "jax.jit", "autograd", "tinygrad_np")
SHAPES = {
    "per-sample gradients, MLP": [(64, 128), (128,), (128, 128), (128,), (128, 10), (10,)],
    "per-sample gradients, CNN": [(8, 1, 3, 3), (16, 8, 3, 3), (400, 10)],
    "Jacobian, 200 by 200": [(200, 200), (200, 200)],
    "Hessian, 100 by 100": [(100, 100), (100, 100)],
    "gradcheck, 1,000 inputs": [(1000, 50), (50, 1000)],
}


def operations(engine):
    """An engine's array functions, transforms, conversion from NumPy, and convolution followed by pooling."""
    lib = importlib.import_module(engine.partition(".")[0])
    if engine == "autograd":
        arrays = importlib.import_module("autograd.numpy")
        return arrays, {"grad": lib.grad, "jacrev": lib.jacobian, "hessian": lib.hessian}, np.asarray, None
    if engine.startswith("jax"):

        def pooled(x, weight):
            y = lib.lax.conv(x, weight, (1, 1), "VALID")
            return lib.lax.reduce_window(y, -math.inf, lib.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

        return lib.numpy, vars(lib), lib.numpy.asarray, pooled
    F = lib.nn.functional
    return lib, vars(lib.func), lib.from_numpy, lambda x, weight: F.max_pool2d(F.conv2d(x, weight), 2)


def case(engine, name):
    """A function and its arguments, or None if the engine lacks something."""
    (xp, func, convert, pooled), rng = operations(engine), np.random.default_rng(0)
    dtype = np.float64 if "gradcheck" in name else np.float32

    def random(*shape, scale=1.0):
        return convert((rng.standard_normal(shape) * scale).astype(dtype))

    weights = [random(*shape, scale=0.1) for shape in SHAPES[name]]

    def layers(x):
        return xp.tanh(xp.tanh(x @ weights[0]) @ weights[1])

    def mlp(p, x, y):
        return ((xp.tanh(xp.tanh(x @ p[0] + p[1]) @ p[2] + p[3]) @ p[4] + p[5] - y) ** 2).sum()

    def cnn(p, x, y):
        return ((xp.tanh(pooled(xp.tanh(pooled(x[None], p[0])), p[1])).reshape(-1) @ p[2] - y) ** 2).sum()

    if name.startswith("per-sample"):
        loss, x = (mlp, random(128, 64)) if "MLP" in name else (cnn, random(64, 1, 28, 28))
        if "vmap" in func:
            return func["vmap"](func["grad"](loss), (None, 0, 0)), weights, x, random(len(x), 10)
        gradient = func["grad"](loss)
        looped = lambda p, xs, ys: [*map(np.stack, zip(*(gradient(p, *row) for row in zip(xs, ys))))]  # noqa: E731
        return (looped, weights, x, random(len(x), 10)) if loss is mlp else None
    x = random(len(weights[0]))
    if "gradcheck" in name:
        return (lambda x: xp.autograd.gradcheck(layers, x), x.requires_grad_()) if hasattr(xp, "autograd") else None
    return func["jacrev"](layers) if "Jacobian" in name else func["hessian"](lambda x: (layers(x) ** 2).sum()), x


def timed(engine, name):
    """The milliseconds, and the size of the result."""
    if not (found := case(engine, name)):
        return math.nan, None
    function, *args = found
    if engine.startswith("jax"):
        jax, inner = importlib.import_module("jax"), function
        inner = jax.jit(inner) if engine == "jax.jit" else inner
        function = lambda *args: jax.block_until_ready(inner(*args))  # noqa: E731
    result = function(*args)
    size = np.linalg.norm(np.asarray(result[0] if isinstance(result, list) else result, float))
    return median_seconds(lambda: function(*args), 0.4) * 1e3, size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    args = parser.parse_args()
    print("| ms |", " | ".join(args.engines), "|\n|---" + "|--:" * len(args.engines) + "|")
    for name in SHAPES:
        rounds = [
            [time.sleep(COOL_DOWN) or run_apart(timed, engine, name) for engine in args.engines]
            for _ in range(args.rounds)
        ]
        assert all(size is None or math.isclose(size, rounds[0][0][1], rel_tol=1e-3) for _, size in rounds[0]), rounds
        times = [median(ms for ms, _ in runs) for runs in zip(*rounds)]
        print(f"| {name} |", " | ".join("" if math.isnan(each) else f"{each:.3g}" for each in times), "|", flush=True)


if __name__ == "__main__":
    main()
