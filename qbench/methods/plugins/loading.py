"""Run plugin files and entry points, and show where they fail."""

import hashlib
import importlib
import linecache
import sys
import threading
import traceback
import types
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from qbench.base.disk import cache_folder, save
from qbench.base.notices import InputError, warn
from qbench.methods.plugins.sources import source_digest, user_imports

ENTRY_POINT_GROUP = "qbench.methods"

origin: ContextVar[str] = ContextVar("origin", default="1")  # the version of the plugin being run
_loading = threading.Lock()
_imported: dict[str, "PluginFile"] = {}  # each plugin as it was last run, by name


class PluginFile(NamedTuple):
    """A plugin's source travels to workers, which need not share a file system."""

    name: str
    source: str
    folder: Path  # that it imports from
    siblings: dict[str, bytes]  # the modules that it imports from there, by relative path

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        try:
            source, folder = path.read_text(encoding="utf-8-sig"), path.resolve().parent
            beside = (file for file in user_imports(source, folder) if file.is_relative_to(folder))
            siblings = {file.relative_to(folder).as_posix(): file.read_bytes() for file in beside}
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the plugin {path}: {error}.") from None
        return cls(str(path), source, folder, siblings)

    def unpacked(self) -> "PluginFile":
        """On another machine, with its siblings in the cache."""
        content = repr(self.siblings).encode()
        folder = cache_folder("plugins") / hashlib.sha256(content).hexdigest()[:16]
        for name, module in self.siblings.items():
            if not (folder / name).exists():
                save(folder / name, module)
        return self._replace(folder=folder)


def load_plugins(files: tuple[PluginFile, ...] = ()) -> None:
    with _loading:
        _load_entry_points()
        for file in files:
            _run(file)


def described(error: Exception) -> str:
    """With its traceback, from the first frame outside qbench."""
    package, frame = str(Path(__file__).parents[2]), error.__traceback__
    while frame and frame.tb_frame.f_code.co_filename.startswith(package):
        frame = frame.tb_next
    if isinstance(error, InputError):
        return str(error)
    return "".join(traceback.format_exception(type(error), error, frame, chain=False)).strip()


def _forget_older(file: PluginFile) -> None:
    """A worker or a notebook outlives an edit, and Python would keep the modules as they were."""
    older, _imported[file.name] = _imported.get(file.name, file), file
    if (older.folder, older.siblings) != (file.folder, file.siblings):
        sys.path[:] = [entry for entry in sys.path if entry != str(older.folder)]
        for parts in (PurePosixPath(path).with_suffix("").parts for path in older.siblings):
            for depth in range(len(parts)):  # the module, and the packages above it
                sys.modules.pop(".".join(parts[: depth + 1]), None)
        importlib.invalidate_caches()


def _run(file: PluginFile) -> None:
    _forget_older(file)
    digest = source_digest(file.source, file.folder)
    module = sys.modules[f"qbench_plugin_{digest}"] = types.ModuleType(f"qbench_plugin_{digest}")
    module.__file__ = file.name
    # On a worker the file may be missing, and a traceback must still show its lines.
    linecache.cache[file.name] = (len(file.source), None, file.source.splitlines(True), file.name)
    if (folder := str(file.folder)) not in sys.path:
        sys.path.append(folder)
    token = origin.set(digest)
    try:
        exec(compile(file.source, file.name, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"The plugin {file.name} failed: {described(error)}") from None
    finally:
        origin.reset(token)


@cache
def _load_entry_points() -> None:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        version, source = point.dist.version if point.dist else "1", f"import {point.module}"
        is_editable = bool(user_imports(source))
        token = origin.set(f"{version}+{source_digest(source)}" if is_editable else version)
        try:
            point.load()
        except Exception as error:  # someone else's broken package must not stop every run
            warn(f"The installed plugin {point.name} failed: {type(error).__name__}: {error}")
        finally:
            origin.reset(token)
