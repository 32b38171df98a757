"""Folders of documents: one text or image a file, and one subfolder a class."""

from pathlib import Path

import numpy as np

from qbench.documents import Documents, as_documents
from qbench.files.delimited import open_text
from qbench.notices import InputError, muted

_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


def entries(folder: Path) -> list[Path]:
    listed = sorted(folder.iterdir())
    return [path for path in listed if path.name[0] != "." and path.name.lower() not in _CLUTTER]


def files_under(folder: Path) -> list[Path]:
    return [
        file
        for path in entries(folder)
        for file in (files_under(path) if path.is_dir() else [path])
    ]


def read_documents(files: list[Path]) -> Documents:
    if not any(path.suffix.lower() in _IMAGES for path in files):
        return as_documents([_text(path) for path in files])
    images = [_image(path) for path in files]
    for path, image in zip(files, images, strict=True):
        if image.shape != images[0].shape:
            raise InputError(
                f"{path} has the shape {image.shape}, but {files[0]} has {images[0].shape}. "
                "Give all images one size and colour mode."
            )
    return as_documents(np.stack(images))


def read_class_folders(folder: Path) -> tuple[Documents, list[str]]:
    pairs = [
        (file, own.name) for own in entries(folder) if own.is_dir() for file in files_under(own)
    ]
    if not pairs:
        raise InputError(
            f"{folder} has neither train.* and test.* files, nor training_data.txt, nor a "
            "subfolder of documents for each class."
        )
    return read_documents([file for file, _ in pairs]), [label for _, label in pairs]


def _text(path: Path) -> str:
    try:
        with muted(), open_text(path) as file:
            return file.read().strip()
    except UnicodeDecodeError:
        raise InputError(f"{path} is in an unknown encoding. Save it as UTF-8.") from None


def _image(path: Path) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(path) as image:
            return np.asarray(
                image if image.mode in ("L", "I", "F", "I;16") else image.convert("RGB")
            )
    except OSError:
        raise InputError(f"{path} is not a readable image. Move it out of the folder.") from None
