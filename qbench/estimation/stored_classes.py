"""The classes that a model file names by their tags."""

from importlib import import_module
from pkgutil import walk_packages

import qbench.estimation
import qbench.methods
from qbench.base.storable import STORABLE


def stored_class(tag: str) -> type:
    """The class under `tag`, whose module this process may not have imported yet."""
    for package in (qbench.methods, qbench.estimation):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            if tag not in STORABLE:
                import_module(module.name)
    return STORABLE[tag]
