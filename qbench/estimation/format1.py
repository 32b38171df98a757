"""Model format 1 had one class for each kind of method. Each becomes a pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np

from qbench.estimation.stored_classes import stored_class
from qbench.methods.aggregators.counting import Cc, Count
from qbench.methods.aggregators.guesses import Constant, Prior
from qbench.methods.aggregators.patterns import PatternMatching, PatternTables
from qbench.methods.aggregators.tuplet_head import MeanOverTuplets, TupletHead
from qbench.methods.contracts import Validation
from qbench.methods.pipeline import Pipeline
from qbench.methods.registry import AGGREGATIONS
from qbench.methods.representations.trivial import EmptyRows
from qbench.methods.representations.word_patterns import WordPatterns

Fields = dict[str, Any]  # as a manifest gives them


def _classified(old: Fields) -> Pipeline:
    names = ["cc" if name == "ha" else name for name in old["methods"]]
    aggregations = [AGGREGATIONS[name].picking(old["settings"]) for name in names]
    validation = Validation.of(old["posteriors"], old["labels"])
    return Pipeline(
        old["classifier"], True, validation, aggregations, old["aggregators"], old["chosen"]
    )


def _held(old: Fields) -> Validation:
    return Validation.of(old["validation_rows"], old["validation_labels"])


def _dqn(old: Fields) -> Pipeline:
    head = MeanOverTuplets(old["network"], old["partitions"], old["seed"])
    return Pipeline(old["network"], False, _held(old), [TupletHead.picking(old)], [head])


def _readme(old: Fields) -> Pipeline:
    tables = old["patterns"], old["likelihoods"]
    words = WordPatterns(old["vocabulary"], old["subsets"], *tables)
    return Pipeline(words, False, _held(old), [PatternMatching()], [PatternTables(*tables)])


def _guess(old: Fields) -> Pipeline:
    labels = np.arange(len(old["shares"]))
    validation = Validation.of(EmptyRows().encode(labels), labels, old["shares"])
    return Pipeline(EmptyRows(), False, validation, [Prior()], [Constant(old["shares"])])


MIGRATIONS: dict[str, Callable[[Fields], object]] = {
    "classified": _classified,
    "dqn": _dqn,
    "readme": _readme,
    "guess": _guess,
    "labeller": lambda old: Pipeline(old["classifier"], True, None, [Cc()], [Count(True, None)]),
    "network": lambda old: stored_class("network")(architecture=old.pop("shape"), **old),
}
