import collections
import inspect
import types

import numpy as np
import pytest
import torch

import tinygrad_np as tg

pytestmark = pytest.mark.filterwarnings("ignore:.*(worker processes|fork)")
Pair = collections.namedtuple("Pair", "x y")


def plain(value):
    """Containers' types, and tensors' dtypes and values, in a form that compares across the libraries."""
    if isinstance(value, tg.Tensor | torch.Tensor):
        return str(value.dtype), tuple(value.shape), value.requires_grad, value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value), {key: plain(each) for key, each in value.items()}
    return (type(value), [plain(each) for each in value]) if isinstance(value, list | tuple) else value


def table(lib):
    return lib.utils.data.TensorDataset(lib.arange(46.0).reshape(23, 2), lib.arange(23))


def stream(d):
    return type("Stream", (d.IterableDataset,), {"__iter__": lambda self: iter(range(7)), "__len__": lambda self: 7})()


LOADERS = {
    "plain": lambda lib, d, t, g: d.DataLoader(t, 5, generator=g),
    "shuffled": lambda lib, d, t, g: d.DataLoader(t, 5, True, generator=g),
    "drop_last": lambda lib, d, t, g: d.DataLoader(t, 5, True, drop_last=True, generator=g),
    "unbatched": lambda lib, d, t, g: d.DataLoader(t, None, True, generator=g),
    "unbatched arrays": lambda lib, d, t, g: d.DataLoader([(np.ones(2), np.int32(1), 2.0, "a")], None),
    "workers": lambda lib, d, t, g: d.DataLoader(t, 5, True, num_workers=2, prefetch_factor=1, generator=g),
    "persistent": lambda lib, d, t, g: d.DataLoader(t, 5, True, num_workers=1, persistent_workers=True, generator=g),
    "collate_fn": lambda lib, d, t, g: d.DataLoader(t, 5, True, collate_fn=list, generator=g),
    "split": lambda lib, d, t, g: d.DataLoader(d.random_split(t, [15, 8], g)[1], 3, True),
    "fractions": lambda lib, d, t, g: d.DataLoader(d.random_split(t, [0.3, 0.3, 0.4], g)[1], 3),
    "nested": lambda lib, d, t, g: d.DataLoader(d.Subset(d.Subset(t, range(3, 20)), np.array([4, -1, 0])), 2, True),
    "tensor indices": lambda lib, d, t, g: d.DataLoader(d.Subset(t, lib.tensor([4, 2, 9])), 2),
    "column of indices": lambda lib, d, t, g: d.DataLoader(d.Subset(t, lib.tensor([[4], [2], [9]])), 2),
    "concat": lambda lib, d, t, g: d.DataLoader(t + d.Subset(t, []) + t, 9, True),
    "stream": lambda lib, d, t, g: d.DataLoader(stream(d) + stream(d), 4, generator=g),
    "stream drop_last": lambda lib, d, t, g: d.DataLoader(stream(d), 4, drop_last=True),
    "stream unbatched": lambda lib, d, t, g: d.DataLoader(stream(d), None),
    "replacement": lambda lib, d, t, g: d.DataLoader(t, 9, sampler=d.RandomSampler(t, True, 70, g)),
    "oversampled": lambda lib, d, t, g: d.DataLoader(t, 9, sampler=d.RandomSampler(t, False, 50, g)),
    "subset sampler": lambda lib, d, t, g: d.DataLoader(t, 2, sampler=d.SubsetRandomSampler(lib.arange(5), g)),
    "weighted": lambda lib, d, t, g: d.DataLoader(t, 9, sampler=d.WeightedRandomSampler(range(23), 40, True, g)),
    "weighted once": lambda lib, d, t, g: d.DataLoader(t, sampler=d.WeightedRandomSampler(range(23), 1, True, g)),
    "weighted distinct": lambda lib, d, t, g: d.DataLoader(t, sampler=d.WeightedRandomSampler(range(23), 9, False, g)),
    "batch_sampler": lambda lib, d, t, g: d.DataLoader(t, batch_sampler=[[1, 2], (0, -1, 5), np.array([7])]),
    "batches as keys": lambda lib, d, t, g: d.DataLoader(t, sampler=d.BatchSampler(range(9), 4, False)),
}


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("name", LOADERS)
def test_batches_and_generators_over_several_epochs(name, own_generator):
    def run(lib):
        lib.manual_seed(1)
        generator = lib.Generator().manual_seed(2) if own_generator else None
        loader = LOADERS[name](lib, lib.utils.data, table(lib), generator)
        epochs = [[(batch, lib.rand(1)) for batch in loader] for _ in range(3)]
        return plain([len(loader), epochs, next(iter(loader)), lib.rand(2), lib.rand(2, generator=generator)])

    assert run(tg) == run(torch)


@pytest.mark.parametrize(
    "batch",
    [
        lambda lib: [(1, 2.0, True, "a", b"b"), (3, 4.0, False, "c", b"d")],
        lambda lib: [1, 2.5],
        lambda lib: [np.float32(1), np.float32(2)],
        lambda lib: [np.float64(1), 2.0],
        lambda lib: [np.int64(1), 2],
        lambda lib: [np.bool_(True), np.bool_(False)],
        lambda lib: [np.str_("a"), np.str_("b")],
        lambda lib: [np.ones((2, 1), np.uint8), np.zeros((2, 1), np.uint8)],
        lambda lib: [np.ones(2, np.int64), np.ones(2, np.float32)],
        lambda lib: [lib.ones(2, dtype=lib.int64), lib.ones(2)],
        lambda lib: [lib.ones(2), lib.ones(2, requires_grad=True)],
        lambda lib: [{"a": [1, 2], "b": Pair(lib.ones(1), 2)}] * 3,
        lambda lib: [collections.OrderedDict(a=1), collections.OrderedDict(a=2)],
        lambda lib: [collections.defaultdict(list, a=1)],
        lambda lib: [types.MappingProxyType({"a": 1})],
        lambda lib: [range(2), range(1, 3)],
    ],
)
def test_default_collate(batch):
    assert plain(tg.utils.data.default_collate(batch(tg))) == plain(torch.utils.data.default_collate(batch(torch)))


@pytest.mark.parametrize(
    "call",
    [
        lambda lib, d, t: d.default_collate([None]),
        lambda lib, d, t: d.default_collate([np.array(["a"])]),
        lambda lib, d, t: d.default_collate([[1], [1, 2]]),
        lambda lib, d, t: d.default_collate([lib.ones(1), lib.ones(2)]),
        lambda lib, d, t: d.default_collate([lib.ones(()), 1.0]),
        lambda lib, d, t: d.default_collate([np.ones(1), np.ones(2)]),
        lambda lib, d, t: d.TensorDataset(lib.ones(1), lib.ones(2)),
        lambda lib, d, t: d.TensorDataset(np.ones(1)),
        lambda lib, d, t: d.ConcatDataset([]),
        lambda lib, d, t: (t + t)[46],
        lambda lib, d, t: (t + t)[-47],
        lambda lib, d, t: d.random_split(t, [3, 4]),
        lambda lib, d, t: d.random_split(t, [1.5, -0.5]),
        lambda lib, d, t: d.RandomSampler(t, 1),
        lambda lib, d, t: d.WeightedRandomSampler([[1]], 1),
        lambda lib, d, t: list(d.WeightedRandomSampler([1, -1], 2)),
        lambda lib, d, t: list(d.WeightedRandomSampler([0, 0], 2)),
        lambda lib, d, t: list(d.WeightedRandomSampler([1, 1], 3, False)),
        lambda lib, d, t: d.DataLoader([], shuffle=True),
        lambda lib, d, t: d.DataLoader(t, 0),
        lambda lib, d, t: d.DataLoader(t, None, drop_last=True),
        lambda lib, d, t: d.DataLoader(t, shuffle=True, sampler=[0]),
        lambda lib, d, t: d.DataLoader(t, 2, batch_sampler=[[0]]),
        lambda lib, d, t: d.DataLoader(t, num_workers=-1),
        lambda lib, d, t: d.DataLoader(t, prefetch_factor=2),
        lambda lib, d, t: d.DataLoader(t, persistent_workers=True),
        lambda lib, d, t: d.DataLoader(stream(d), shuffle=True),
        lambda lib, d, t: setattr(d.DataLoader(t), "batch_size", 2),
        lambda lib, d, t: list(d.DataLoader(t, sampler=[23])),
        lambda lib, d, t: list(d.DataLoader(d.Subset(t, [1]), sampler=[1])),
    ],
)
def test_error_types(call):
    with pytest.raises((ValueError, TypeError, RuntimeError, IndexError, AssertionError)) as theirs:
        call(torch, torch.utils.data, table(torch))
    with pytest.raises(theirs.type):
        call(tg, tg.utils.data, table(tg))


def test_loader_signature():
    ours, theirs = (inspect.signature(lib.utils.data.DataLoader).parameters.values() for lib in (tg, torch))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]
