"""Find the user's own files that a plugin imports, without running it.

Following imports means compiling each file, which takes minutes in a large library. So installed
packages are left out, and a package from outside the plugin's folder is taken whole, uncompiled.
"""

import re
import site
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import PathFinder
from modulefinder import Module, ModuleFinder
from pathlib import Path
from typing import IO

_NAMESPACE_PACKAGE = -1  # a kind of module beside modulefinder's own, which are not negative
_ABSOLUTE_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+)?import[ \t]+(.+)", re.M)


def user_imports(source: str, *folders: Path) -> list[Path]:
    """List the files that `source` imports, however indirectly, except installed packages'.

    Args:
        source: a plugin's text.
        folders: its own folders, which are searched before `sys.path`.
    """
    finder = _Finder([folder.resolve() for folder in folders])
    finder.follow(source)
    files = [vars(module)["__file__"] for _, module in sorted(finder.modules.items())]
    return [Path(file) for file in files if file] + sorted(finder.files_of_packages)


def _is_installed(folder: Path) -> bool:
    """Whether it is Python's own, or holds what pip put there, as after `pip install --target`."""
    own = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(map(folder.is_relative_to, own)) or any(folder.glob("*.dist-info"))


def _imported_by(text: bytes) -> set[bytes]:
    """Return the modules that a file's import lines name, read without compiling it."""
    modules = set()
    for parent, names in _ABSOLUTE_IMPORT.findall(text):
        modules.update([parent] if parent else re.findall(rb"(?:^|,)\s*([\w.]+)", names))
    return modules


class _Finder(ModuleFinder):
    """Python's finder of imports, extended to folders without `__init__.py`, on which it fails.

    Attributes:
        files_of_packages: every source file of the packages that were taken whole.
    """

    def __init__(self, own_folders: list[Path]) -> None:
        on_path = [Path(entry).resolve() for entry in sys.path]
        searched = own_folders + [folder for folder in on_path if not _is_installed(folder)]
        super().__init__(list(map(str, searched)), excludes=["qbench"])
        self.own_folders = own_folders
        self.files_of_packages: list[Path] = []

    def follow(self, source: str | bytes) -> None:
        with suppress(SyntaxError):  # running the plugin reports it
            self.scan_code(compile(source, "", "exec"), self.add_module("__main__"))

    def find_module(self, name: str, path: str | None, parent: Module | None = None) -> tuple:
        try:
            return super().find_module(name, path, parent)
        except AttributeError:
            spec = PathFinder.find_spec(name, path or self.path)
            folder = next(iter(spec.submodule_search_locations or ())) if spec else ""
            return None, folder, ("", "", _NAMESPACE_PACKAGE)

    def load_module(self, fqname: str, fp: IO[str], pathname: str, file_info: tuple) -> Module:
        _, _, kind = file_info
        if kind != _NAMESPACE_PACKAGE:
            return super().load_module(fqname, fp, pathname, file_info)
        module = self.add_module(fqname)
        vars(module)["__path__"] = [pathname]
        return module

    def load_package(self, fqname: str, pathname: str) -> Module:
        folder = Path(pathname)
        if any(map(folder.is_relative_to, self.own_folders)):
            return super().load_package(fqname, pathname)
        package = self.add_module(fqname)  # with no path, so that nothing in it is searched for
        files = [file for file in folder.rglob("*.py") if file.is_file()]
        self.files_of_packages += files
        for name in sorted({name for file in files for name in _imported_by(file.read_bytes())}):
            self.follow(b"import " + name)
        return package
