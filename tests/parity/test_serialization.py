import gzip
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


def every_bfloat16():
    return torch.arange(-(2**15), 2**15).short().view(torch.bfloat16).reshape(256, 256)


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("zipped", [True, False])
def test_published_kinds_of_checkpoint(tmp_path, zipped, protocol, weights_only):
    short = every_bfloat16()
    content = [everything(torch), short, torch.nn.Parameter(short.T[1:]), torch.__version__, torch.bfloat16]
    torch.save(content, tmp_path / "file.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    rest, wide, view, version, dtype = tg.load(tmp_path / "file.pt", weights_only=weights_only)
    check_everything(rest, tg)
    assert wide.numpy().tobytes() == short.float().numpy().tobytes()
    assert view.requires_grad and view.stride() == (1, 256) and view.data_ptr() == wide[0, 1].data_ptr()
    assert (version, type(version), dtype) == (str(torch.__version__), str, tg.bfloat16)


def test_pytorch_reads_what_we_write_to_streams(tmp_path):
    with gzip.open(tmp_path / "file.gz", "wb") as packed, open(tmp_path / "file", "ab") as appending:
        appending.write(b"header")
        for file in packed, appending:
            tg.save([tg.ones(2), tg.bfloat16], file)
    with gzip.open(tmp_path / "file.gz") as packed, open(tmp_path / "file", "rb") as appended:
        appended.seek(6)
        for values, dtype in map(torch.load, [packed, appended]):
            assert values.tolist() == [1, 1] and dtype is torch.bfloat16


@pytest.mark.filterwarnings("ignore")
def test_torchscript_is_named(tmp_path):
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "file.pt")
    with pytest.raises(RuntimeError, match="TorchScript"):
        tg.load(tmp_path / "file.pt")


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
        (lambda: torch.ones(1).cfloat(), "ComplexFloatStorage"),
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
    save_file({"short": every_bfloat16(), "empty": torch.ones(0, 2)}, path)
    assert tg.load(path)["short"].numpy().tobytes() == every_bfloat16().float().numpy().tobytes()
    assert tg.load(path)["empty"].shape == (0, 2)
