"""Marks the dataclasses that a model file may hold."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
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


def stored_class(tag: str) -> type:
    """The class under `tag`, whose module this process may not have imported yet."""
    package = Path(__file__).parent
    for path in () if tag in STORABLE else package.rglob("*.py"):
        # Found by its text, since importing every module would import Flax for every model.
        if f'@storable("{tag}")' in path.read_text(encoding="utf-8"):
            import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
    return STORABLE[tag]
