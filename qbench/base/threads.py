"""How many threads each numerical library gets.

BLAS and OpenMP threads spin while they wait for each other, so beside other work a fit can take
hundreds of times as long. Their sums also depend on how many there are. Fits give them one.

Embedding, forests, folds and EM get a process's share of the cores. XLA takes every core that it
may run on, also under `--jobs`: its idle threads sleep, and with fewer its sums would change.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from importlib import import_module
from typing import Literal, TypeVar

from loky import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_LOADED_BY = {"blas": "scipy.linalg", "openmp": "sklearn.ensemble"}


def cores() -> int:
    """This process's share: within its CPU affinity, its container's quota and `--jobs`."""
    return cpu_count()


def worker_environment(workers: int) -> dict[str, str]:
    """The variables that divide this process's cores among its workers, and their plugins."""
    share = str(max(1, cores() // workers))
    return {
        "LOKY_MAX_CPU_COUNT": share,
        "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", share),
    }


def on_all_cores(function: Callable[..., T], *arguments: Sequence[object]) -> list[T]:
    """`map` in threads, for work that frees the interpreter's lock."""
    if len(arguments[0]) < 2 or cores() == 1:
        return list(map(function, *arguments))
    outside = copy_context()
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(lambda *each: outside.copy().run(function, *each), *arguments))


@contextmanager
def one_thread(library: Literal["blas", "openmp"]) -> Iterator[None]:
    with _pools(library).limit(limits=1):
        yield


@cache
def _pools(library: str) -> ThreadpoolController:
    import_module(_LOADED_BY[library])  # a library that loads later would escape the limit
    return ThreadpoolController().select(user_api=library)
