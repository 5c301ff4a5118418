"""The second rank fails in the way that the argument names, while the first goes on."""

import os
import signal
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

how = sys.argv[1]


def work(rank, size):
    if rank and how == "early":
        raise KeyError("no such column")
    dist.init_process_group("gloo", rank=rank, world_size=size)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    for step in range(10):
        if rank and step == 3:
            if how == "raise":
                raise KeyError("no such column")
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            return
        model(torch.ones(2)).sum().backward()


if __name__ == "__main__":
    mp.spawn(work, (2,), nprocs=2)
