import io
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
from checkpoints import check_everything, everything, records, zipped
from fuzzing import READERS, run_capped

import tinygrad_np as tg
from tinygrad_np import nn

FIXTURES = Path(__file__).parent / "fixtures"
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


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("weights_only", [None, False])
def test_round_trip(protocol, weights_only):
    content = saved(everything(tg), pickle_protocol=protocol)
    check_everything(tg.load(io.BytesIO(content), "cpu", weights_only=weights_only), tg)


@pytest.mark.parametrize("name", ["ours.pt", "pytorch.pt"])
def test_fixtures_open(name):
    check_everything(tg.load(FIXTURES / name), tg)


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
    assert not (tmp_path / "made").exists()


WHOLE = saved(tg.ones(2, 3))
SIZE_AT = WHOLE.rindex(b"PK\x01\x02") + 24
BAD_FILES = {
    "empty": (b"", "not a checkpoint"),
    "page": (b"<!DOCTYPE html>", "DOCTYPE"),
    "cut": (WHOLE[:-30], "cut off"),
    "legacy": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "before PyTorch 1.6"),
    "other zip": (zipped({"x.npy": b""}), "no data.pkl"),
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
