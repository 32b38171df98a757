"""From a model file, or a fit, to the quantifier that serves it."""

from dataclasses import fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import cast

from qbench.base.notices import InputError, note
from qbench.features.hub import already_fitted
from qbench.methods.classifiers.given import GivenPosteriors
from qbench.methods.registry import method_named
from qbench.model.fitted import Fitted, read_fitted
from qbench.model.fitting import Recipe
from qbench.model.posteriors import PosteriorQuantifier
from qbench.model.quantifier import Quantifier
from qbench.nets.pictures import ImageEncoder
from qbench.nets.sentences import SentenceEncoder


def with_encoder_folder(fitted: Fitted, folder: str | PathLike[str]) -> Fitted:
    """Return the model with its frozen text or image encoder read from `folder`.

    Args:
        fitted: it is left as it is.
        folder: must hold the files that the model was fitted with, or it is refused. They may
            have come from the hub, or from a folder that has moved since.
    """
    path = Path(folder).expanduser()
    if not path.is_dir():
        raise InputError(f"There is no folder {folder}. Give --encoder-folder the encoder's.")
    moving = _Moving(path)
    moved = moving.applied(fitted)
    if moving.n_moved == 0 and moving.refusals:
        raise moving.refusals[0]
    if moving.n_moved == 0:
        note("The model needs no encoder's files, so --encoder-folder is not used.")
    return cast(Fitted, moved)


class _Moving:
    """Copies the parts of a model that lead to an encoder. Parts that were shared stay shared."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.n_moved = 0
        # A fit to fewer columns may have another encoder, such as the multilingual one. Only
        # those that the folder holds are moved.
        self.refusals: list[InputError] = []
        self._copies: dict[int, object] = {}

    def applied(self, part: object) -> object:
        if isinstance(part, str | int | float):
            return part
        if id(part) not in self._copies:
            self._copies[id(part)] = self._copied(part)
        return self._copies[id(part)]

    def _copied(self, part: object) -> object:
        if isinstance(part, SentenceEncoder | ImageEncoder):
            try:
                with already_fitted():
                    moved = part.moved_to(self.folder)
            except InputError as error:
                self.refusals.append(error)
                return part
            self.n_moved += 1
            return moved
        if isinstance(part, list | tuple):
            items = [self.applied(item) for item in part]
            if all(new is old for new, old in zip(items, part, strict=True)):
                return part
            return items if isinstance(part, list) else tuple(items)
        if is_dataclass(part) and not isinstance(part, type):
            old = {field.name: getattr(part, field.name) for field in fields(part)}
            new = {name: self.applied(value) for name, value in old.items()}
            if any(new[name] is not old[name] for name in old):
                return replace(part, **new)
        return part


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
