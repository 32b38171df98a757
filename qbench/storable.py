"""Marks the dataclasses that a model file may hold."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import walk_packages
from typing import TypeVar

import qbench.methods

T = TypeVar("T", bound=type)

STORABLE: dict[str, type] = {}


def storable(tag: str) -> Callable[[T], T]:
    """Register a dataclass under `tag`.

    The tag and the field names are the file format: a class may move, but a change to its fields
    needs a default value or a migration.
    """

    def register(cls: T) -> T:
        STORABLE[tag] = cls
        return cls

    return register


def stored_class(tag: str) -> type:
    """The class under `tag`, whose module this process may not have imported yet."""
    for module in walk_packages(qbench.methods.__path__, "qbench.methods."):
        if tag not in STORABLE:
            import_module(module.name)
    return STORABLE[tag]
