"""Run plugin files and installed plugins, and work out their versions.

A plugin's version is a digest of its source and of the user's own modules that it imports. That
version is part of a cell's id, so an edit to any of them makes the cells run again.
"""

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
from qbench.methods.plugins.imports import user_imports

ENTRY_POINT_GROUP = "qbench.methods"

origin: ContextVar[str] = ContextVar("origin", default="1")  # the version of the plugin being run
_loading = threading.Lock()
_last_run: dict[str, "PluginFile"] = {}  # each plugin as it was last run, by name


class PluginFile(NamedTuple):
    """A plugin's source, in a form that can travel to workers that share no file system.

    Attributes:
        name: its path, as the user gave it.
        source: its text.
        folder: the folder that it imports from.
        siblings: the contents of the modules that it imports from there, by relative path.
    """

    name: str
    source: str
    folder: Path
    siblings: dict[str, bytes]

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        """Read a plugin and its siblings, without running any of them."""
        try:
            source = path.read_text(encoding="utf-8-sig")
            folder = path.resolve().parent
            siblings = {
                file.relative_to(folder).as_posix(): file.read_bytes()
                for file in user_imports(source, folder)
                if file.is_relative_to(folder)
            }
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the plugin {path}: {error}.") from None
        return cls(str(path), source, folder, siblings)

    def unpacked(self) -> "PluginFile":
        """Write the siblings to this machine's cache, and return the plugin with that folder."""
        content = repr(self.siblings).encode()
        folder = cache_folder("plugins") / hashlib.sha256(content).hexdigest()[:16]
        for name, module in self.siblings.items():
            if not (folder / name).exists():
                save(folder / name, module)
        return self._replace(folder=folder)


def load_plugins(files: tuple[PluginFile, ...] = ()) -> None:
    """Run the installed plugins, once in a process, and then these files."""
    with _loading:
        _load_entry_points()
        for file in files:
            _run(file)


def described(error: Exception) -> str:
    """Describe an error in a user's code by its traceback, from the first frame outside qbench."""
    if isinstance(error, InputError):
        return str(error)
    package = str(Path(__file__).parents[2])
    frame = error.__traceback__
    while frame and frame.tb_frame.f_code.co_filename.startswith(package):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame, chain=False)).strip()


def source_digest(source: str, *folders: Path) -> str:
    """Hash `source` and the user's modules that it imports from `folders` or from `sys.path`."""
    imported = b"".join(path.read_bytes() for path in user_imports(source, *folders))
    return hashlib.sha256(source.encode() + imported).hexdigest()[:12]


@cache
def _load_entry_points() -> None:
    """Import each installed plugin. An editable one's version also covers its source."""
    for point in entry_points(group=ENTRY_POINT_GROUP):
        version = point.dist.version if point.dist else "1"
        source = f"import {point.module}"
        is_editable = bool(user_imports(source))
        token = origin.set(f"{version}+{source_digest(source)}" if is_editable else version)
        try:
            point.load()
        except Exception as error:  # someone else's broken package must not stop every run
            warn(f"The installed plugin {point.name} failed: {type(error).__name__}: {error}")
        finally:
            origin.reset(token)


def _run(file: PluginFile) -> None:
    """Run a plugin file as a module of its own, with its digest as the `origin`."""
    _forget_older(file)
    digest = source_digest(file.source, file.folder)
    module = types.ModuleType(f"qbench_plugin_{digest}")
    module.__file__ = file.name
    sys.modules[module.__name__] = module
    # On a worker the file may be missing, and a traceback must still show its lines.
    lines = file.source.splitlines(keepends=True)
    linecache.cache[file.name] = (len(file.source), None, lines, file.name)
    if str(file.folder) not in sys.path:
        sys.path.append(str(file.folder))
    token = origin.set(digest)
    try:
        exec(compile(file.source, file.name, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"The plugin {file.name} failed: {described(error)}") from None
    finally:
        origin.reset(token)


def _forget_older(file: PluginFile) -> None:
    """Unload the siblings of this plugin's last run, if they have changed since.

    A worker or a notebook outlives an edit, and Python would keep the modules as they were.
    """
    older = _last_run.get(file.name, file)
    _last_run[file.name] = file
    if older.folder == file.folder and older.siblings == file.siblings:
        return
    sys.path[:] = [entry for entry in sys.path if entry != str(older.folder)]
    for path in older.siblings:
        parts = PurePosixPath(path).with_suffix("").parts
        for depth in range(len(parts)):  # the module, and the packages above it
            sys.modules.pop(".".join(parts[: depth + 1]), None)
    importlib.invalidate_caches()
