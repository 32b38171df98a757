"""Run plugin files and entry points, show where they fail, and tell their versions."""

import hashlib
import importlib
import linecache
import site
import sys
import sysconfig
import threading
import traceback
import types
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from modulefinder import Module, ModuleFinder
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from qbench.base.disk import cache_folder, save
from qbench.base.notices import InputError, warn

_PLAIN_FOLDER = -1


class _Finder(ModuleFinder):
    def find_module(self, name: str, path: str | None, parent: Module | None = None) -> tuple:
        try:
            return super().find_module(name, path, parent)
        except AttributeError:  # modulefinder fails on a folder without __init__.py
            spec = PathFinder.find_spec(name, path or self.path)
            folder = next(iter(spec.submodule_search_locations or ())) if spec else ""
            return None, folder, ("", "", _PLAIN_FOLDER)

    def load_module(self, fqname: str, fp: IO[str], pathname: str, file_info: tuple) -> Module:
        if file_info[2] != _PLAIN_FOLDER:
            return super().load_module(fqname, fp, pathname, file_info)
        module = self.add_module(fqname)
        vars(module)["__path__"] = [pathname]
        return module


def source_digest(source: str, *folders: Path) -> str:
    imported = b"".join(path.read_bytes() for path in user_imports(source, *folders))
    return hashlib.sha256(source.encode() + imported).hexdigest()[:12]


def user_imports(source: str, *folders: Path) -> list[Path]:
    """The files that `source` imports, however indirectly, but for Python's and installed ones."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    searched = [Path(entry).resolve() for entry in (*map(str, folders), *sys.path)]
    user_paths = [str(path) for path in searched if not any(map(path.is_relative_to, installed))]
    finder = _Finder(user_paths, excludes=["qbench"])
    with suppress(SyntaxError):  # running the plugin reports it
        finder.scan_code(compile(source, "", "exec"), finder.add_module("__main__"))
    modules = (vars(module) for _, module in sorted(finder.modules.items()))
    return [Path(str(module["__file__"])) for module in modules if module["__file__"]]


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
