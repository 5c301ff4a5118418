"""A checkpoint with one of everything, made by `torch` or by `tinygrad_np`, and ways to damage files."""

import collections
import io
import zipfile

DTYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 bool".split()
PLAIN = [
    None,
    True,
    -1,
    2**70,
    0.5,
    1j,
    "é",
    b"\xff",
    bytearray(b"a"),
    {1},
    (),
    {(1, "a"): collections.Counter("aab")},
]


def everything(lib):
    grid, weight, noted = lib.arange(12.0).reshape(3, 4), lib.nn.Parameter(lib.ones(2)), lib.ones(1)
    weight.note = noted.note = "kept"
    return {
        "dtypes": [lib.tensor([0, 1]).to(getattr(lib, name)) for name in DTYPES],
        "views": collections.OrderedDict(grid=grid, turned=grid.T, row=grid[1], corner=grid[1:, ::2]),
        "odd": (lib.tensor(3.0), lib.zeros(0, 3), lib.ones(2, 1).expand(2, 3), lib.ones(2, requires_grad=True), noted),
        "tied": [weight, weight, lib.nn.Parameter(lib.ones(1), requires_grad=False)],
        "names": [lib.Size([2, 3]), lib.float64, lib.device("cpu")],
        "plain": PLAIN,
    }


def described(data):
    if isinstance(data, dict):
        return type(data), {key: described(value) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(described, data))
    if hasattr(data, "requires_grad"):
        return type(data).__name__, str(data.dtype), tuple(data.shape), data.tolist(), data.requires_grad, vars(data)
    return type(data).__name__, repr(data)


def check_everything(loaded, lib):
    assert described(loaded) == described(everything(lib))
    views = loaded["views"]
    views["grid"][1, 2] = -1
    assert views["turned"][2, 1] == views["row"][2] == views["corner"][0, 1] == -1
    assert loaded["tied"][0] is loaded["tied"][1]


def records(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(records, **options):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", **options) as archive:
        for name, content in records.items():
            archive.writestr(name, content)
    return file.getvalue()
