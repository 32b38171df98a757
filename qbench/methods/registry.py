"""Every method and encoder, as metadata and an import path. Nothing here imports JAX."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib import import_module
from typing import Any

from qbench.methods.settings import PRESETS, SETTINGS, checked_value
from qbench.notices import InputError, listed, unknown


@dataclass(frozen=True)
class Encoder:
    summary: str
    kinds: tuple[str, ...]
    network: tuple[str, ...] | None = None  # its settings inside a network, if it can be in one
    linear: tuple[str, ...] | None = None  # its settings under a linear model, likewise


_TRAINING = (
    *("epochs", "steps", "max_epochs", "patience", "batch_size", "optimizer", "learning_rate"),
    *("schedule", "weight_decay", "hidden_size", "dropout"),
)
_WORDS = ("vocabulary_size", "max_tokens", "embedding_size", "embedding_boost", "word_dropout")
_RECURRENT = ("recurrent_dropout", "activation", "summary", "kernel")
_TERMS = ("max_terms", "word_pairs")
ALL_KINDS = ("text", "numbers", "images")

# In order of preference: a method's default is the first that fits the data.
ENCODERS = {
    "lstm": Encoder("Word embeddings and an LSTM, as in the paper", ("text",), _WORDS + _RECURRENT),
    "bag": Encoder("Summed word embeddings; fast on long texts", ("text",), _WORDS),
    "tfidf": Encoder("TF-IDF of words and pairs, with a linear model", ("text",), None, _TERMS),
    "pretrained": Encoder(
        "A frozen sentence encoder (an extra)", ("text",), ("model",), ("model",)
    ),
    "cnn": Encoder("A small convolutional network", ("images",), ()),
    "mlp": Encoder("Two dense layers", ("numbers", "images"), ()),
    "linear": Encoder("Scaled numbers, with a linear model", ("numbers", "images"), None, ()),
}
_NETWORKS = tuple(name for name, encoder in ENCODERS.items() if encoder.network is not None)
LINEAR_ENCODERS = tuple(name for name, encoder in ENCODERS.items() if encoder.linear is not None)


@dataclass(frozen=True)
class Method:
    name: str
    family: str
    summary: str
    target: str | Callable[..., Any]  # "module:function" under qbench.methods: task -> Model
    arguments: Mapping[str, Any] = field(default_factory=dict)
    encoders: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ALL_KINDS
    binary_only: bool = False
    aggregator: str | None = None  # "module:function": (validation, settings) -> Aggregator
    version: str = "1"  # part of a cell's id: raise it when the method's numbers change

    @property
    def from_bags(self) -> bool:
        return self.family == "llp"

    def version_with(self, encoder: str | None) -> str:
        trains_a_network = self.from_bags and encoder and ENCODERS[encoder].linear is None
        return "2" if trains_a_network else self.version

    def fit(self, task: Any) -> Any:
        fit = _imported(self.target) if isinstance(self.target, str) else self.target
        return fit(task, **self.arguments)

    def calibrate(self, validation: Any, settings: Mapping[str, Any]) -> Any:
        return _imported(str(self.aggregator))(validation, settings)

    def encoder_for(self, kind: str, wanted: str | None, preset: str | None = None) -> str | None:
        """The encoder to use on this kind of data, or a refusal that says why there is none."""
        if kind not in self.kinds:
            raise InputError(
                f"{self.name} needs {' or '.join(self.kinds)}, but the data is {kind}."
            )
        if not self.encoders:
            return None
        fitting = [name for name in self.encoders if kind in ENCODERS[name].kinds]
        if wanted is None:
            return "bag" if preset == "quick" and fitting[0] == "lstm" else fitting[0]
        if wanted not in fitting:
            raise InputError(
                f"Encoder {wanted} does not fit {self.name} on {kind}. These do: {listed(fitting)}."
            )
        return wanted

    def check_classes(self, n_classes: int) -> None:
        if self.binary_only and n_classes > 2:
            other = "llp-rf" if self.from_bags else "dmy"
            raise InputError(
                f"{self.name} is for two classes, but the data has {n_classes}. Try {other}."
            )

    def defaults(self, encoder: str | None) -> dict[str, Any]:
        names = self.settings
        names += ("folds_by",) if self.family in ("classifier", "dqn") else ()
        tuned: dict[str, Any] = {}
        if encoder is not None:
            parts = ENCODERS[encoder]
            if self.family == "plugin":
                names += parts.linear or ()
            elif parts.linear is not None and self.family != "dqn":
                names += (*parts.linear, "c", *(() if self.from_bags else ("validation_folds",)))
            else:
                names += _TRAINING + (parts.network or ())
                own = (
                    ("dqn", self.name.rpartition("-")[0])
                    if self.family == "dqn"
                    else ("documents",)
                )
                for by_encoder in (_TUNED.get(purpose, {}) for purpose in own):
                    tuned |= by_encoder.get("any", {}) | by_encoder.get(encoder, {})
        return {name: tuned.get(name, SETTINGS[name].default) for name in names}

    def resolved(
        self, encoder: str | None, preset: str | None, chosen: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Defaults, then the preset, then those of the user's settings that apply."""
        defaults, changes = self.defaults(encoder), {**PRESETS.get(preset or "", {}), **chosen}
        return defaults | {n: checked_value(n, v) for n, v in changes.items() if n in defaults}


# Where a network's best settings on validation data depend on what it is trained for.
_TUNED: dict[str, dict[str, dict[str, Any]]] = {
    "dqn": {
        "any": {"learning_rate": 0.0007, "embedding_boost": 40.0},
        "cnn": {"learning_rate": 0.003},
        "mlp": {"learning_rate": 0.003},
    },
    # Random tuplets barely differ in their shares, and larger steps drown that signal.
    "dqn-r": {"bag": {"learning_rate": 0.0001, "embedding_boost": 100.0, "gain": 8.0}},
    "documents": {"any": {"batch_size": 64, "steps": 3000, "max_epochs": 60, "patience": 5}},
}

_TUPLETS = {"r": "random", "z": "Zipf", "u": "uniform-share"}
_POOLINGS = {
    "con": "concatenated",
    "avg": "averaged",
    "med": "pooled by median",
    "max": "pooled by maximum",
    "nn": "pooled by a dense layer",
    "hist": "pooled by histograms",
    "gauss": "pooled by Gaussians",
}


def _dqn(strategy: str, pooling: str) -> Method:
    own = ("tuplet_size", "partitions", "gain", *(("max_skew", "ranks") if strategy == "z" else ()))
    summary = f"DQN on {_TUPLETS[strategy]} tuplets, {_POOLINGS[pooling]}"
    arguments = {"strategy": strategy, "pooling": pooling}
    return Method(
        f"dqn-{strategy}-{pooling}",
        "dqn",
        summary,
        "dqn:fit",
        arguments,
        _NETWORKS,
        own,
        version="2",
    )


def _on_classifier(
    name: str, summary: str, aggregator: str, loss: str = "cross-entropy", **more: Any
) -> Method:
    arguments, family = {"method": name, "loss": loss}, "classifier"
    return Method(
        name,
        family,
        summary,
        "classified:fit",
        arguments,
        (*ENCODERS,),
        aggregator=aggregator,
        version="2",
        **more,
    )


def _from_bags(name: str, summary: str, target: str, *settings: str, **more: Any) -> Method:
    return Method(name, "llp", summary, f"llp.{target}", settings=(*settings, *_TERMS), **more)


_FOREST = ("trees", "rounds", "round_trees", "leaf_size", "share_penalty")
_AUTO = (
    *("pretrained", "pretrained_words", "model", "c", "validation_folds", "folds_by"),
    *("bandwidth", "bins", "trees"),
)
_BUILT_IN = (
    Method("uniform", "guess", "Equal shares, whatever the sample", "guesses:uniform"),
    Method("prior", "guess", "The training shares, whatever the sample", "guesses:prior"),
    _on_classifier("cc", "Classify and count", "counting:cc"),
    _on_classifier("pcc", "Mean posterior", "counting:pcc"),
    _on_classifier("acc", "Counts, adjusted by the confusion matrix", "counting:acc"),
    _on_classifier("pacc", "Mean posterior, adjusted likewise", "counting:pacc"),
    _on_classifier("ha", "Counts of a classifier with a hybrid loss", "counting:cc", "hybrid"),
    Method(
        "readme",
        "direct",
        "Frequencies of word patterns",
        "readme:fit",
        settings=("subsets", "subset_size", "min_frequency", "folds_by"),
        version="2",
        kinds=("text",),
    ),
    _on_classifier("emq", "Expectation maximisation", "likelihood:emq"),
    _on_classifier("emq-bcts", "The same, after calibration", "likelihood:emq_bcts"),
    _on_classifier(
        "kdey", "Kernel densities of posteriors", "likelihood:kdey", settings=("bandwidth",)
    ),
    _on_classifier("hdy", "Hellinger distance of histograms", "matching:hdy", binary_only=True),
    _on_classifier(
        "dmy", "The same, for any number of classes", "matching:dmy", settings=("bins",)
    ),
    *(_dqn(strategy, pooling) for strategy in _TUPLETS for pooling in _POOLINGS),
    Method(
        "auto",
        "auto",
        "Stacks and selects by validation",
        "auto:fit",
        settings=_AUTO + _TERMS,
        version="2",
    ),
    _from_bags("llp-rf", "Annealed forest", "annealed_forest:cold", *_FOREST),
    _from_bags("llp-rf-warm", "The same, started from dllp", "annealed_forest:warm", *_FOREST, "c"),
    _from_bags("meanmap", "Class means from bag means", "bag_means:meanmap", "c"),
    _from_bags("invcal", "Regression on bag means", "bag_means:invcal", "c", binary_only=True),
    _from_bags(
        "psvm", "alter-∝SVM", "psvm:fit", "c", "restarts", "share_penalty", binary_only=True
    ),
    Method(
        "dllp",
        "llp",
        "Cross-entropy on bags' mean posteriors",
        "llp.dllp:fit",
        encoders=tuple(dict.fromkeys(LINEAR_ENCODERS + _NETWORKS)),
    ),
    Method(
        "forest", "ceiling", "A forest trained on labels", "forest:fit", settings=("trees", *_TERMS)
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


def check_choices(encoders: Iterable[str | None], preset: str | None) -> None:
    for encoder in encoders:
        if encoder is not None and encoder not in ENCODERS:
            raise unknown("encoder", encoder, ENCODERS)
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)


def check_setting_names(chosen: Iterable[str], accepted: Iterable[str]) -> None:
    """Refuse a setting that nothing would use, since the user expects it to have an effect."""
    known = sorted(set(accepted))
    for name in chosen:
        if name in SETTINGS and name not in known:
            raise InputError(
                f"Setting {name!r} does not apply to the chosen methods and encoders. They take: "
                f"{listed(known, 30) or 'none'}."
            )
        if name not in known:
            raise unknown("setting", name, known, "See `qbench list settings`.")


def setting_defaults(name: str) -> str:
    """The default in words, with the cases that depart from it."""
    purposes = {"dqn": "DQN", "dqn-r": "dqn-r-*", "documents": "classifiers and dllp"}
    departures = [
        f"{values[name]} for {purposes[purpose]}" + ("" if encoder == "any" else f" with {encoder}")
        for purpose, by_encoder in _TUNED.items()
        for encoder, values in by_encoder.items()
        if name in values
    ]
    return "; ".join([str(SETTINGS[name].default), *departures])


def _imported(path: str) -> Any:
    module, name = path.split(":")
    return getattr(import_module(f"qbench.methods.{module}"), name)
