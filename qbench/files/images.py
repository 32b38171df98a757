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
    """None if it is no image, or is past the limit."""
    from PIL import Image

    if isinstance(picture, np.ndarray):
        return Image.fromarray(picture.squeeze().round().clip(0, 255).astype(np.uint8))
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # decoders raise any type
        image = Image.open(io.BytesIO(content_of(picture)))
        if image.width * image.height <= MAX_PIXELS:
            image.load()
            return image
    return None


def report_unread(pictures: np.ndarray, is_unread: np.ndarray) -> None:
    if not len(rows := np.flatnonzero(is_unread)):
        return
    names = (
        pictures[row].name if isinstance(pictures[row], Path) else f"row {row + 1}" for row in rows
    )
    said = (
        f"{len(rows):,} of {len(pictures):,} images are missing, damaged or over "
        f"{MAX_PIXELS // 10**6} megapixels: {listed(names)}."
    )
    if 2 * len(rows) > len(pictures):
        raise InputError(f"{said} Check --image-column; a path starts at its table's folder.")
    warn(f"{said} Each counts as an average image.")
