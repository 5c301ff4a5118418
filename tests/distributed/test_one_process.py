import pytest
from processes import python

import tinygrad_np as torch
from tinygrad_np.compat.launchers import launched_as
from tinygrad_np.utils.data import DistributedSampler

SLURM = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=1,3,2(x1),1 SLURM_NODEID=2"
OPEN_MPI = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (SLURM, "5712"),
        (f"{SLURM} PMI_RANK=5 PMI_SIZE=7 SLURM_STEP_TASKS_PER_NODE=2(x3),1", "5712"),
        (f"{SLURM} {OPEN_MPI}", "3412"),
        (f"{SLURM} PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1", "2301"),
        ("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_LOCALID=0", ""),  # a batch script, outside srun
    ],
)
def test_launchers_variables(variables, expected, monkeypatch):
    for pair in variables.split():
        monkeypatch.setenv(*pair.split("="))
    assert launched_as() == dict(zip(["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"], expected))


def test_calls_need_a_group():
    assert not torch.distributed.is_initialized() and torch.distributed.group.WORLD is None
    for call in torch.distributed.barrier, lambda: torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)):
        with pytest.raises(ValueError, match="init_process_group"):
            call()


def test_sampler_pads_or_drops():
    def shares(size, **options):
        return [list(DistributedSampler(range(size), 3, rank, **options)) for rank in range(3)]

    assert shares(7, shuffle=False) == [[0, 3, 6], [1, 4, 0], [2, 5, 1]]
    assert shares(7, shuffle=False, drop_last=True) == [[0, 3], [1, 4], [2, 5]]
    assert shares(1) == [[0]] * 3 and shares(0) == [[]] * 3
    sampler = DistributedSampler(range(9), 3, 1, seed=2)
    sampler.set_epoch(3)
    assert list(sampler) == torch.randperm(9, generator=torch.Generator().manual_seed(5))[1::3].tolist()
    with pytest.raises(ValueError, match="Invalid rank 3"):
        DistributedSampler(range(9), 3, 3)


@pytest.mark.extras
def test_without_a_launcher_there_is_one_rank(tmp_path):
    code = """
import pytest, tinygrad_np as torch
with pytest.raises(RuntimeError, match="mpiexec -n 2"):
    torch.distributed.init_process_group("gloo", rank=0, world_size=2)
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
model(torch.ones(1)).backward()
print(torch.distributed.get_world_size(), model.module.bias.grad.item())
"""
    assert python(code, tmp_path) == "1 1.0"
