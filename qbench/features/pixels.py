"""Image files as pixels of one shape, for the encoders that are not pretrained."""

from dataclasses import dataclass

import numpy as np

from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.files.images import opened, report_unread

_GREY = ("L", "I", "F", "I;16")
_COMMON_SHAPE, _LONGEST_SIDE = (64, 64, 3), 256


@storable("pixels")
@dataclass(frozen=True)
class Pixels:
    shape: tuple[int, ...]  # (height, width), and 3 if in colour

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
        if pictures.ndim > 1:
            if (given := pictures.shape[1:]) != self.shape:
                raise InputError(
                    f"The model was fitted on images of shape {self.shape}, not {given}."
                )
            return pictures
        pixels, is_read = np.zeros((len(pictures), *self.shape)), np.zeros(len(pictures), bool)
        for row, image in enumerate(map(opened, pictures)):
            if image is not None:
                mode = "RGB" if len(self.shape) == 3 else "F" if image.mode in _GREY else "L"
                scaled = image.convert(mode).resize((self.shape[1], self.shape[0]))
                pixels[row], is_read[row] = np.asarray(scaled), True
        report_unread(pictures, ~is_read)
        pixels[~is_read] = pixels.sum(axis=0) / is_read.sum()
        return pixels
