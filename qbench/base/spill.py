"""Values that are gone through several times, and are too large to be held in memory."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_BYTES_KEPT_IN_MEMORY = 32 * 2**20  # set by hand


class Spilled(Generic[T]):
    """Values in a temporary file, of which one at a time is loaded.

    The file has no name and only this process can open it, so what is unpickled is its own.
    """

    def __init__(self, values: Iterable[T]) -> None:
        self._file = SpooledTemporaryFile(_MOST_BYTES_KEPT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for value in values:
            self._offsets.append(self._file.tell())
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[T]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
