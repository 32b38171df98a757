"""`qbench.register`, `register_aggregator`, `register_encoder` and `register_pooling`."""

import inspect
import re
from dataclasses import replace
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import Field, create_model

from qbench.base.notices import InputError, listed, unknown
from qbench.methods import registry
from qbench.methods.auto.stack import Stacking
from qbench.methods.contracts import OnPosteriors, Validation
from qbench.methods.dqn.training import Dqn, RandomDqn, TupletHead, ZipfDqn
from qbench.methods.dqn.variants import SampleDqn, UniformDqn
from qbench.methods.encoders import ENCODERS, Encoder, Mlp, Words
from qbench.methods.method import GIVEN, Method
from qbench.methods.plugins import estimators
from qbench.methods.plugins.estimators import PREFIX, OneByOne, Parameter
from qbench.methods.plugins.loading import origin
from qbench.methods.settings import Part
from qbench.methods.tasks import Training

# The built-in names that a plugin may not take. A plugin replaces any other built-in method of its
# name, so that adding a method to qbench breaks no plugin. The list therefore never grows.
_RESERVED = (
    "uniform|prior|p?a?cc|ha|readme|emq|emq-bcts|kdey|hdy|dmy|auto|llp-rf|llp-rf-warm|meanmap|"
    "invcal|psvm|dllp|forest|dqn-[rzu]-(con|avg|med|max|nn|hist|gauss)"
)
_RESERVED_ENCODERS = (*ENCODERS, GIVEN, "none")
P = TypeVar("P", bound=Part)


def register(
    name: str,
    estimator: object,
    *,
    aggregator: str = "pacc",
    raw: bool = False,
    binary_only: bool = False,
) -> None:
    """Add a method: a quantifier, or a classifier under a built-in aggregator.

    Args:
        name: what `--method` and `qbench.quantifier` call it.
        estimator: an unfitted object, which is copied for each fit. Either a quantifier, with
            `fit(X, y)` and a `predict(X)` that returns prevalences (classes,), as QuaPy's do; or
            a scikit-learn classifier. The labels `y` are the numbers 0, 1, ... A quantifier may
            have a `predict_interval(X, level)` that returns lower and upper bounds (2, classes).
            Under the encoder `stack`, a quantifier's X is the stack's posteriors.
        aggregator: for a classifier, the method that turns its posteriors into prevalences.
        raw: pass the documents as they are, instead of the encoder's vectors.
        binary_only: skip data with more than two classes.
    """
    if isinstance(estimator, type) or not _fits_and_predicts(estimator):
        raise InputError(f"The estimator for {name!r} must be an instance with fit and predict.")
    known = registry.posterior_aggregations() | {"ha": registry.METHODS["ha"].aggregation}
    if aggregator not in known:
        raise unknown("aggregator", aggregator, known)
    classifies = estimators.is_classifier(estimator)
    learner = estimators.EstimatorLearner.variant(
        name=f"plugin {name} {origin.get()}",
        estimator=estimator,
        reads="" if raw else "linear",
        gives_posteriors=classifies,
        takes_mixed_rows=not raw,
        binary_only=binary_only,
    )
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    fields: dict[str, Any] = {
        PREFIX + key: (Parameter, Field(value, description=f"Of {type(estimator).__name__}"))
        for key, value in parameters.items()
        if value is None or isinstance(value, bool | int | float | str)
    }
    learner = create_model(learner.__name__, __base__=learner, **fields)
    brings_intervals = hasattr(estimator, "predict_interval")
    as_it_is = estimators.PluginAggregation.variant(brings_intervals=brings_intervals)
    aggregation = known[aggregator] if classifies else as_it_is
    about = type(estimator).__name__
    method = Method(name, "plugin", about, (learner,), aggregation, origin=origin.get())
    if not classifies and not raw:
        on_stack = estimators.QuantifierOnPosteriors.variant(
            name=name, estimator=estimator, brings_intervals=brings_intervals
        )
        on_stack = create_model(on_stack.__name__, __base__=on_stack, **fields)
        method = replace(method, learners=(learner, Stacking), on_stack=on_stack)
    _add(method)


def register_aggregator(name: str, aggregator: type, *, binary_only: bool = False) -> None:
    """Add a method that shares the built-in classifier, on any encoder.

    Args:
        name: what `--method` and `qbench.quantifier` call it.
        aggregator: a class with `fit(posteriors, labels)`, which gets held-out posteriors
            (n, classes) and the numbers 0, 1, ...; and a `predict(posteriors)` that returns one
            sample's prevalences (classes,). Its constructor's keyword defaults become settings.
            It may have a `predict_interval(posteriors, level)`, as for `register`.
        binary_only: skip data with more than two classes.
    """
    if not isinstance(aggregator, type) or not _fits_and_predicts(aggregator):
        raise InputError(f"The aggregator for {name!r} must be a class with fit and predict.")
    declared = _UserAggregation.variant(
        name=name,
        about=aggregator.__name__,
        user_class=aggregator,
        binary_only=binary_only,
        brings_intervals=hasattr(aggregator, "predict_interval"),
    )
    aggregation = _with_settings(declared, aggregator, 0, "cc")
    _add(replace(registry.on_classifier(aggregation, "plugin"), origin=origin.get()))


def register_pooling(name: str, pooling: type) -> None:
    """Add the methods dqn-r-NAME, dqn-z-NAME, dqn-u-NAME and dqn-s-NAME.

    Args:
        name: the NAME in those methods' names.
        pooling: a Flax NNX module class, made with `(width, rngs)`, that turns one tuplet's
            features (m, width) into a vector. Its constructor's keyword defaults become settings.
    """
    from flax import nnx

    if not isinstance(pooling, type) or not issubclass(pooling, nnx.Module):
        raise InputError(f"The pooling {name!r} must be a subclass of flax.nnx.Module.")

    version = origin.get()  # of the learner, so that an edit also outdates its checkpoints

    def head_fields(self: Dqn, task: Training) -> dict[str, object]:
        settings = tuple((key, getattr(self, key)) for key in _keywords(pooling, skipped=2))
        own = {"pooling_module": pooling, "pooling_settings": settings}
        return Dqn.head_fields(self, task) | own

    for strategy in (RandomDqn, ZipfDqn, UniformDqn, SampleDqn):
        declared = strategy.pooled(name, f"pooled by {pooling.__name__}")
        declared = declared.variant(head_fields=head_fields, outside_version=lambda *_: version)
        learner = _with_settings(declared, pooling, 2, "dqn-z-nn")
        _add(Method.of(learner, "plugin", TupletHead))


def register_encoder(name: str, module: type, *, kind: Literal["text", "numbers"] = "text") -> None:
    """Add an encoder that is trained under DQN, and under the neural classifier of the others.

    Args:
        name: what `--encoder` calls it.
        module: a Flax NNX module class, made with `(inputs, width, rngs)`, that turns a batch of
            documents into features (documents, width). Its constructor's keyword defaults become
            settings.
        kind: what it reads. For "text" it is called with word embeddings (documents, length,
            inputs) and a mask of the words (documents, length). For "numbers" it is called with the
            scaled rows of a table, or flattened images, (documents, inputs).
    """
    from flax import nnx

    from qbench.nets.encoders import ENCODER_MODULES
    from qbench.nets.user_encoders import OnNumbers, OnWords

    if not isinstance(module, type) or not issubclass(module, nnx.Module):
        raise InputError(f"The encoder {name!r} must be a subclass of flax.nnx.Module.")
    if kind not in ("text", "numbers"):
        raise unknown("kind of encoder", kind, ("text", "numbers"))
    _check_name(name, "An encoder")
    if name in _RESERVED_ENCODERS:
        raise InputError(f"{name!r} is a built-in encoder. Choose another name.")

    version = origin.get()

    def network_fields(self: Encoder) -> dict[str, object]:
        settings = tuple((key, getattr(self, key)) for key in _keywords(module, skipped=3))
        return {"encoder_module": module, "encoder_settings": settings}

    declared = (Words if kind == "text" else Mlp).variant(
        name=name,
        about=module.__name__,
        network_fields=network_fields,
        outside_version=lambda *_: version,
    )
    ENCODERS[name] = _with_settings(declared, module, 3, "cc", "dqn-z-nn")
    ENCODER_MODULES[name] = OnWords if kind == "text" else OnNumbers


def _fits_and_predicts(given: object) -> bool:
    return hasattr(given, "fit") and hasattr(given, "predict")


class _UserAggregation(OnPosteriors, estimators.FromUser):
    user_class: ClassVar[type]

    def calibrate(self, validation: Validation) -> OneByOne:
        fitted = self.user_class(**self.model_dump())
        fitted.fit(*estimators.repeated_rows(validation))
        return OneByOne(
            fitted.predict, validation.n_classes, getattr(fitted, "predict_interval", None)
        )


def _keywords(user_class: type, skipped: int) -> dict[str, inspect.Parameter]:
    """The constructor's arguments that `--set` can give. Others keep their defaults.

    The first `skipped` arguments after `self` are those that qbench passes itself.
    """
    parameters = list(inspect.signature(user_class.__init__).parameters.values())  # type: ignore[misc]
    named = [
        p for p in parameters[1 + skipped :] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    if missing := [p.name for p in named if p.default is p.empty]:
        raise InputError(f"Give {listed(missing)} of {user_class.__name__} a default value.")
    return {p.name: p for p in named if isinstance(p.default, bool | int | float | str)}


def _with_settings(part: type[P], user_class: type, skipped: int, *hosts: str) -> type[P]:
    """Add the user's keywords to `part` as settings, unless one of the `hosts` has their names."""
    keywords = _keywords(user_class, skipped)
    taken: set[str] = set()
    for host in map(registry.method_named, hosts):
        for encoder in host.encoders:
            # Two encoders are never in one method, so users' encoders may share names of settings.
            if encoder in _RESERVED_ENCODERS or not issubclass(part, Encoder):
                taken.update(host.parts(encoder, {}).settings)
    if clashing := [name for name in keywords if name in taken or hasattr(part, name)]:
        raise InputError(
            f"qbench has a {listed(clashing)} already. Rename it in {user_class.__name__}."
        )
    fields: dict[str, Any] = {
        name: (
            float if keyword.annotation in (float, "float") else type(keyword.default),
            Field(keyword.default, description=f"Of {user_class.__name__}"),
        )
        for name, keyword in keywords.items()
    }
    return create_model(user_class.__name__, __base__=part, **fields)


def _check_name(name: str, named: str) -> None:
    if not name or name != name.strip() or "," in name:
        raise InputError(f"{named}'s name cannot be empty, padded or have a comma: {name!r}.")


def _add(method: Method) -> None:
    name = method.name
    _check_name(name, "A method")
    is_built_in = name in registry.METHODS and registry.METHODS[name].family != "plugin"
    if is_built_in and re.fullmatch(_RESERVED, name):
        raise InputError(f"{name!r} is a built-in method. Choose another name.")
    registry.METHODS[name] = replace(method, source=origin.get())
