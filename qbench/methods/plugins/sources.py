"""The version of a plugin: a hash of its source, and of the user's modules that it imports."""

import hashlib
import site
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import PathFinder
from modulefinder import Module, ModuleFinder
from pathlib import Path
from typing import IO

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
