"""A frozen image encoder, with the resizing and normalising that its model was published with."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qbench.base.documents import content_of
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.features.embeddings import cached_embeddings, key_of
from qbench.features.hub import digest, locate
from qbench.features.pretrained import require
from qbench.features.sharing import shared
from qbench.files.images import Picture, opened, report_unread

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
        from PIL.ImageOps import exif_transpose

        with suppress(Exception):  # a camera's note of which way is up may be damaged
            image = exif_transpose(image) or image
        if image.mode.startswith("I"):  # 16 bits a pixel, which a conversion would clip
            image = image.convert("I").point(lambda value: value / 256)
        shorter = int(self.side / self.cropped_share)
        size = [int(shorter * length / min(image.size)) for length in image.size]
        left, top = (round((length - self.side) / 2) for length in size)
        box = np.array([left, top, left + self.side, top + self.side]) * np.tile(
            np.divide(image.size, size), 2
        )
        resampling = Resampling[self.interpolation.upper()]
        centre = image.convert("RGB").resize((self.side, self.side), resampling, tuple(box))
        return ((np.asarray(centre) / 255 - self.mean) / self.deviation).astype(np.float32)


@storable("image-encoder")
@dataclass(frozen=True)
class ImageEncoder:
    model: str  # a hub name or a folder
    identity: str  # of its weights and preparation, since a name can come to mean others
    average: np.ndarray | None = None  # of the training images, for one that cannot be read

    @classmethod
    def named(cls, model: str) -> "ImageEncoder":
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        return cls(model, _described(model)[0])

    def fitted_to(self, pictures: np.ndarray) -> "ImageEncoder":
        return replace(self, average=np.nanmean(self.transform(pictures), axis=0))

    @shared
    def transform(self, pictures: np.ndarray) -> np.ndarray:
        """(images, features). Only a batch of images is in memory at a time."""
        if _described(self.model)[0] != self.identity:
            raise InputError(f"The files of {self.model} changed since fitting. Fit again.")
        if pictures.ndim > 1 and pictures.max() <= 1:
            raise InputError("A pretrained encoder needs pixel values from 0 to 255. Scale them.")
        keys = [key_of(_content(picture)) for picture in pictures]
        rows = cached_embeddings(
            self.identity, keys, list(pictures), self._embedded, _IMAGES_A_CHUNK, "images"
        )
        report_unread(pictures, is_unread := np.isnan(rows[:, 0]))
        return rows if self.average is None else np.where(is_unread[:, None], self.average, rows)

    def _embedded(self, pictures: list[Picture]) -> np.ndarray:
        """NaN for an image that cannot be read. Every batch has one shape, and so one rounding."""
        from qbench.nets.resnet import pooled_features

        preparation, rows = _described(self.model)[1], []
        for start in range(0, len(pictures), _IMAGES_A_BATCH):
            pixels = np.zeros((_IMAGES_A_BATCH, preparation.side, preparation.side, 3), np.float32)
            is_read = np.zeros((_IMAGES_A_BATCH, 1), bool)
            for place, image in enumerate(map(opened, pictures[start : start + _IMAGES_A_BATCH])):
                if image is not None:
                    pixels[place], is_read[place] = preparation.of(image), True
            rows.append(np.where(is_read, pooled_features(_weights(self.model), pixels), np.nan))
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
