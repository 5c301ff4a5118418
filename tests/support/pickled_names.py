"""The public classes and functions, and one value of each kind, as a release pickles them.

tests/fixtures/pickled_names.json is what this file printed on release c07ae4e. It is never made again.
"""

import contextlib
import functools
import importlib
import json
import pickle

import tinygrad_np as tg

MODULES = """autograd autograd.functional compiler datasets distributions linalg mlp nn nn.functional nn.init nn.utils
nn.utils.rnn optim optim.lr_scheduler random testing train utils.data viz amp cuda""".split()
OTHERS = "autograd.function:FunctionCtx autograd.function:once_differentiable core:Op core:apply ops.arguments:promote"


def find(path):
    """`nn:Linear.forward` is that attribute of `tinygrad_np.nn`."""
    module, _, name = path.partition(":")
    return functools.reduce(getattr, name.split("."), importlib.import_module(f"tinygrad_np.{module}".rstrip(".")))


def public_paths():
    paths = OTHERS.split()
    for name in "", *MODULES:
        module = importlib.import_module(f"tinygrad_np.{name}".rstrip("."))
        paths += [f"{name}:{each}" for each in getattr(module, "__all__", dir(module)) if each[0] != "_"]
    paths += [":compile", ":load", ":save"]
    classes = sorted((each for each in paths if isinstance(find(each), type)), key=lambda each: len(find(each).__mro__))
    members = [f"{path}.{each}" for path in classes for each in dir(find(path)) if each[0] != "_"]
    return paths + members + [f":Tensor.{each}" for each in dir(tg.Tensor) if each.endswith("__")]


def values():
    x = tg.tensor([[2.0, 1.0], [1.0, 3.0]])
    noisy = tg.compile(lambda: x.tolist())
    for _ in range(3):
        noisy()
    return {
        "dtypes": [tg.float16, tg.float32, tg.int64, tg.bool],
        "device": tg.device("cpu"),
        "size": x.shape,
        "named results": [x.max(0), x.sort(), x.topk(1), x.median(0), x.slogdet(), tg.linalg.svd(x)],
        "compiled function": tg.compile(tg.tanh),
        "compile report": noisy.explain(),
        "gradcheck report": tg.autograd.gradcheck(tg.nn.Linear(2, 1), x),
        "summary": tg.viz.summary(tg.nn.Linear(2, 1), x),
        "distribution": tg.distributions.Normal(x, 1.0),
    }


if __name__ == "__main__":
    names = {}
    for path in public_paths():
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):  # not all of them could be pickled
            each = find(path)
            # A bound method is pickled as its owner and its name. A missing `forward` does nothing but raise.
            is_named = not hasattr(each, "__self__") and each is not tg.nn.Module.forward
            if is_named and each.__module__.startswith("tinygrad_np") and pickle.dumps(each):
                names.setdefault(f"{each.__module__} {each.__qualname__}", path)
    with contextlib.redirect_stdout(None):
        pickled = {name: pickle.dumps(each).hex() for name, each in values().items()}
    print(json.dumps({"names": names, "values": pickled}, indent=0))
