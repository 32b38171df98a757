"""Marks the dataclasses that a model file may hold."""

from collections.abc import Callable
from typing import TypeVar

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
