"""Writes reference.md from the code: python docs/make_reference.py"""

import ast
import functools
import importlib
import inspect
from pathlib import Path

import tinygrad_np

PAGE = Path(__file__).with_name("reference.md")
MODULES = """linalg special sparse autograd autograd.functional func nn nn.functional nn.init nn.utils nn.utils.rnn
nn.parallel optim optim.lr_scheduler utils.data distributed serialization distributions testing viz train mlp datasets
vision.datasets vision.transforms vision.utils vision.io""".split()
WITH_METHODS = ["nn.Module", "optim.Optimizer", "distributions.Distribution", "Generator"]
BOILERPLATE = ["cuda", "accelerator", "mps", "amp", "backends.cudnn", "backends.mps"]

# The tests check that none of these exists.
LEFT_OUT = {
    "Other devices and processes": "distributed.new_group distributed.send distributed.fsdp nn.SyncBatchNorm",
    "Export and deployment": "export fx quantization",
    "Function transforms": "autograd.forward_ad func.functionalize func.linearize",
    "Other kinds of tensor": "complex64 complex128 sparse_csr_tensor sparse.softmax nested channels_last Tensor.real",
    "More mathematics": "fft special.i0 special.ndtr signal cummax mode kron cross",
    "More linear algebra": "linalg.eig linalg.lu linalg.matrix_power linalg.matrix_rank",
    "More layers": "nn.Conv3d nn.MaxPool3d nn.InstanceNorm3d nn.EmbeddingBag nn.Fold nn.LazyConv2d nn.CTCLoss "
    "nn.functional.grid_sample nn.utils.parametrizations",
    "More optimizers": "optim.SparseAdam optim.Rprop optim.ASGD optim.swa_utils",
    "More distributions": "distributions.Binomial distributions.StudentT distributions.MixtureSameFamily "
    "distributions.SoftmaxTransform distributions.biject_to",
}

INTRODUCTION = """# API reference

Made from the code by `python docs/make_reference.py`. Where a name is PyTorch's, so are its meaning and its defaults.
`**options` stands for `dtype`, `device`, `requires_grad` and `pin_memory`.
"""


def resolve(path):
    return functools.reduce(getattr, path.split("."), tinygrad_np)


class Source(str):
    __repr__ = str.__str__


def shown(default):
    try:
        ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        is_plain = isinstance(default, float | tinygrad_np.dtype)
        return (
            default if is_plain or default is inspect.Parameter.empty else Source(getattr(default, "__name__", "..."))
        )
    return default


def call(name, member):
    """`name(arguments)`, without annotations."""
    if not callable(member) or (inspect.isclass(member) and issubclass(member, Exception)):
        return name
    parameters = inspect.signature(member.__init__ if inspect.isclass(member) else member).parameters.values()
    bare = [p.replace(annotation=p.empty, default=shown(p.default)) for p in parameters if p.name != "self"]
    takes_nothing = inspect.isclass(member) and member.__init__ is object.__init__
    return name + ("" if takes_nothing else str(inspect.Signature(bare)))


def table(members):
    """A row for each object. Further names of the same object are listed in its row."""
    names = {}
    for name, member in sorted(members.items(), key=lambda item: item[0] != getattr(item[1], "__name__", item[0])):
        names.setdefault(member, []).append(name)
    rows = []
    for member, (name, *others) in sorted(names.items(), key=lambda item: item[1][0].lower()):
        summary = " ".join(inspect.cleandoc(member.__doc__ or "").partition("\n\n")[0].split())
        summary = "`".join(
            part if at % 2 else part.replace("*", "\\*").replace("<", "\\<")
            for at, part in enumerate(summary.split("`"))
        )
        also = f" Also {listed(others)}." if others else ""
        rows.append(f"| `{call(name, member)}` | " + (summary + also).replace("|", "\\|") + " |")
    return "| Name | What it does |\n|---|---|\n" + "\n".join(rows)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def public(owner):
    names = getattr(owner, "__all__", None) or [name for name in dir(owner) if not name.startswith("_")]
    return {name: getattr(owner, name) for name in sorted(names)}


def ours(members):
    return {
        name: member
        for name, member in members.items()
        if (inspect.isfunction(member) or inspect.isclass(member)) and member.__module__.startswith("tinygrad_np")
    }


def sections():
    top = public(tinygrad_np) | {name: resolve(name) for name in tinygrad_np._LAZY_FUNCTIONS}
    dtypes = [name for name, member in top.items() if isinstance(member, tinygrad_np.dtype)]
    yield "tinygrad_np", f"Dtypes: {listed(dtypes)}.\n\n{table(ours(top))}"

    members = public(tinygrad_np.Tensor)
    shared = [name for name, member in ours(members).items() if top.get(name) is member]
    in_place = [name for name in members if name.endswith("_") and name[:-1] in shared]
    own = {name: member for name, member in ours(members).items() if name not in shared + in_place}
    yield "Tensor", (
        f"Attributes: {listed(name for name in members if not callable(members[name]))}.\n\n"
        f"The functions above that are also methods: {listed(shared)}.\n\n"
        f"Their in-place forms: {listed(in_place)}.\n\n{table(own)}"
    )  # fmt: skip
    for name in MODULES:
        yield name, table(ours(public(importlib.import_module(f"tinygrad_np.{name}"))))
    for name in WITH_METHODS:
        yield f"Methods of {name}", table(ours(public(resolve(name))))
    yield "Device boilerplate", "\n".join(f"- `{name}`: {listed(public(resolve(name)))}" for name in BOILERPLATE)
    rows = "\n".join(f"| {area} | {listed(names.split())} |" for area, names in LEFT_OUT.items())
    yield "Left out", (
        "Any name of PyTorch's that is not on this page is left out, as are the arguments `out`, `memory_format` "
        "and any `layout` but `strided`. A sparse tensor is a constant matrix that multiplies a dense one. "
        f"The main gaps:\n\n| Area | For example |\n|---|---|\n{rows}"
    )  # fmt: skip


def page():
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
