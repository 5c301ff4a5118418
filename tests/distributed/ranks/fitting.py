"""Each rank checks `fit` on a wrapped model against `fit` in one process."""

from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn, train
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close
from torch.utils.data import DataLoader, Dataset, DistributedSampler, TensorDataset

dist.init_process_group()
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
X, y, weights = torch.randn(65, 6), torch.randint(3, (65,)), torch.rand(65)


def plain():
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))


def noisy():
    return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 3))


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = plain()

    def forward(self, a, b):
        return self.layers(a * b)


def fitted(make, data, is_wrapped=True, seed=0, **options):
    torch.manual_seed(seed + rank * is_wrapped)
    model, options = make(), {"epochs": 3, "batch_size": 16, "metrics": "Accuracy"} | options
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    history = train.fit(DDP(model) if is_wrapped else model, data, "CrossEntropy", optimizer, **options)
    return model.state_dict(), dict(history)


def same_everywhere(value):
    values = [None] * size
    dist.all_gather_object(values, value)
    assert_close(value, values[0], rtol=0, atol=0)


def as_one_process(make, data, whole=None, **options):
    result = fitted(make, data, **options)
    assert_close(result, fitted(make, whole or data, False, **options), rtol=1e-5, atol=1e-5)
    same_everywhere(result)


class Counted(Dataset):
    loads = 0

    def __len__(self):
        return 60

    def __getitem__(self, at):
        self.loads += 1
        return X[at], y[at]


def median_class(y_true, y_pred):
    return float(sorted(y_true + y_pred)[len(y_true) // 2])


as_one_process(plain, (X, y), validation_data=(X[:7], y[:7]), metrics=["Accuracy", median_class])
every_option = {"sample_weight": weights, "class_weight": "balanced", "validation_split": 0.2, "max_grad_norm": 0.1}
as_one_process(plain, (X, y), **every_option)
as_one_process(TwoInputs, ({"a": X, "b": X + 1}, y))
for inputs in (X, X + 1), {"b": X + 1, "a": X}:
    as_one_process(TwoInputs, (inputs, y), **every_option)
whole = fitted(TwoInputs, (inputs, y), callbacks=train.ModelCheckpoint("two{epoch}.pt"), **every_option)
assert_close(fitted(TwoInputs, (inputs, y), seed=9, resume_from="two1.pt", **every_option), whole, rtol=0, atol=0)
as_one_process(plain, TensorDataset(X, y), class_weight="balanced")
as_one_process(plain, [(X[:9], y[:9]), (X[9:], y[9:])])
loaders = [DataLoader(TensorDataset(X, y), 16, True, num_workers=1, persistent_workers=True) for _ in range(2)]
as_one_process(plain, *loaders)
counted = Counted()
fitted(plain, counted, epochs=1, batch_size=12)
assert counted.loads == 60 // size
own = DataLoader(counted, 12 // size, sampler=DistributedSampler(counted, shuffle=False))
as_one_process(plain, own, DataLoader(counted, 12), class_weight="balanced")
with pytest.raises(ValueError, match="different data"):
    fitted(plain, (X + rank, y))
with pytest.raises(ValueError, match="different data or weights"):
    fitted(plain, (X, y), sample_weight=weights + rank)
with pytest.raises(ValueError, match="pad all to one length"):
    fitted(plain, [(X[:4], y[: 4 * (rank + 1)].view(4, -1))])
few = TensorDataset(X[: 5 * size], y[: 5 * size])  # each rank's last batch has one row, too few for a batch norm
same_everywhere(fitted(noisy, DataLoader(few, 4, sampler=DistributedSampler(few))))


def with_a_loss_that_learns_and_looks_inside(is_wrapped):
    torch.manual_seed(rank * is_wrapped)
    model, scale, hidden = plain(), nn.Parameter(torch.rand(())), {}
    model[1].register_forward_hook(lambda layer, x, output: hidden.update(size=output.square().mean()))
    optimizer, data = torch.optim.SGD([*model.parameters(), scale], 0.1), (X[:60], y[:60])

    def loss(output, target):
        return nn.functional.cross_entropy(output * scale, target) + hidden["size"]

    history = train.fit(DDP(model) if is_wrapped else model, data, loss, optimizer, batch_size=12)
    return model.state_dict(), scale, dict(history)


result = with_a_loss_that_learns_and_looks_inside(True)
assert_close(result, with_a_loss_that_learns_and_looks_inside(False), rtol=1e-5, atol=1e-5)
same_everywhere(result)

for data in (X, y), TensorDataset(X, y):
    straight = fitted(noisy, data, epochs=4)
    fitted(noisy, data, epochs=2, callbacks=train.ModelCheckpoint(f"by{rank}.pt"))
    assert [each.name for each in Path().glob("by*")] == ["by0.pt"]
    assert_close(fitted(noisy, data, seed=9, epochs=4, resume_from=Path("by0.pt")), straight, rtol=0, atol=0)
    same_everywhere(straight)
noisy().load_state_dict(torch.load("by0.pt")["model"])


class LastRankStops(train.Callback):
    def on_batch_end(self, run):
        if rank == size - 1 and run.epoch == 2:
            run.stop()


assert len(fitted(plain, (X, y), callbacks=LastRankStops())[1]["loss"]) == 2

model, spoilt = torch.compile(DDP(noisy())), X[:16].clone()
spoilt[-1] = torch.nan  # in the last rank's share
with pytest.raises(train.TrainingDiverged, match="epoch 1, batch 2"):
    train.fit(model, [(X[:16], y[:16]), (spoilt, y[:16])], "CrossEntropy")
same_everywhere(model.state_dict())
assert rank or train.predict(model, X).isfinite().all()  # which one rank may ask alone
print(f"rank {rank} passed")
