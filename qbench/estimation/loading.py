"""From a model file, or a fit, to the quantifier that serves it."""

from os import PathLike
from pathlib import Path

from qbench.estimation.fitted import Fitted, read_fitted
from qbench.estimation.posteriors import PosteriorQuantifier
from qbench.estimation.quantifier import Quantifier
from qbench.estimation.recipe import Recipe
from qbench.methods.registry import method_named
from qbench.methods.representations.trivial import GivenPosteriors


def load(path: str | PathLike[str]) -> Quantifier:
    """Open a model file of this or any earlier release. No code in it is run.

    Args:
        path: from `qbench fit` or `Quantifier.save`.

    Returns:
        A fitted `Quantifier`, which gives the answers that it gave when it was saved.
    """
    return quantifier_of(read_fitted(Path(path)))


def quantifier_of(fitted: Fitted) -> Quantifier:
    recipe = Recipe(method_named(fitted.method), fitted.encoder, fitted.seed, None, fitted.settings)
    takes_posteriors = isinstance(fitted.model.representation, GivenPosteriors)
    return (PosteriorQuantifier if takes_posteriors else Quantifier)(recipe, fitted)
