"""From a model file, or a fit, to the quantifier that serves it."""

from os import PathLike
from pathlib import Path

from qbench.estimation.encoder_folder import with_encoder_folder
from qbench.estimation.fitted import Fitted, read_fitted
from qbench.estimation.posteriors import PosteriorQuantifier
from qbench.estimation.quantifier import Quantifier
from qbench.estimation.recipe import Recipe
from qbench.methods.registry import method_named
from qbench.methods.representations.trivial import GivenPosteriors


def load(
    path: str | PathLike[str], encoder_folder: str | PathLike[str] | None = None
) -> Quantifier:
    """Open a model file of this or any earlier release. No code in it is run.

    Args:
        path: from `qbench fit` or `Quantifier.save`.
        encoder_folder: the files of the model's pretrained encoder, if they have moved.

    Returns:
        A fitted `Quantifier`, which gives the answers that it gave when it was saved.
    """
    fitted = read_fitted(Path(path))
    if encoder_folder is not None:
        fitted = with_encoder_folder(fitted, encoder_folder)
    return quantifier_of(fitted)


def quantifier_of(fitted: Fitted) -> Quantifier:
    recipe = Recipe(method_named(fitted.method), fitted.encoder, fitted.seed, None, fitted.settings)
    takes_posteriors = isinstance(fitted.model.representation, GivenPosteriors)
    return (PosteriorQuantifier if takes_posteriors else Quantifier)(recipe, fitted)
