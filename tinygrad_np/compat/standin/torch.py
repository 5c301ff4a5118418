"""With this folder on the path, `torch` and its submodules are the very modules of tinygrad_np."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import tinygrad_np
from tinygrad_np.compat import internals

# PyTorch's modules whose contents we keep in other files. Each stands for the package that exports them.
_FOLDED = {
    "autograd": "anomaly_mode variable",
    "distributions": "beta exponential log_normal one_hot_categorical",
    "nn.modules": "activation batchnorm container conv dropout flatten linear loss normalization padding pooling rnn "
    "sparse transformer upsampling",
    "nn.utils": "clip_grad convert_parameters",
    "optim": "adadelta adagrad adamax adamw nadam radam rmsprop",
}
_MOVED = {
    **{f"{package}.{name}": package for package, names in _FOLDED.items() for name in names.split()},
    "autograd.grad_mode": "core.modes",
    "utils.data._utils": "utils.data",
    "utils.data._utils.collate": "utils.data.collate",
    "utils.hooks": "core.hooks",
}
_ON_DEMAND = {"multiprocessing": "compat.multiprocessing", "storage": "compat.storage"}


class _Importer:
    """Both the finder and the loader of `torch.*`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, _, rest = name.partition(".")
        if top != "torch":
            return None
        ours = f"tinygrad_np.{(_MOVED | _ON_DEMAND).get(rest, rest)}".rstrip(".")
        try:
            return ModuleSpec(name, self, loader_state=importlib.import_module(ours))  # type: ignore[arg-type]
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
        message = f"No module named {name!r}: this script runs on tinygrad_np, which does not implement it"
        raise ModuleNotFoundError(message, name=name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state  # an import returns whatever it finds here


sys.meta_path.insert(0, _Importer())
sys.modules[__name__] = tinygrad_np
internals.install(tinygrad_np)
for _path in _MOVED:  # PyTorch imports these itself, so scripts say `nn.modules.conv.Conv2d` with no import
    importlib.import_module(f"torch.{_path}")
