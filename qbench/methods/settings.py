"""A part of a method declares its name, version and settings in one class."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any, ClassVar, Self, TypeVar

from pydantic import Field

from qbench.base.checking import Validated
from qbench.base.documents import Documents

Value = bool | int | float | str
Settings = dict[str, Value]
T = TypeVar("T")


def setting(default: T, meaning: str, low: float = 0, high: float | None = None) -> T:
    """Declare a field of a `Part`, which `--set` then accepts.

    Args:
        default: its value unless the user, a preset or a learner's `tuned` table gives another.
        meaning: its line in `qbench list settings`.
        low: the least value of a number.
        high: the greatest value of a number.
    """
    if isinstance(default, bool | str):
        return Field(default, description=meaning)
    return Field(default, description=meaning, ge=low, le=high)


class Part(Validated):
    """An encoder, a learner, an aggregation or a kind of interval. Its fields are its settings.

    A part imports JAX and scikit-learn only inside the methods that compute, so that listing and
    planning stay fast.
    """

    name: ClassVar[str] = ""
    about: ClassVar[str] = ""
    version: ClassVar[int] = 1  # part of a cell's id: raise it when the part's numbers change

    @classmethod
    def picking(cls, settings: Mapping[str, object]) -> Self:
        """Make the part from those of a method's settings that are its own."""
        return cls.of({name: settings[name] for name in cls.model_fields if name in settings})

    @classmethod
    def same_setting(cls, name: str) -> Any:
        """Return a copy of a setting's field, for a part that hands the setting on to this one."""
        return copy(cls.model_fields[name])

    @classmethod
    def variant(cls, **attributes: object) -> type[Self]:
        """Return a subclass with other class attributes, such as another name."""
        return type(cls.__name__, (cls,), {"__module__": cls.__module__, **attributes})

    def outside_version(self, documents: Documents) -> str:
        """Identify any files outside qbench, such as weights, that it uses on these documents."""
        return ""


# What `--preset` sets. "paper" trains DQN as its paper does; "quick" trades accuracy for time.
# The others are the published sizes of those networks.
PRESETS: dict[str, Settings] = {
    "paper": {
        "optimizer": "sgd",
        "learning_rate": 1e-5,
        "embedding_boost": 1.0,
        "schedule": "constant",
        "activation": "relu",
        "summary": "last",
        "word_dropout": 0.0,
        "ranks": "fixed",
        "max_skew": 1.0,
        "gain": 1.0,
    },
    "quick": {"steps": 250, "max_tokens": 128, "subsets": 50, "restarts": 2, "head_steps": 1000},
    "histnetq": {"hidden_size": 512},
    "gmnet": {"spaces": 9, "head_size": 4000, "dropout": 0.5},
}

# The ids of result format 1 cover these even at their defaults. The list never grows.
_IN_EVERY_ID = """
    activation bandwidth batch_size bins c dropout embedding_boost embedding_size epochs folds_by
    gain hidden_size kernel leaf_size learning_rate max_epochs max_skew max_terms max_tokens
    min_frequency model optimizer partitions patience pretrained pretrained_words ranks
    recurrent_dropout restarts round_trees rounds schedule share_penalty steps subset_size subsets
    summary trees tuplet_size validation_folds vocabulary_size weight_decay word_dropout word_pairs
"""


def identifying(settings: Settings, changed: Iterable[str]) -> Settings:
    """Return the settings that enter a cell's id.

    Any but those of result format 1 enters only if the user `changed` it, so that adding a setting
    does not make finished cells run again.
    """
    counted = {*_IN_EVERY_ID.split(), *changed}
    return {name: value for name, value in settings.items() if name in counted}
