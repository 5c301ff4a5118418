import bz2
import errno
import gzip
import io
import json
import lzma
import os
import pickle
import shutil
import signal
import struct
import subprocess
import sys
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from checkpoints import check_everything, everything, records, zipped
from fuzzing import READERS, run_capped

import tinygrad_np as tg
from tinygrad_np import nn

FIXTURES = Path(__file__).parents[1] / "fixtures"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and file modes")
SUFFIXES = [".pt", pytest.param(".safetensors", marks=pytest.mark.extras)]


def saved(obj, **options):
    tg.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def with_pickle(code):
    return zipped({"a/data.pkl": code})


def edited(old, new):
    """The file of a 2 x 3 tensor, with a change to its pickle."""
    parts = records(saved(tg.ones(2, 3)))
    assert old in parts["archive/data.pkl"]
    return zipped(parts | {"archive/data.pkl": parts["archive/data.pkl"].replace(old, new)})


def legacy(code, keys=("7",)):
    start = b"".join(pickle.dumps(each, 2) for each in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    return start + b"\x80\x02" + code + b"." + pickle.dumps(list(keys), 2) + struct.pack("<q3f", 3, 1, 2, 3) * len(keys)


def old_tensor(count=b"K\x03", view=b"N"):
    """The pickle of two values, as PyTorch 0.3 wrote it on Python 2."""
    storage = b"(U\x07storagectorch\nFloatStorage\nU\x017U\x06cuda:0" + count + view + b"tQ"
    return b"ctorch._utils\n_rebuild_tensor\n(" + storage + b"K\x00\x8a\x01\x02\x85K\x01\x85tR"


def safetensors(values, **entry):
    header = json.dumps({"w": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]} | entry}).encode()
    return struct.pack("<Q", len(header)) + header + values


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("weights_only", [None, False])
def test_round_trip(protocol, weights_only):
    content = saved(everything(tg), pickle_protocol=protocol)
    check_everything(tg.load(io.BytesIO(content), "cpu", weights_only=weights_only), tg)


@pytest.mark.parametrize("name", ["ours.pt", "pytorch.pt", "before_1_6.pt"])
def test_fixtures_open(name):
    check_everything(tg.load(FIXTURES / name), tg)


@pytest.mark.parametrize("weights_only", [True, False])
def test_files_from_python_2(weights_only):
    def load(code, **options):
        return tg.load(io.BytesIO(legacy(code)), weights_only=weights_only, **options)

    parameter = b"ctorch.nn.parameter\nParameter\n" + old_tensor(view=b"U\x018K\x01K\x02\x87") + b"\x88\x86R"
    loaded = load(b"}(U\x02\xc3\xa9" + old_tensor() + b"I5000000000\n" + parameter + b"u")
    assert {key: value.tolist() for key, value in loaded.items()} == {"é": [1, 2], 5_000_000_000: [2, 3]}
    assert type(loaded[5_000_000_000]) is nn.Parameter
    assert list(load(b"}U\x01\xe9" + old_tensor() + b"s", encoding="latin1")) == ["é"]


def test_old_files_can_follow_each_other_in_a_stream():
    file = io.BytesIO(legacy(old_tensor()) + legacy(b"K\x05", keys=()))
    assert tg.load(file).tolist() == [1, 2] and tg.load(file) == 5


def test_bfloat16_is_widened_and_its_name_kept():
    loaded = tg.load(io.BytesIO(safetensors(b"\xc0\x3f\x80\xff")))["w"]
    assert loaded.dtype == tg.float32 and loaded.tolist() == [1.5, -np.inf]
    assert tg.load(io.BytesIO(saved(tg.bfloat16))) is tg.bfloat16


def test_only_the_memory_in_use_is_written():
    big = tg.arange(1e6).reshape(1000, 1000)
    for views in [big[3], big[900]], [big[:, 5], big[:, 5]], [big[3, :600], big[3, 300:]], [big[0, 0].expand(999)]:
        content = saved(views)
        assert len(content) < 10_000 and all(map(tg.equal, tg.load(io.BytesIO(content)), views))


def test_loaded_views_share_a_version_counter():
    whole = tg.ones(4)
    whole, part = tg.load(io.BytesIO(saved([whole, whole[:2]])))
    loss = (tg.ones(2, requires_grad=True) * part).sum()
    whole.zero_()
    with pytest.raises(RuntimeError, match="inplace|in-place"):
        loss.backward()


def test_whole_modules_need_trust():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    with pytest.raises(pickle.UnpicklingError, match=r"container\.Sequential.*weights_only=False"):
        tg.load(io.BytesIO(saved(model)))
    twin = tg.load(io.BytesIO(saved(model)), weights_only=False)
    assert twin[1].weight is twin[0].weight and tg.equal(twin(tg.ones(2)), model(tg.ones(2)))


@pytest.mark.parametrize("protocol", [2, 4])
def test_no_code_runs(tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        tg.load(io.BytesIO(saved([MakesFolder()], pickle_protocol=protocol)))
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        tg.load(io.BytesIO(legacy(pickle.dumps(MakesFolder(), protocol)[:-1])))
    assert not (tmp_path / "made").exists()


WHOLE = saved(tg.ones(2, 3))
SIZE_AT = WHOLE.rindex(b"PK\x01\x02") + 24
BAD_FILES = {
    "empty": (b"", "not a checkpoint"),
    "page": (b"\n<!DOCTYPE html>", "web page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "text": (b"Entry not found", "Entry not found"),
    "zeros": (bytes(999), "filled with zeros"),
    "gzip": (gzip.compress(WHOLE), "gzip.open"),
    "tar": (tarfile.TarInfo("storages").tobuf(), "tar archive"),
    "pickle": (pickle.dumps({}), "plain pickle"),
    "TorchScript": (zipped({"m/data.pkl": b"", "m/constants.pkl": b""}, compression=8), "TorchScript"),
    "arrays": (zipped({"x.npy": b""}), "numpy.load"),
    "appended": (WHOLE + WHOLE, f"appended.*seek.{len(WHOLE)}"),
    "cut": (WHOLE[:-30], "cut off"),
    "old, cut in a pickle": (legacy(old_tensor())[:70], "cut off"),
    "old, cut in the values": (legacy(old_tensor())[:-1], "cut off"),
    "old, storage size": (legacy(old_tensor(b"J\xff\xff\xff\x7f")), "claim more"),
    "old, two sizes": (legacy(old_tensor(b"K\x02")), "claims 2 values, but it holds 3"),
    "old, no values": (legacy(old_tensor(), keys=()), "missing"),
    "old, long bytes": (legacy(b"\x8e" + (2**40).to_bytes(8, "little")), "damaged"),
    "safetensors, cut header": (safetensors(b"")[:20], "cut off inside its header"),
    "safetensors, size": (safetensors(b"", shape=[2**40], data_offsets=[0, 2**41]), "cut off"),
    "safetensors, offsets": (safetensors(bytes(6), data_offsets=[2, 6]), "offsets of 'w'"),
    "safetensors, dtype": (safetensors(bytes(4), dtype="F8_E4M3"), "dtype F8_E4M3"),
    "other zip": (zipped({"model.pt": WHOLE}), "model.pt.*no data.pkl"),
    "version": (with_pickle(b"ctorch.torch_version\nTorchVersion\n]\x85\x81."), "list where a str"),
    "compressed": (zipped(records(WHOLE), compression=zipfile.ZIP_DEFLATED), "compression"),
    "flipped bit": (WHOLE.replace(np.float32(1).tobytes(), np.float32(4).tobytes(), 1), "checksum"),
    "record size": (WHOLE[:SIZE_AT] + b"\0\0\0\x7f" + WHOLE[SIZE_AT + 4 :], "records claim"),
    "storage size": (edited(b"K\x06t", b"J\xff\xff\xff\x7ft"), "claims 2147483647 values"),
    "shape": (edited(b"K\x02K\x03\x86", b"K\x03K\x03\x86"), "overruns"),
    "stride": (edited(b"K\x03K\x01\x86", b"K\x04K\x01\x86"), "overruns"),
    "negative stride": (edited(b"K\x03K\x01\x86", b"J\xff\xff\xff\xffK\x01\x86"), "must be counts"),
    "offset": (edited(b"QK\x00", b"QK\x01"), "overruns"),
    "long bytes": (with_pickle(b"\x96" + (2**40).to_bytes(8, "little") + b"."), "damaged"),
    "bytearray": (with_pickle(b"cbuiltins\nbytearray\nJ\xff\xff\xff\x7f\x85R."), "int where a bytes"),
    "copies": (with_pickle(b"cbuiltins\nbytearray\nq\0C\xff" + bytes(255) + b"\x85q\1" + b"h\0h\1R" * 99), "grow"),
    "attribute": (with_pickle(b"ctorch\nfloat32\n}U\x09_metadataNsb."), "dtype where"),
    "deep key": (with_pickle(b"})" + b"\x85" * 5000 + b"Ns."), "key of more"),
    "doubling key": (with_pickle(b"})" + b"q\0h\0\x86" * 99 + b"Ns."), "key of more"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_named(tmp_path, case):
    content, cause = BAD_FILES[case]
    (tmp_path / "bad.pt").write_bytes(content)
    with pytest.raises(RuntimeError, match=f"can't load .*bad.pt: .*{cause}"):
        tg.load(tmp_path / "bad.pt")


def test_an_open_file_that_cannot_be_read_is_explained(tmp_path):
    tg.save(1, file := io.BytesIO())
    with pytest.raises(RuntimeError, match=r"at its end; call seek\(0\)"):
        tg.load(file)
    with pytest.raises(TypeError, match="opened with 'rb'"):
        tg.load(io.StringIO())


@pytest.mark.parametrize(("opener", "mode"), [(gzip.open, "wb"), (bz2.open, "wb"), (lzma.open, "wb"), (open, "ab")])
def test_streams_that_cannot_go_back(tmp_path, opener, mode):
    with opener(tmp_path / "file", mode) as file:
        tg.save(everything(tg), file)
    with opener(tmp_path / "file", "rb") as file:
        check_everything(tg.load(file), tg)


def test_a_checkpoint_appended_to_other_content(tmp_path):
    (path := tmp_path / "file").write_bytes(b"header")
    with path.open("ab") as file:
        tg.save(everything(tg), file)
    with path.open("rb") as file:
        assert file.read(6) == b"header"
        check_everything(tg.load(file), tg)


def test_streams_that_take_a_little_at_a_time_or_cannot_seek():
    file = io.BytesIO()
    tg.save(everything(tg), SimpleNamespace(write=lambda data: file.write(data[:7]), flush=file.flush))
    check_everything(tg.load(SimpleNamespace(read=file.getvalue, seekable=lambda: False)), tg)


def refuse_with(error):
    def refuse(*args):
        raise error

    return refuse


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY], ids=["open on Windows", "mounted"])
def test_a_file_that_cannot_be_replaced_is_overwritten(tmp_path, monkeypatch, suffix, code):
    tg.save({"w": tg.zeros(999)}, path := tmp_path / f"held{suffix}")
    monkeypatch.setattr(Path, "replace", refuse_with(OSError(code, "in use")))
    tg.save({"w": tg.ones(2)}, path)
    assert tg.load(path)["w"].tolist() == [1, 1] and list(tmp_path.iterdir()) == [path]

    monkeypatch.setattr(shutil, "copyfileobj", refuse_with(OSError(errno.ENOSPC, "full")))
    with pytest.raises(OSError, match="full") as caught:
        tg.save({"w": tg.ones(3)}, path)
    (draft,) = set(tmp_path.iterdir()) - {path}
    assert draft.name in caught.value.__notes__[0] and tg.load(draft)["w"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("reader", READERS)
def test_fuzzed_files(reader, tmp_path):
    run_capped(reader, 200, tmp_path, seconds=120)


def test_a_failed_save_leaves_the_old_file_and_no_other(tmp_path):
    tg.save(1, path := tmp_path / "file.pt")
    with pytest.raises(TypeError, match="generator"):
        tg.save([tg.ones(3), (each for each in ())], path)
    assert tg.load(path) == 1 and list(tmp_path.iterdir()) == [path]
    with pytest.raises(RuntimeError, match="nowhere does not exist"):
        tg.save(1, tmp_path / "nowhere/file.pt")
    with pytest.raises(NotImplementedError, match="cuda"):
        tg.load(path, map_location="cuda")


@posix
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["out of room", "killed"])
def test_a_save_that_ends_midway_leaves_the_last_file_whole(tmp_path, suffix, handler):
    """Past a limit on a file's size, a write fails as on a full disk or, by default, the process dies on the spot."""
    tg.save({"w": tg.ones(2)}, path := tmp_path / f"last{suffix}")
    code = f"""
import resource, signal, tinygrad_np as tg
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
tg.save(dict(w=tg.zeros(10**6)), {str(path)!r})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if handler == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "OSError" in done.stderr and "too large" in done.stderr and list(tmp_path.iterdir()) == [path]
    assert tg.load(path)["w"].tolist() == [1, 1]


@posix
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_links_and_permissions_survive(tmp_path, suffix):
    real, link = tmp_path / f"real{suffix}", tmp_path / f"link{suffix}"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    tg.save({"w": tg.ones(1)}, link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and list(tg.load(real)) == ["w"]


@pytest.mark.extras
def test_safetensors(tmp_path):
    parts, path = everything(tg), tmp_path / "file.safetensors"
    tensors = {str(at): each for at, each in enumerate([*parts["dtypes"], *parts["views"].values(), *parts["odd"]])}
    tg.save(tensors, path)
    for loaded in tg.load(path), tg.load(FIXTURES / "flat.safetensors"):
        for name, each in tensors.items():
            assert loaded[name].dtype == each.dtype and tg.equal(loaded[name], each)
            loaded[name].zero_()
    with pytest.raises(ValueError, match="dict under 'nested'"):
        tg.save({"nested": tensors}, path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(RuntimeError, match="file.safetensors: it is cut off"):
        tg.load(path)


@pytest.mark.extras
def test_an_open_file_is_written_as_its_name_says(tmp_path):
    from safetensors.numpy import load_file

    with (path := tmp_path / "file.safetensors").open("wb") as file:
        tg.save({"w": tg.ones(2)}, file)
    with path.open("rb") as file:
        assert load_file(path)["w"].tolist() == tg.load(file)["w"].tolist() == [1, 1]


def test_a_file_is_read_as_its_content_says(tmp_path):
    (path := tmp_path / "file.safetensors").write_bytes(WHOLE)
    assert tg.load(path).shape == (2, 3)


def test_attributes_of_an_ordered_dict_load_unless_they_hide_a_method(tmp_path):
    saved = OrderedDict(a=1)
    saved.note = "kept"
    saved.update = "dropped"
    tg.save(saved, tmp_path / "file.pt")
    loaded = tg.load(tmp_path / "file.pt")
    assert (loaded, vars(loaded)) == ({"a": 1}, {"note": "kept"})


def test_a_map_location_function_may_call_cpu(tmp_path):
    tg.save(tg.ones(2), tmp_path / "file.pt")
    assert tg.load(tmp_path / "file.pt", map_location=lambda storage, _: storage.cpu()).tolist() == [1, 1]


def test_a_subclass_of_parameter_loads_as_a_parameter(tmp_path):
    tg.save(type("Gain", (tg.nn.Parameter,), {})(tg.ones(2)), tmp_path / "file.pt")
    assert type(tg.load(tmp_path / "file.pt")) is tg.nn.Parameter
