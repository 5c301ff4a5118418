"""Replacing a file in one step."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a draft to write to, which takes the place of `path` if the block ends well."""
    if os.path.exists(path):
        if not os.path.isfile(path):  # a pipe or a device has no old content to protect
            yield Path(path)
            return
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    target = Path(os.path.realpath(path))  # a link stays a link
    if not target.parent.is_dir():
        raise RuntimeError(f"Parent directory {target.parent} does not exist.")
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    is_only_whole_copy = False
    try:
        draft.touch(0o666 if mode is None else mode, exist_ok=False)
        mode = mode or stat.S_IMODE(draft.stat().st_mode)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file)  # or a power cut could leave the new name on an empty file
        draft.chmod(mode)
        try:
            draft.replace(target)
        except OSError as error:
            # Windows can't replace a file that is open, nor Linux one that is mounted. Both can write into it.
            if not (isinstance(error, PermissionError) or error.errno == errno.EBUSY) or not target.exists():
                raise
            with target.open("r+b") as old, draft.open("rb") as new:
                is_only_whole_copy = True
                shutil.copyfileobj(new, old)
                old.truncate()
                old.flush()
                os.fsync(old)
            is_only_whole_copy = False
    except BaseException as error:
        if is_only_whole_copy:
            error.add_note(f"{target} was partly overwritten. The new content is whole in {draft}.")
        raise
    finally:
        if not is_only_whole_copy:
            with contextlib.suppress(OSError):  # it is gone, or a virus scanner holds it
                draft.unlink()
