"""Every method by name. Nothing here imports JAX."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from importlib import import_module
from pkgutil import iter_modules
from typing import get_args

from qbench.base.notices import InputError, listed, unknown
from qbench.methods import aggregators
from qbench.methods.aggregators.counting import BagCounting, Cc
from qbench.methods.aggregators.guesses import Prior, Uniform
from qbench.methods.aggregators.held_out_head import HeldOutHead
from qbench.methods.aggregators.median import MedianOfClassifiers
from qbench.methods.aggregators.patterns import PatternMatching
from qbench.methods.aggregators.selection import Selection
from qbench.methods.aggregators.tuplet_head import TupletHead
from qbench.methods.contracts import Aggregation, Learner, OnPosteriors
from qbench.methods.encoders import ENCODERS, Terms
from qbench.methods.llp import annealed_forest, bag_means, counts, dllp, held_bags, psvm
from qbench.methods.method import Method
from qbench.methods.representations import committee, dqn, forest, given, linear, network, stack
from qbench.methods.representations.trivial import Nothing
from qbench.methods.representations.word_patterns import WordPatternLearner
from qbench.methods.settings import PRESETS, Part


def on_classifier(
    aggregation: type[Aggregation], family: str = "classifier", origin: str = ""
) -> Method:
    learners = (linear.Logistic, network.NetworkClassifier)
    return Method(
        aggregation.name,
        family,
        aggregation.about,
        learners,
        aggregation,
        origin=origin,
        on_given=given.AsGiven,
    )


def on_tuplets(learner: type[dqn.Dqn], family: str = "dqn") -> Method:
    return Method(learner.name, family, learner.about, (learner,), TupletHead)


def _from_bags(learner: type[Learner], binary_only: bool = False) -> Method:
    return Method(
        learner.name, "llp", learner.about, (learner,), Cc, Terms, binary_only=binary_only
    )


def _declared_aggregations() -> Iterator[type[Aggregation]]:
    for found in iter_modules(aggregators.__path__, f"{aggregators.__name__}."):
        for value in vars(import_module(found.name)).values():
            is_own = isinstance(value, type) and value.__module__ == found.name
            if is_own and issubclass(value, Aggregation) and value.name:
                yield value


AGGREGATIONS = {aggregation.name: aggregation for aggregation in _declared_aggregations()}
_CLASSIFIED = [on_classifier(own) for own in AGGREGATIONS.values() if issubclass(own, OnPosteriors)]
_HYBRID = (linear.HybridLogistic, network.HybridNetwork)
_BUILT_IN = (
    *(Method(own.name, "guess", own.about, (Nothing,), own) for own in (Uniform, Prior)),
    *_CLASSIFIED[:4],  # the paper's six baselines come first
    Method("ha", "classifier", "Counts of a classifier with a hybrid loss", _HYBRID, Cc),
    Method(
        "readme",
        "direct",
        PatternMatching.about,
        (WordPatternLearner,),
        PatternMatching,
        kinds=("text",),
    ),
    *_CLASSIFIED[4:],
    Method(
        "mc-sq",
        "classifier",
        MedianOfClassifiers.about,
        (committee.Committees,),
        MedianOfClassifiers,
    ),
    *(
        on_tuplets(own.pooled(*pooling))
        for own in dqn.STRATEGIES
        for pooling in dqn.POOLINGS.items()
    ),
    Method("dqn-doc", "dqn", "DQN with a loss on each document", (dqn.DocumentDqn,), HeldOutHead),
    Method(
        "auto",
        "auto",
        "Stacks and selects by validation",
        (stack.Stacking,),
        Selection,
        Terms,
        on_given=given.Calibrating,
    ),
    _from_bags(annealed_forest.AnnealedForest),
    _from_bags(annealed_forest.WarmForest),
    _from_bags(bag_means.MeanMap),
    _from_bags(bag_means.InvCal, binary_only=True),
    _from_bags(psvm.ProportionSvm, binary_only=True),
    Method("dllp", "llp", dllp.LinearDllp.about, (dllp.LinearDllp, dllp.NetworkDllp), Cc),
    Method(
        "llp-count",
        "llp",
        counts.LinearCounts.about,
        (counts.LinearCounts, counts.NetworkCounts),
        BagCounting,
    ),
    Method(
        "llp-auto", "llp", held_bags.BestOnBags.about, (held_bags.BestOnBags,), BagCounting, Terms
    ),
    Method(
        "forest", "ceiling", "A forest trained on labels", (forest.SupervisedForest,), Cc, Terms
    ),
)
METHODS = {method.name: method for method in _BUILT_IN}


def method_named(name: str) -> Method:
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
    """Built in or from a plugin."""
    own = (method.aggregation for method in METHODS.values())
    return {each.name: each for each in own if issubclass(each, OnPosteriors)}


def check_choices(encoders: Iterable[str | None], preset: str | None) -> None:
    for encoder in encoders:
        if encoder is not None and encoder not in ENCODERS:
            raise unknown("encoder", encoder, ENCODERS)
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)


def check_setting_names(chosen: Iterable[str], accepted: Iterable[str]) -> None:
    """Refuse a setting that nothing would use, since the user expects it to have an effect."""
    known = sorted(set(accepted))
    for name in (name for name in chosen if name not in known):
        if name in described_settings():
            raise InputError(
                f"Setting {name!r} does not apply to the chosen methods and encoders. They take: "
                f"{listed(known, 30) or 'none'}."
            )
        raise unknown("setting", name, known, "See `qbench list settings`.")


def described_settings() -> dict[str, str]:
    """Each setting's meaning, choices and default, with the learners that depart from it."""
    parts: dict[type[Part], None] = dict.fromkeys(
        part for own in METHODS.values() for e in own.encoders or [None] for part in own.declared(e)
    )
    described = {}
    for name, field in (item for part in parts for item in part.model_fields.items()):
        choices = ", ".join(own for own in get_args(field.annotation) if isinstance(own, str))
        described[name] = (
            f"{field.description}{choices and ': '}{choices}. Default: {field.default}"
        )
    for learner in dict.fromkeys(base for part in parts for base in part.__mro__[::-1]):
        for encoder, values in vars(learner).get("tuned", {}).items():
            where = vars(learner)["tuned_for"] + ("" if encoder == "any" else f" with {encoder}")
            for name, value in values.items():
                described[name] += f"; {value} for {where}"
    return described
