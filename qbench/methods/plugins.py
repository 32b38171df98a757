"""Other people's methods: `qbench.register`, plugin files and entry points."""

import sys
import threading
import types
from contextvars import ContextVar
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

from qbench.methods import registry
from qbench.methods.sources import own_imports, source_digest
from qbench.notices import InputError, unknown, warn

ENTRY_POINT_GROUP = "qbench.methods"

_origin: ContextVar[str] = ContextVar("origin", default="1")
_loading = threading.Lock()


class PluginFile(NamedTuple):
    """A plugin's source travels to workers, which need not share a file system."""

    name: str
    source: str

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        try:
            return cls(str(path), path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read the plugin {path}: {error}.") from None


def register(
    name: str,
    estimator: Any,
    *,
    aggregator: str = "pacc",
    raw: bool = False,
    binary_only: bool = False,
) -> None:
    """Add a method under `name`.

    Args:
        estimator: an unfitted object, which is copied for each fit. Either a quantifier, with
            `fit(X, y)` and a `predict(X)` that returns one share a class (QuaPy's are); or a
            scikit-learn classifier. The labels `y` are the numbers 0, 1, ...
        aggregator: for a classifier, the method that turns its posteriors into shares.
        raw: pass the documents as they are, instead of the encoder's vectors.
        binary_only: skip data with more than two classes.
    """
    if not name or name != name.strip() or "," in name:
        raise InputError(f"A method's name cannot be empty, padded or have a comma: {name!r}.")
    if name in registry.METHODS and registry.METHODS[name].family != "plugin":
        raise InputError(f"{name!r} is a built-in method. Choose another name.")
    if isinstance(estimator, type) or not all(hasattr(estimator, m) for m in ("fit", "predict")):
        raise InputError(f"The estimator for {name!r} must be an instance with fit and predict.")
    aggregators = [method.name for method in registry.METHODS.values() if method.aggregator]
    if aggregator not in aggregators:
        raise unknown("aggregator", aggregator, aggregators)
    registry.METHODS[name] = registry.Method(
        name,
        "plugin",
        type(estimator).__name__,
        "foreign:fit",
        {"estimator": estimator, "aggregator": aggregator},
        encoders=() if raw else registry.LINEAR_ENCODERS,
        settings=("validation_folds", "folds_by", *registry.METHODS[aggregator].settings),
        binary_only=binary_only or registry.METHODS[aggregator].binary_only,
        version=_origin.get(),
    )


def load_plugins(files: tuple[PluginFile, ...] = ()) -> None:
    with _loading:
        _load_entry_points()
        for file in files:
            _run(file)


def _run(file: PluginFile) -> None:
    digest = source_digest(file.source, Path(file.name).parent)
    module = sys.modules[f"qbench_plugin_{digest}"] = types.ModuleType(f"qbench_plugin_{digest}")
    module.__file__ = file.name
    token = _origin.set(digest)
    try:
        exec(compile(file.source, file.name, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"The plugin {file.name} failed: {type(error).__name__}: {error}"
        ) from None
    finally:
        _origin.reset(token)


@cache
def _load_entry_points() -> None:
    for point in entry_points(group=ENTRY_POINT_GROUP):
        version, source = point.dist.version if point.dist else "1", f"import {point.module}"
        is_editable = bool(own_imports(source))
        token = _origin.set(f"{version}+{source_digest(source)}" if is_editable else version)
        try:
            point.load()
        except Exception as error:  # someone else's broken package must not stop every run
            warn(f"The installed plugin {point.name} failed: {type(error).__name__}: {error}")
        finally:
            _origin.reset(token)
