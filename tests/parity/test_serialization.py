import pickle

import pytest
import torch
from checkpoints import check_everything, everything

import tinygrad_np as tg


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"weights_only": False}])
def test_pytorch_reads_ours(tmp_path, options):
    tg.save(everything(tg), tmp_path / "file.pt")
    loaded = torch.load(tmp_path / "file.pt", **options)
    assert loaded["views"]["grid"].data_ptr() % 64 == 0
    check_everything(loaded, torch)


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("checksums", [True, False])
def test_we_read_pytorchs(tmp_path, request, protocol, checksums):
    torch.serialization.set_crc32_options(checksums)
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    torch.save(everything(torch), tmp_path / "file.pt", pickle_protocol=protocol)
    check_everything(tg.load(tmp_path / "file.pt", map_location=lambda storage, place: storage), tg)


def parts(lib):
    model = lib.nn.Sequential(lib.nn.Linear(3, 4, bias=False), lib.nn.BatchNorm1d(4), lib.nn.Linear(4, 1)).double()
    optimizer = lib.optim.Adam(model.parameters(), lr=0.1)
    return model, optimizer, lib.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])


def two_steps(lib, model, optimizer, scheduler):
    for _ in range(2):
        optimizer.zero_grad()
        (loss := (model(lib.arange(15).double().sin().reshape(5, 3)) - 1).square().mean()).backward()
        optimizer.step()
        scheduler.step()
    return loss.item(), scheduler.get_last_lr()[0]


@pytest.mark.parametrize(("source", "target"), [(tg, torch), (torch, tg)])
def test_training_goes_on_in_the_other_library(tmp_path, source, target):
    first, second = parts(source), parts(target)
    two_steps(source, *first)
    source.save([each.state_dict() for each in first], tmp_path / "file.pt")
    for each, state in zip(second, target.load(tmp_path / "file.pt")):
        each.load_state_dict(state)
    assert two_steps(target, *second) == pytest.approx(two_steps(source, *first), rel=1e-9)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: torch.nn.Linear(1, 1), "Linear.*state_dict"),
        (lambda: torch.ones(1).bfloat16(), "BFloat16Storage"),
        (lambda: torch.ones(1).to_sparse(), "sparse"),
    ],
)
@pytest.mark.parametrize("weights_only", [True, False])
def test_what_only_pytorch_has_is_named(tmp_path, make, name, weights_only):
    torch.save(make(), tmp_path / "file.pt")
    with pytest.raises(pickle.UnpicklingError, match=name):
        tg.load(tmp_path / "file.pt", weights_only=weights_only)


@pytest.mark.extras
def test_safetensors_travel_both_ways(tmp_path):
    from safetensors.torch import load_file, save_file

    path, grid = tmp_path / "file.safetensors", tg.arange(6.0).reshape(2, 3).T
    tg.save({"grid": grid}, path)
    save_file({"twice": load_file(path)["grid"] * 2}, path)
    assert tg.equal(tg.load(path)["twice"], grid * 2)
    save_file({"short": torch.ones(1).bfloat16()}, path)
    with pytest.raises(RuntimeError, match="bfloat16"):
        tg.load(path)
