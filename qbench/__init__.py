"""Quantification: estimate class prevalence (shares) under prior shift, also called label shift.

The public interface is the command line and the names in `__all__`. Every other module is
internal. Names load on first use, so that `qbench --help` imports no numerical library.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_MODULE_OF = {
    "InputError": "qbench.base.notices",
    "QbenchWarning": "qbench.base.notices",
    "from_posteriors": "qbench.model.posteriors",
    "load": "qbench.model.loading",
    "changes": "qbench.api.predict",
    "trend": "qbench.api.predict",
    **{
        name: f"qbench.api.{name}"
        for name in ("fit", "predict", "estimate", "pick", "inspect", "run", "report")
    },
    "sweep": "qbench.api.run",
    "quantifier": "qbench.model.quantifier",
    **dict.fromkeys(
        ("register", "register_aggregator", "register_encoder", "register_pooling"),
        "qbench.methods.plugins.registering",
    ),
    "register_protocol": "qbench.methods.plugins.protocols",
}
__all__ = ["metrics", *_MODULE_OF]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("qbench.metrics")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'qbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
