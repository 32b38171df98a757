"""Run plugin files and entry points, and show where they fail."""

import linecache
import sys
import threading
import traceback
import types
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from qbench.base.notices import InputError, warn
from qbench.methods.plugins.sources import source_digest, user_imports

ENTRY_POINT_GROUP = "qbench.methods"

origin: ContextVar[str] = ContextVar("origin", default="1")  # the version of the plugin being run
_loading = threading.Lock()


class PluginFile(NamedTuple):
    """A plugin's source travels to workers, which need not share a file system."""

    name: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        try:
            return cls(str(path), path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the plugin {path}: {error}.") from None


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


def _run(file: PluginFile) -> None:
    digest = source_digest(file.source, Path(file.name).parent)
    module = sys.modules[f"qbench_plugin_{digest}"] = types.ModuleType(f"qbench_plugin_{digest}")
    module.__file__ = file.name
    # On a worker the file may be missing, and a traceback must still show its lines.
    linecache.cache[file.name] = (len(file.source), None, file.source.splitlines(True), file.name)
    if (folder := str(Path(file.name).resolve().parent)) not in sys.path:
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
