import itertools

import numpy as np
import pytest

import tinygrad_np as tg
from tinygrad_np.utils import data


def table(kind=data.TensorDataset):
    return kind(tg.arange(20.0).reshape(10, 2), tg.arange(10))


def labels(loader):
    return [batch[1].tolist() for batch in loader]


def test_batches():
    assert labels(data.DataLoader(table(), 4)) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert labels(data.DataLoader(table(), 4, drop_last=True, num_workers=2)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert labels(data.DataLoader(data.Subset(table(), [7, 1]) + table(), 3))[0] == [7, 1, 0]


def test_shuffling_follows_the_seed_and_changes_with_each_epoch():
    loader, runs = data.DataLoader(table(), 10, shuffle=True), []
    for _ in range(2):
        tg.manual_seed(0)
        runs.append(labels(loader) + labels(loader))
    (first, second), again = runs
    assert [first, second] == again and first != second and sorted(first) == list(range(10))


def test_nested_subsets_of_tensors_are_never_read_row_by_row(monkeypatch):
    inner = data.random_split(data.random_split(table(), [0.8, 0.2])[0], [5, 3])[0]
    expected = [inner[index][1].item() for index in range(5)]
    monkeypatch.setattr(tg.Tensor, "__getitem__", None)
    assert labels(data.DataLoader(inner, 5)) == [expected]


def test_a_batch_is_a_copy_and_keeps_the_graph():
    rows = tg.ones(3, 2, requires_grad=True)
    (batch,) = next(iter(data.DataLoader(data.TensorDataset(rows), 3, sampler=[0, 0, 2])))
    batch.mul_(2).sum().backward()
    assert rows.tolist() == [[1, 1]] * 3 and rows.grad.tolist() == [[4, 4], [0, 0], [2, 2]]


def test_overrides_are_honoured():
    class Shifted(data.TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, y + 100

    class Negated(data.Subset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, -y

    class Bulk(data.TensorDataset):
        def __getitems__(self, indices):
            return [(0, 7)] * len(indices)

    assert labels(data.DataLoader(data.Subset(table(Shifted), [1, 2]), 2)) == [[101, 102]]
    assert labels(data.DataLoader(data.Subset(Negated(table(), [1, 2]), [1, 0]), 2)) == [[-2, -1]]
    assert labels(data.DataLoader(data.Subset(table(Bulk), [1, 2]), 2)) == [[7, 7]]
    assert list(data.DataLoader(table(), 6, collate_fn=len)) == [6, 4]


def test_an_endless_stream():
    class Counting(data.IterableDataset):
        def __iter__(self):
            assert data.get_worker_info() is None
            return itertools.count()

    batches = itertools.islice(data.DataLoader(Counting(), 2, num_workers=2), 2)
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    "sampler",
    [
        data.RandomSampler(range(10), num_samples=10**10),
        data.RandomSampler(range(10), True, 10**10),
        data.WeightedRandomSampler([1] * 10, 10**10),
    ],
)
def test_samplers_are_lazy(sampler):
    loader = data.DataLoader(table(), 25, sampler=sampler)
    assert len(loader) == 4 * 10**8 and next(iter(loader))[0].shape == (25, 2)


def test_weights_set_the_odds():
    tg.manual_seed(0)
    with_replacement = list(data.WeightedRandomSampler([0, 1, 3], 2000))
    without = [next(iter(data.WeightedRandomSampler([0, 1, 3], 2, False))) for _ in range(2000)]
    for drawn in (with_replacement, without):
        assert np.bincount(drawn) / 2000 == pytest.approx([0, 0.25, 0.75], abs=0.03)


def test_random_split_deals_every_sample_once():
    parts = data.random_split(range(11), [0.5, 0.3, 0.2])
    assert [len(part) for part in parts] == [6, 3, 2]
    assert sorted(itertools.chain(*parts)) == list(range(11))
    with pytest.warns(UserWarning, match="index 1"):
        data.random_split(range(3), [0.9, 0.1])
    with pytest.raises(ValueError, match="negative"):
        data.random_split(range(3), [5, -2])


def test_collate_takes_flipped_and_big_endian_arrays():
    batch = data.default_collate([{"x": np.arange(2, dtype=">f4")[::-1], "y": 1.5, "name": "a"}] * 2)
    assert batch["x"].tolist() == [[1, 0]] * 2 and batch["x"].dtype is tg.float32
    assert batch["y"].dtype is tg.float64 and batch["name"] == ["a", "a"]


def test_a_timeout_needs_real_workers_and_is_refused():
    with pytest.raises(NotImplementedError, match="timeout"):
        data.DataLoader(table(), num_workers=2, timeout=5)


def test_worker_init_fn_leaves_the_programs_generators_alone():
    started = []

    def prepare(worker):
        started.append((worker, data.get_worker_info().num_workers))
        tg.manual_seed(1), np.random.seed(1)

    def draws(**options):
        tg.manual_seed(0), np.random.seed(0)
        batches = [batch.tolist() for batch in data.DataLoader(range(5), 2, shuffle=True, **options)]
        return batches, tg.rand(1).item(), tg.initial_seed(), np.random.rand(), data.get_worker_info()

    assert draws(num_workers=2, worker_init_fn=prepare) == draws()
    assert started == [(0, 2), (1, 2)]
