"""Says what a file is, when it isn't a checkpoint that we can read."""

from __future__ import annotations

import contextlib
import pickle
import re
import zipfile
from collections.abc import Iterator

# By how the file starts.
_OTHER_FILES = {
    rb"\Z": "empty",
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file that it stands for",
    rb"(\xef\xbb\xbf)?\s*<": "a web page (HTML or XML); download the file itself, not the page about it",
    rb"\x1f\x8b": "compressed with gzip; unpack it, or pass gzip.open(path)",
    rb"BZh": "compressed with bzip2; unpack it, or pass bz2.open(path)",
    rb"\xfd7zXZ": "compressed with xz; unpack it, or pass lzma.open(path)",
    rb".{257}ustar": "a tar archive; unpack it, or if an early PyTorch wrote it, load and save it with a newer one",
    rb"\x93NUMPY": "a NumPy array; use numpy.load",
    rb"\x89HDF": "an HDF5 file, as Keras writes",
    rb"GGUF": "a GGUF file",
    rb"\x80[\x02-\x05]": "a plain pickle; if you trust it, use pickle.load",
    rb"\0+\Z": "filled with zeros, as after a download or a copy that didn't finish",
}
# By a record that only they have.
_OTHER_ARCHIVES = {
    r"[^/]*/constants\.pkl": "a TorchScript model; in PyTorch, save torch.jit.load(path).state_dict()",
    r"[^/]*/archive_format": "an exported program; in PyTorch, save torch.export.load(path).state_dict",
    r"[^/]*\.npy": "an archive of NumPy arrays; use numpy.load",
}


class DamagedFile(Exception):
    """The file isn't a whole checkpoint. `load` adds its name."""


@contextlib.contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (DamagedFile, pickle.UnpicklingError, MemoryError):
        raise
    except zipfile.BadZipFile as error:
        raise DamagedFile("it is cut off or damaged: the zip directory at its end can't be read") from error
    except Exception as error:
        raise DamagedFile(f"it is damaged or cut off ({type(error).__name__}: {error})") from error


def not_a_checkpoint(start: bytes, position: int) -> DamagedFile:
    if position and not start:
        return DamagedFile("the open file is at its end; call seek(0) first")
    kinds = (kind for pattern, kind in _OTHER_FILES.items() if re.match(pattern, start, re.DOTALL))
    return DamagedFile(f"it is not a checkpoint: it is {next(kinds, f'of an unknown kind, and starts {start[:40]!r}')}")


def require_checkpoint_records(listed: list[zipfile.ZipInfo], start: int, held: int) -> None:
    """Checks the directory of a zip that should begin at `start`, and be at most `held` bytes long."""
    names = [info.filename for info in listed]
    for pattern, kind in _OTHER_ARCHIVES.items():
        if any(map(re.compile(pattern).fullmatch, names)):
            raise DamagedFile(f"it is not a checkpoint: it is {kind}")
    if not any(name.partition("/")[2] == "data.pkl" for name in names):
        raise DamagedFile(f"it is a zip of other files, such as {names[:3]}, and has no data.pkl; unpack it")
    if any(info.compress_type != zipfile.ZIP_STORED for info in listed):
        raise DamagedFile("it was zipped again with compression, and a checkpoint has none")
    if (claimed := sum(info.file_size for info in listed)) > held:
        raise DamagedFile(f"its records claim {claimed} bytes, but it holds {held}")
    if (last := min(info.header_offset for info in listed)) > start:  # a zip is found from its end
        raise DamagedFile(f"another checkpoint was appended to it; to read that one, open the file and seek({last})")
