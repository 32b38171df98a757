"""Estimate the class shares of unlabelled data.

The public interface is the command line and the names in `__all__`. Every other module is
internal. Names load on first use, so that `qbench --help` imports no numerical library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "qbench.notices",
    "QbenchWarning": "qbench.notices",
    "from_posteriors": "qbench.inference.posteriors",
    "load": "qbench.inference.quantifier",
    "quantifier": "qbench.inference.quantifier",
    "register": "qbench.methods.plugins",
}
__all__ = [
    "InputError",
    "QbenchWarning",
    "from_posteriors",
    "load",
    "metrics",
    "quantifier",
    "register",
]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("qbench.metrics")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'qbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
