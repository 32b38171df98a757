"""A frozen image encoder, with the resizing and normalising that its model was published with."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qbench.base.documents import content_of
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.features.embeddings import cached_embeddings, key_of
from qbench.features.hub import Unavailable, already_fitted, at_commit, commit_of, digest, locate
from qbench.features.pretrained import require
from qbench.features.sharing import shared
from qbench.files.images import (
    Picture,
    in_eight_bits,
    opened,
    refuse_changed_reading,
    report_unread,
    scaled_arrays,
)

if TYPE_CHECKING:
    from PIL.Image import Image

    from qbench.nets.resnet import Weights

_IMAGES_A_BATCH, _IMAGES_A_CHUNK = 4, 64


class Preparation(NamedTuple):
    side: int
    cropped_share: float
    interpolation: str
    mean: list[float]
    deviation: list[float]

    def of(self, image: "Image") -> np.ndarray:
        """The shorter side is scaled, and the centre cut out: (side, side, 3)."""
        from PIL.Image import Resampling

        shorter = int(self.side / self.cropped_share)
        size = [int(shorter * length / min(image.size)) for length in image.size]
        left, top = (round((length - self.side) / 2) for length in size)
        box = np.array([left, top, left + self.side, top + self.side]) * np.tile(
            np.divide(image.size, size), 2
        )
        resampling = Resampling[self.interpolation.upper()]
        centre = in_eight_bits(image).resize((self.side, self.side), resampling, tuple(box))
        return ((np.asarray(centre) / 255 - self.mean) / self.deviation).astype(np.float32)


@storable("image-encoder")
@dataclass(frozen=True)
class ImageEncoder:
    model: str  # a hub name or a folder
    identity: str  # of its weights and preparation, since a name can come to mean others
    average: np.ndarray | None = None  # of the training images, for one that cannot be read
    commit: str = ""  # of a hub model
    fitted_as_shown: bool = False  # if not, transparent pixels had the colour that their file holds

    @classmethod
    def named(cls, model: str) -> "ImageEncoder":
        require()
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        commit = commit_of(model)
        identity, _ = _described(at_commit(model, commit))
        return cls(model, identity, commit=commit, fitted_as_shown=True)

    def moved_to(self, folder: Path) -> "ImageEncoder":
        """Return the same encoder, read from a folder that must hold the same files."""
        moved = replace(self, model=str(folder.resolve()), commit="")
        if _described(moved.model)[0] != self.identity:
            raise InputError(
                f"{folder} holds other weights or another configuration than {self.model}, which "
                "the model was fitted with. Give --encoder-folder a copy of that one, or fit again."
            )
        return moved

    def fitted_to(self, pictures: np.ndarray) -> "ImageEncoder":
        return replace(self, average=np.nanmean(self.transform(pictures), axis=0))

    @shared
    def transform(self, pictures: np.ndarray) -> np.ndarray:
        """(images, features). Only a batch of images is in memory at a time."""
        with already_fitted():
            if _described(self._source)[0] != self.identity:
                raise Unavailable(f"The files of {self.model} changed since fitting.")
        if pictures.ndim > 1:
            pictures = scaled_arrays(pictures)
        keys = [key_of(_content(picture)) for picture in pictures]
        identity = f"{self.identity}-as-shown"
        found = cached_embeddings(
            identity, keys, list(pictures), self._embedded, _IMAGES_A_CHUNK, "images"
        )
        rows = found[:, :-1]
        is_unread = np.isnan(rows[:, 0])
        report_unread(pictures, is_unread)
        if not self.fitted_as_shown:
            refuse_changed_reading(pictures, found[:, -1] == 1)
        return rows if self.average is None else np.where(is_unread[:, None], self.average, rows)

    @property
    def _source(self) -> str:
        return at_commit(self.model, self.commit)

    def _embedded(self, pictures: list[Picture]) -> np.ndarray:
        """Return each image's features and then 1 if it has transparent pixels; NaN if unread.

        Every batch has one shape, and so one rounding.
        """
        from qbench.nets.resnet import pooled_features

        _, preparation = _described(self._source)
        rows = []
        for start in range(0, len(pictures), _IMAGES_A_BATCH):
            pixels = np.zeros((_IMAGES_A_BATCH, preparation.side, preparation.side, 3), np.float32)
            is_read = np.zeros((_IMAGES_A_BATCH, 1), bool)
            was_transparent = np.zeros((_IMAGES_A_BATCH, 1), np.float32)
            for place, image in enumerate(map(opened, pictures[start : start + _IMAGES_A_BATCH])):
                if image is not None:
                    pixels[place] = preparation.of(image)
                    is_read[place] = True
                    was_transparent[place] = image.info["was_transparent"]
            features = pooled_features(_weights(self._source), pixels)
            rows.append(np.where(is_read, np.hstack([features, was_transparent]), np.nan))
        return np.concatenate(rows)[: len(pictures)]


def _content(picture: Picture) -> bytes:
    if isinstance(picture, np.ndarray):
        return repr(picture.shape).encode() + picture.tobytes()
    return content_of(picture)


@cache
def _described(model: str) -> tuple[str, Preparation]:
    require()
    try:
        config = json.loads(locate(model, "config.json").read_bytes())
        if not re.fullmatch(r"resnet\d+", config["architecture"]):
            raise KeyError
        given = config["pretrained_cfg"]
        named = (given[name] for name in ("crop_pct", "interpolation", "mean", "std"))
        preparation = Preparation(given["input_size"][-1], *named)
    except (json.JSONDecodeError, KeyError):
        raise InputError(
            f"{model} is not a plain ResNet in timm's layout, such as timm/resnet50.a1_in1k. Name "
            "one that is with --set image_model=."
        ) from None
    described = f"{digest(locate(model, 'model.safetensors'))} {tuple(preparation)} with maxima"
    return hashlib.sha256(described.encode()).hexdigest()[:20], preparation


@cache
def _weights(model: str) -> "Weights":
    import jax
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from qbench.base.runtime import keep_compiled_code
    from qbench.nets.resnet import published_weights

    keep_compiled_code()
    try:
        return jax.device_put(published_weights(load_file(locate(model, "model.safetensors"))))
    except (SafetensorError, KeyError) as error:
        raise InputError(f"The weights of {model} are damaged ({str(error)[:200]}).") from None
