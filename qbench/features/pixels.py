"""Image files as pixels of one shape, for the encoders that are not pretrained."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.files.images import (
    in_eight_bits,
    opened,
    refuse_changed_reading,
    report_unread,
    scaled_arrays,
)

_GREY = ("L", "F")
_COMMON_SHAPE, _LONGEST_SIDE = (64, 64, 3), 256


@storable("shown-pixels")
@dataclass(frozen=True)
class Pixels:
    shape: tuple[int, ...]  # (height, width), and 3 if in colour

    fitted_as_shown: ClassVar[bool] = True

    @classmethod
    def fit(cls, files: np.ndarray) -> "Pixels":
        """The files' own shape, if they share a small one."""
        shapes: set[tuple[int, ...]] = set()
        for image in filter(None, map(opened, files)):
            shapes.add((image.height, image.width, 3)[: 2 if image.mode in _GREY else 3])
            if len(shapes) > 1 or max(image.size) > _LONGEST_SIDE:
                return cls(_COMMON_SHAPE)
        return cls(shapes.pop() if shapes else _COMMON_SHAPE)

    def transform(self, pictures: np.ndarray) -> np.ndarray:
        """Return pixels from 0 to 255: (images, *shape)."""
        if pictures.ndim > 1:
            given = pictures.shape[1:]
            has_alpha = given[:2] == self.shape[:2] and given[2:] in ((2,), (4,))
            if given != self.shape and not has_alpha:
                raise InputError(
                    f"The model was fitted on images of shape {self.shape}, not {given}."
                )
            if self.fitted_as_shown:
                pictures = scaled_arrays(pictures)
            if not has_alpha:
                return pictures
        pixels = np.zeros((len(pictures), *self.shape))
        is_read = np.zeros(len(pictures), bool)
        is_changed = np.zeros(len(pictures), bool)
        for row, image in enumerate(map(opened, pictures)):
            if image is None:
                continue
            is_read[row] = True
            is_changed[row] = image.info["was_transparent"] or image.info["was_rescaled"]
            if len(self.shape) == 3:
                image = in_eight_bits(image)
            else:
                image = image.convert("F" if image.mode in _GREY else "L")
            pixels[row] = np.asarray(image.resize((self.shape[1], self.shape[0])))
        report_unread(pictures, ~is_read)
        if not self.fitted_as_shown:
            refuse_changed_reading(pictures, is_changed)
        pixels[~is_read] = pixels.sum(axis=0) / is_read.sum()
        return pixels


@storable("pixels")
@dataclass(frozen=True)
class RawPixels(Pixels):
    """Of a stored model that was fitted on the files' raw values, without alpha or scaling.

    The model does not say whether its training images had either, so it refuses those that do.
    """

    fitted_as_shown: ClassVar[bool] = False
