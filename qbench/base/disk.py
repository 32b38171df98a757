"""Files that are written whole or not at all, who may read them, and the cache folder."""

import atexit
import os
import shutil
import stat
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from qbench.base.notices import note

# What reading raises for a file or an archive that is damaged or cut short.
DAMAGE = (OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error)

_CACHE_PURPOSES = {"checkpoints", "compiled", "data", "embeddings", "outputs", "plugins", "tokens"}
_EVERYONE = stat.S_IRWXU | stat.S_IRWXG | stat.S_IRWXO


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe, or an open stream that may lead to a file."""
    is_open_stream = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return path.exists() and (is_open_stream or not (path.is_file() or path.is_dir()))


@contextmanager
def replacing(path: Path, made_from: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a private temporary path, whose content goes to `path` if the block succeeds.

    Args:
        path: a link or a device is written through, and a file's mode is never widened.
        made_from: the inputs that the content quotes. Whoever may not read one of them may not
            read the result. An input that is no path, such as a DataFrame, counts as private.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            partial = Path(folder, "partial")
            yield partial
            with path.open("ab") as stream:
                stream.write(partial.read_bytes())
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        # An empty file shows the mode and group that new files get here. It is made anew, since
        # someone who opened it meanwhile could go on reading it after a change of mode.
        partial.touch()
        usual = partial.stat()
        partial.unlink()
        partial.touch(0o600, exist_ok=False)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        mode = stat.S_IMODE((path.stat() if path.exists() else usual).st_mode)
        for source in made_from:
            mode &= _widest_mode(source, path, usual.st_gid)
        with suppress(PermissionError):  # some file systems have no modes
            partial.chmod(mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, content: bytes, made_from: Iterable[object] = ()) -> None:
    with replacing(path, made_from) as partial:
        partial.write_bytes(content)
    note(f"Wrote {path}")


def _widest_mode(source: object, output: Path, group: int) -> int:
    """Return the mode bits that an output of this group may have, if it quotes `source`."""
    if not isinstance(source, str | os.PathLike) or not Path(source).exists():
        return stat.S_IRWXU
    files = [Path(source).resolve()]
    if files[0].is_dir():
        files = [file.resolve() for file in _visible_files(files[0])]
    # A folder that also holds the output keeps the same people from both.
    folders = {folder for file in files for folder in file.parents} - set(output.parents)
    gates = [(file, stat.S_IRGRP, stat.S_IROTH) for file in files]
    gates += [(folder, stat.S_IXGRP, stat.S_IXOTH) for folder in folders]
    mode = _EVERYONE
    for path, group_bit, others_bit in gates:
        status = path.stat()
        admits_its_group = status.st_mode & group_bit
        if not (admits_its_group and status.st_mode & others_bit):
            mode &= ~stat.S_IRWXO
            if not (admits_its_group and status.st_gid == group):
                return stat.S_IRWXU
    return mode


def _visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(Path.exists, files)


def cache_folder(purpose: str) -> Path:
    """Return an existing folder for downloads, embeddings or the like, closed to other users.

    Where none can be made, as in a read-only home, it is one that lasts as long as the process.
    A cache that was filled beforehand and cannot be written to is used as it is.
    """
    chosen = os.environ.get("QBENCH_CACHE")
    root = Path(
        chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "qbench")
    )
    folder = root / purpose
    try:
        root.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
        folder.chmod(stat.S_IRWXU)
    except OSError:
        if os.access(folder, os.R_OK | os.X_OK) and not os.access(folder, os.W_OK):
            return folder
        folder = _temporary_cache() / purpose
        folder.mkdir(stat.S_IRWXU, exist_ok=True)
        return folder
    # QBENCH_CACHE may name a folder that has other uses or, like /tmp, other users.
    with suppress(OSError):
        is_only_ours = not chosen or {entry.name for entry in root.iterdir()} <= _CACHE_PURPOSES
        if is_only_ours and not root.stat().st_mode & stat.S_ISVTX:
            root.chmod(stat.S_IRWXU)
    return folder


@cache
def _temporary_cache() -> Path:
    folder = tempfile.mkdtemp(prefix="qbench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
