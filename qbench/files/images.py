"""Images as users keep them: files, or a table's cells of bytes or paths."""

import io
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qbench.base.documents import content_of
from qbench.base.notices import InputError, listed, warn

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
MAX_PIXELS = 64_000_000
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"GIF8", b"II*\0", b"MM\0*", b"RIFF")
# White, for values that do not say their depth: fractions, 8, 16 and 24 bits, and 32 bits with
# and without a sign.
_WHITES = (1, 2**8 - 1, 2**16 - 1, 2**24 - 1, 2**31 - 1, 2**32 - 1)
_OVERSHOOT = 0.25  # past black or white, as sharpening and resampling leave in computed images
_TIFF_SAMPLE_FORMAT, _UNSIGNED = 339, (1,)
# So few unread images move no share by over half a point, and cannot make up a group.
_MOST_UNREAD, _MOST_UNREAD_SHARE = 3, 0.005

Picture = bytes | Path | np.ndarray  # a file's content, a file, or pixels from 0 to 255


def holds_images(column: pd.Series) -> bool:
    def is_image(cell: bytes | str) -> bool:
        if isinstance(cell, bytes):
            return cell.startswith(_SIGNATURES)
        return cell.lower().endswith(SUFFIXES) and "://" not in cell

    cells = list(filter(None, map(_plain, column.dropna().head(20))))
    return 2 * sum(map(is_image, cells)) > len(cells)


def images_in(column: pd.Series, folder: Path) -> np.ndarray:
    """A relative path starts at `folder`, or else at the working folder."""

    def image(cell: bytes | str) -> bytes | Path:
        if isinstance(cell, bytes) or not cell:
            return cell or b""
        return (folder / cell if os.path.isfile(folder / cell) else Path(cell)).absolute()  # noqa: PTH113

    return np.array([image(_plain(cell)) for cell in column], object)


def _plain(cell: object) -> bytes | str:
    if isinstance(cell, dict):  # as Hugging Face's data sets have them
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        return cell
    return str(cell).strip() if isinstance(cell, str | Path) else ""


def opened(picture: Picture) -> "Image | None":
    """Return the image as a viewer shows it: upright, on white, and from 0 to 255.

    Its mode is "RGB" or "L", or "F" for greys finer than 8 bits. Its `info` has "was_transparent"
    and "was_rescaled". The result is None if it is no image, or is past the limit.
    """
    from PIL import Image

    if isinstance(picture, np.ndarray):
        pixels = picture[..., 0] if picture.shape[2:] == (1,) else picture
        return _as_shown(Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)))
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # decoders raise any type
        image = Image.open(io.BytesIO(content_of(picture)))
        if image.width * image.height <= MAX_PIXELS:
            image.load()
            return _as_shown(image)
    return None


def _as_shown(image: "Image") -> "Image":
    from PIL import Image, ImageOps

    with suppress(Exception):  # a camera's note of which way is up may be damaged
        ImageOps.exif_transpose(image, in_place=True)
    was_transparent = False
    was_rescaled = False
    if image.mode.startswith(("I", "F")):
        values = _deep_values(image)
        greys = values / 257 if image.mode.startswith("I;16") else _greys(values)
        was_rescaled = not np.array_equal(greys, values)
        is_clear = values == image.info.get("transparency", np.nan)
        was_transparent = bool(is_clear.any())
        shown = Image.fromarray(np.where(is_clear, 255, greys).astype(np.float32))
    else:
        mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
        if image.has_transparency_data:
            image = image.convert("RGBA")
            was_transparent = bool(np.asarray(image.getchannel("A")).min() < 255)
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        shown = image if image.mode == mode else image.convert(mode)
    shown.info = {"was_transparent": was_transparent, "was_rescaled": was_rescaled}
    return shown


def _deep_values(image: "Image") -> np.ndarray:
    values = np.asarray(image)
    # Pillow holds a TIFF's unsigned 32-bit values as signed ones.
    tags = getattr(image, "tag_v2", None)
    if image.mode == "I" and tags and tags.get(_TIFF_SAMPLE_FORMAT, _UNSIGNED) == _UNSIGNED:
        values = values.view(np.uint32)
    return values.astype(np.float64)


def _greys(values: np.ndarray) -> np.ndarray:
    """Scale to 0 to 255. Values on no usual scale go from black at their least to white."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return np.zeros_like(values)
    black = 0.0
    white = _white_of(finite)
    if white is None:
        black = finite.min()
        white = finite.max()
    return np.nan_to_num((values - black) * (255 / ((white - black) or 1))).clip(0, 255)


def _white_of(values: np.ndarray) -> float | None:
    """Return the white of the smallest usual scale that holds the values, if one does."""
    least = values.min()
    most = values.max()
    if least < -_OVERSHOOT * max(most, 1):
        return None
    return next((white for white in _WHITES if most <= white * (1 + _OVERSHOOT)), None)


def scaled_arrays(pictures: np.ndarray) -> np.ndarray:
    """Scale images that are given as one array to 0 to 255, all by the same factor."""
    if pictures.shape[3:] not in ((), (1,), (2,), (3,), (4,)) or pictures.ndim < 3:
        raise InputError(
            "Images need the shape (images, height, width), or that and up to 4 channels, not "
            f"{pictures.shape}. Put the channels last."
        )
    white = _white_of(pictures)
    if white is None:
        raise InputError(
            f"The pixel values run from {pictures.min():g} to {pictures.max():g}, so black and "
            "white are unknown. Scale them to run from 0 to 255."
        )
    return pictures if white == 255 else pictures * (255 / white)


def in_eight_bits(image: "Image") -> "Image":
    """Return an opened image in RGB. Finer greys are cut into 256 equal steps."""
    from PIL import Image

    if image.mode == "F":
        # The small addend keeps a value on a step's edge from being rounded to the step below.
        steps = np.asarray(image) * (257 / 256) + 1e-3
        image = Image.fromarray(steps.clip(0, 255).astype(np.uint8))
    return image.convert("RGB")


def names_of(pictures: np.ndarray, rows: np.ndarray) -> str:
    """Name some images for a message: a file with its folder, and any other by its place."""
    names = (
        Path(*pictures[row].parts[-2:]) if isinstance(pictures[row], Path) else f"row {row + 1}"
        for row in rows
    )
    return listed(names, 20)


def report_unread(pictures: np.ndarray, is_unread: np.ndarray) -> None:
    """Refuse images that cannot be read, unless they are too few to move a share."""
    rows = np.flatnonzero(is_unread)
    if not len(rows):
        return
    said = (
        f"{len(rows):,} of {len(pictures):,} images are missing, damaged or over "
        f"{MAX_PIXELS // 10**6} megapixels: {names_of(pictures, rows)}."
    )
    if len(rows) > min(_MOST_UNREAD, _MOST_UNREAD_SHARE * len(pictures)):
        raise InputError(
            f"{said} Replace or remove them. In a table, check --image-column; a path starts at "
            "its table's folder."
        )
    warn(f"{said} They are too few to matter, and each counts as an average image.")


def refuse_changed_reading(pictures: np.ndarray, is_changed: np.ndarray) -> None:
    """For a stored model that was fitted on images as their files hold them, and not as shown."""
    rows = np.flatnonzero(is_changed)
    if len(rows):
        raise InputError(
            f"{len(rows):,} images have transparent pixels or more than 8 bits: "
            f"{names_of(pictures, rows)}. The model is from a release of qbench that misread such "
            "images. Fit it again."
        )
