"""A fitted model whose pretrained encoder is read from another folder than it was fitted with."""

from dataclasses import fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import cast

from qbench.base.notices import InputError, note
from qbench.estimation.fitted import Fitted
from qbench.features.hub import already_fitted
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
