import importlib.metadata
import random

import numpy as np
import torch
import torch.distributed as dist
import torch.jit
import torch.multiprocessing as mp
import torch.onnx
from torch.utils import data
from torch.utils.checkpoint import checkpoint


class Noise(data.Dataset):
    offset = 0

    def __len__(self):
        return 6

    def __getitem__(self, at):
        return at + self.offset, torch.rand(()), random.random(), np.random.rand(), data.get_worker_info().id


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(range(self.offset, 12, 7))


def prepare(worker):
    data.get_worker_info().dataset.offset = 5 * worker
    random.seed(torch.initial_seed() % 1000)


if __name__ == "__main__":
    version = torch.__version__
    print(version.split("+")[0], importlib.metadata.version("torch") == version, version >= "2.8", version < (2, 9))
    for place in torch.device("cuda", 1), torch.device("meta"), torch.device("cpu:0"), torch.get_default_device():
        print(repr(place), place, place.type, place.index, place == torch.device("cpu"))
    print(torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32, dist.is_initialized())
    print(torch.jit.is_scripting(), mp.cpu_count(), torch.are_deterministic_algorithms_enabled())
    print(checkpoint(torch.add, torch.ones(1, requires_grad=True), 2, use_reentrant=False))
    part = torch.arange(6, dtype=torch.int16).view(2, 3)[1:, 1:]
    print(part.storage(), part.storage_offset(), part.untyped_storage(), part.view(torch.uint8))
    torch.manual_seed(0)
    for options in {}, {"worker_init_fn": prepare}, {"persistent_workers": True}:
        loader = data.DataLoader(Noise(), 2, shuffle=True, num_workers=2, **options)
        print(list(loader), list(loader), torch.rand(1))
    print(list(data.DataLoader(Stream(), num_workers=2, worker_init_fn=prepare)))
