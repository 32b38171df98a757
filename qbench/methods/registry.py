"""Every method by name. Nothing here imports JAX.

Methods are found: each named subclass of `OnPosteriors` is one, on the shared classifier, and so is
each entry of a module's `METHODS`.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from importlib import import_module
from pkgutil import iter_modules
from typing import get_args

from qbench.base.notices import InputError, listed, unknown
from qbench.methods import aggregators, auto, classifiers, dqn, llp
from qbench.methods.auto.stack import Stacking
from qbench.methods.classifiers import given, linear, network
from qbench.methods.contracts import Aggregation, OnPosteriors
from qbench.methods.encoders import ENCODERS
from qbench.methods.method import Method
from qbench.methods.settings import PRESETS, Part

# The order of `qbench list methods` and of a report's rows. A method that is not here comes last.
_ORDER = (
    *("uniform", "prior", "cc", "pcc", "acc", "pacc", "ha", "readme", "emq-drift", "kdey-hd"),
    *("emq", "emq-bcts", "emq-ts", "emq-vs", "emq-map", "kdey", "hdy", "dmy", "dys"),
    *("o-pacc", "o-emq", "edy", "kdey-cs", "quanet", "rlls", "emq-tempered"),
    *("leip", "quadapt", "multicalibration"),
    *("t50", "x", "max", "ms", "ms2", "sord", "mc-sq"),
    *("dqn-r-*", "dqn-z-*", "dqn-u-*", "dqn-doc", "dqn-s-*", "auto"),
    *("llp-rf", "llp-rf-warm", "meanmap", "invcal", "psvm", "dllp", "llp-count", "llp-auto"),
    "forest",
)


def on_classifier(aggregation: type[Aggregation], family: str = "classifier") -> Method:
    """Return the method that puts this aggregation on the classifier that all such share."""
    learners = (linear.Logistic, Stacking, network.NetworkClassifier)
    return Method(
        aggregation.name, family, aggregation.about, learners, aggregation, on_given=given.AsGiven
    )


def _place(method: Method) -> int:
    matches = (place for place, name in enumerate(_ORDER) if fnmatchcase(method.name, name))
    return next(matches, len(_ORDER))


_MODULES = [
    import_module(found.name)
    for package in (aggregators, classifiers, dqn, auto, llp)
    for found in iter_modules(package.__path__, f"{package.__name__}.")
    if found.name != f"{dqn.__name__}.model"  # it imports JAX, and declares no method
]
# The built-in aggregations, under the names by which model files store them.
AGGREGATIONS = {
    value.name: value
    for module in _MODULES
    for value in vars(module).values()
    if isinstance(value, type) and value.__module__ == module.__name__
    if issubclass(value, Aggregation) and value.name
}
_FOUND = [on_classifier(each) for each in AGGREGATIONS.values() if issubclass(each, OnPosteriors)]
_FOUND += [method for module in _MODULES for method in getattr(module, "METHODS", ())]
# Plugins add theirs at the end when they are loaded.
METHODS = {method.name: method for method in sorted(_FOUND, key=_place)}


def method_named(name: str) -> Method:
    """Return the method, however its name is capitalised, or refuse with the nearest names."""
    spelled = name if name in METHODS else name.lower()
    if spelled.startswith("dqn-") and spelled.endswith("-cat"):
        spelled = spelled.removesuffix("cat") + "con"  # the paper uses both
    if spelled not in METHODS:
        raise unknown("method", name, METHODS, "See `qbench list methods`.")
    return METHODS[spelled]


def methods_matching(patterns: Iterable[str]) -> list[Method]:
    """Expand families such as 'dqn-*', in the order given and without repeats."""
    found: dict[str, Method] = {}
    for pattern in patterns:
        names = [name for name in METHODS if fnmatchcase(name, pattern)] or [pattern]
        found |= {method.name: method for method in map(method_named, names)}
    return list(found.values())


def posterior_aggregations() -> dict[str, type[OnPosteriors]]:
    """Return the aggregations that need only posteriors, whether built in or from a plugin."""
    used = (method.aggregation for method in METHODS.values())
    return {each.name: each for each in used if issubclass(each, OnPosteriors)}


def check_choices(encoders: Iterable[str | None], preset: str | None) -> None:
    """Refuse an unknown encoder or preset."""
    for encoder in encoders:
        if encoder is not None and encoder not in ENCODERS:
            raise unknown("encoder", encoder, ENCODERS)
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)


def check_setting_names(chosen: Iterable[str], accepted: Iterable[str]) -> None:
    """Refuse a setting that nothing would use, since the user expects it to have an effect."""
    known = sorted(set(accepted))
    for name in chosen:
        if name in known:
            continue
        if name in described_settings():
            raise InputError(
                f"Setting {name!r} does not apply to the chosen methods and encoders. They take: "
                f"{listed(known, 30) or 'none'}."
            )
        raise unknown("setting", name, known, "See `qbench list settings`.")


def described_settings() -> dict[str, str]:
    """Describe each setting: its meaning, choices and default, and any learner's own default."""
    parts: dict[type[Part], None] = dict.fromkeys(
        part
        for method in METHODS.values()
        for encoder in method.encoders or [None]
        for part in method.declared(encoder)
    )
    described = {}
    for part in parts:
        for name, field in part.model_fields.items():
            choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
            meaning = f"{field.description}: {', '.join(choices)}" if choices else field.description
            described[name] = f"{meaning}. Default: {field.default}"
    for learner in dict.fromkeys(base for part in parts for base in reversed(part.__mro__)):
        for encoder, defaults in vars(learner).get("tuned", {}).items():
            where = vars(learner)["tuned_for"]
            if encoder != "any":
                where += f" with {encoder}"
            for name, value in defaults.items():
                described[name] += f"; {value} for {where}"
    return described
