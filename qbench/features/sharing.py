"""Features that several models read of the same documents, computed once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar, cast

import numpy as np

from qbench.base.documents import content_hash

P = ParamSpec("P")
T = TypeVar("T")

_computed: ContextVar[dict[Hashable, object] | None] = ContextVar("computed", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    token = _computed.set({})
    try:
        yield
    finally:
        _computed.reset(token)


def shared(transform: Callable[P, T]) -> Callable[P, T]:
    """For a function or method of the documents alone. Outside `sharing` it keeps nothing."""

    @wraps(transform)
    def once(*arguments: P.args, **keywords: P.kwargs) -> T:
        if (computed := _computed.get()) is None:
            return transform(*arguments, **keywords)
        *owner, documents = arguments
        key = transform, *map(id, owner), content_hash(cast(np.ndarray, documents))
        if key not in computed:
            computed[key] = transform(*arguments, **keywords)
        return cast(T, computed[key])

    return once
