"""Each rank checks the collectives, and the wrapper against one process's work on the whole batch."""

import copy
import os
import warnings

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
assert dist.is_gloo_available() and not dist.is_nccl_available()
dist.init_process_group(dist.Backend.NCCL)
assert (dist.get_rank(), dist.get_world_size(dist.group.WORLD), dist.get_backend()) == (rank, size, "nccl")
assert torch.get_num_threads() <= max(os.cpu_count() // size, 1)


def collectives():
    everyone = torch.arange(1, size + 1)
    for op, expected in {"SUM": sum(everyone), "PRODUCT": everyone.prod(), "MIN": 1, "MAX": size}.items():
        for dtype in torch.float16, torch.float32, torch.float64, torch.uint8, torch.int64:
            whole = torch.full((2, 4), rank + 1, dtype=dtype)
            dist.all_reduce(whole[:, ::2], getattr(dist.ReduceOp, op))
            assert whole.tolist() == [[int(expected), rank + 1] * 2] * 2
    mean, flag, total = torch.tensor(float(rank), requires_grad=True), torch.tensor(rank == 1), torch.ones(1)
    assert dist.all_reduce(mean, dist.ReduceOp.AVG, async_op=True).wait() and mean == (size - 1) / 2
    dist.all_reduce(flag)
    dist.reduce(total, dst=1)
    assert flag and total == (size if rank == 1 else 1)
    dist.broadcast(total, src=1)
    places, objects, message = [torch.zeros(2, 1) for _ in range(size)], [None] * size, [rank, total]
    dist.all_gather(places, total.expand(2, 1) * rank)
    assert torch.cat(places, 1).tolist() == [[size * each for each in range(size)]] * 2
    dist.all_gather_object(objects, {"rank": rank})
    dist.broadcast_object_list(message, src=size - 1)
    assert objects == [{"rank": each} for each in range(size)] and message == [size - 1, size]
    places, objects = ([torch.zeros(()) for _ in range(size)], [None] * size) if rank == 1 else (None, None)
    dist.gather(torch.tensor(rank + 1.0), places, dst=1)
    dist.gather_object(rank + 1, objects, dst=1)
    assert rank != 1 or places == objects == everyone.tolist()
    joined = torch.zeros(size, 2, dtype=torch.int64)
    dist.all_gather_into_tensor(joined, torch.tensor([[rank, -rank]]))
    assert joined.tolist() == [[each, -each] for each in range(size)]
    try:
        dist.all_reduce(torch.ones(rank + 1))
    except dist.DistError as error:
        assert "1 x float32" in str(error)
    else:
        raise AssertionError("the sizes differ")
    dist.barrier()


def pair(make):
    torch.manual_seed(rank)
    wrapped = DDP(make().to(rank), device_ids=[rank])
    torch.manual_seed(0)
    return wrapped, make()


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4))


def loss(model, x):
    return F.mse_loss(model(x), x[:, :4].sin())


def same_grads(wrapped, alone):
    assert_close([each.grad for each in wrapped.parameters()], [each.grad for each in alone.parameters()])


def train(steps, prepare=lambda step: step):
    def stepper(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.5)

        def step(x):
            optimizer.zero_grad()
            loss(model, x).backward()
            optimizer.step()

        return step

    wrapped, alone = pair(mlp)
    batches, step = torch.randn(steps, 12, 16), prepare(stepper(wrapped))
    for x in batches:
        step(x[rank::size].contiguous())
    native = torch.compiler.report().native
    step = stepper(alone)
    for x in batches:
        step(x)
    assert_close(wrapped.module.state_dict(), alone.state_dict())
    weights = [None] * size
    dist.all_gather_object(weights, wrapped.state_dict())
    assert_close(weights[rank], weights[0], rtol=0, atol=0)
    return native


def accumulation():
    (wrapped, alone), batches = pair(mlp), torch.randn(6, 12, 16)
    with wrapped.no_sync():
        loss(wrapped, batches[0, rank::size]).backward()
    loss(local := copy.deepcopy(alone), batches[0, rank::size]).backward()
    same_grads(wrapped, local)
    loss(wrapped, batches[1, rank::size]).backward()
    first, second, twice = (loss(wrapped, x[rank::size]) for x in batches[2:5])
    loss(local, batches[0]).backward() if rank else None  # another model's pass is no collective
    first.backward(), second.backward(), twice.backward(retain_graph=True), twice.backward()
    for x in *batches[:5], batches[4]:
        loss(alone, x).backward()
    same_grads(wrapped, alone)
    loss(wrapped.module, batches[5]).backward() if rank else None  # nor is one around the wrapper


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(2, 1) for _ in range(size + 1))
        self.scale = nn.Parameter(torch.rand((), dtype=torch.float64))

    def forward(self, at):
        return self.heads[at](torch.ones(2)).sum() * self.scale


def unused_parameters():
    wrapped, alone = pair(Branches)
    wrapped(rank).backward()
    (sum(map(alone, range(size))) / size).backward()
    same_grads(wrapped, alone)
    assert wrapped.module.heads[size].weight.grad is None


class Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, layer, x):
        ctx.layer, ctx.x = layer, x.detach().requires_grad_()
        return layer(x)

    @staticmethod
    def backward(ctx, grad):
        with torch.enable_grad():
            ctx.layer(ctx.x).backward(grad)
        return None, ctx.x.grad


class Recomputing(nn.Sequential):
    def forward(self, x):
        return Recomputed.apply(self[2], self[0](x))


def backward_within_backward():
    (wrapped, alone), x = pair(lambda: Recomputing(*mlp())), torch.randn(12, 16)
    wrapped = copy.deepcopy(wrapped)
    loss(wrapped, x[rank::size]).backward(), loss(alone, x).backward()
    same_grads(wrapped, alone)


def buffers():
    wrapped, alone = pair(lambda: nn.BatchNorm1d(16))
    shares = torch.randn(size, 8, 16)
    (wrapped(shares[rank]).sum() + wrapped(shares[rank]).sum()).backward()
    alone(shares[0]), alone(shares[0])
    with torch.no_grad():
        assert_close(wrapped.eval()(shares[1]), alone.eval()(shares[1]))


collectives(), accumulation(), unused_parameters(), backward_within_backward(), buffers()
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    train(12, torch.compile)
assert "torch.distributed" in str(caught[0].message), caught[0].message
if size == 2:
    assert any(piece.startswith("backward") for piece in train(4000)), torch.compiler.report()
dist.destroy_process_group()
assert not dist.is_initialized()
print(f"rank {rank} passed")
