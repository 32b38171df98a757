"""A pretrained model's files, from a folder or from the Hugging Face hub."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from qbench.base.notices import InputError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_TRANSFORMER = "intfloat/e5-small-v2"
DEFAULT_IMAGE_MODEL = "timm/resnet18.a1_in1k"
_PINNED = {
    DEFAULT_IMAGE_MODEL: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL_MODEL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DEFAULT_TRANSFORMER: "ffb93f3bd4047442299a41ebb6fa998a38507c52",
}
_E5 = re.compile(r"(?i)(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)")


def locate(model: str, name: str) -> Path:
    """`model` is a folder, a hub name, or NAME@REVISION."""
    if Path(model).is_dir():
        for path in (Path(model) / name, Path(model) / name.removeprefix("onnx/")):
            if path.is_file():
                return path
        raise InputError(f"The encoder folder {model} has no {name}.")
    from huggingface_hub import hf_hub_download

    repository, _, revision = model.partition("@")
    revision = revision or _PINNED.get(repository, "main")
    with suppress(Exception):
        return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub client raises many unrelated types
        raise InputError(
            f"Cannot fetch https://huggingface.co/{repository}/resolve/{revision}/{name} "
            f"({type(error).__name__}). Put the model's files in a folder, and name it with "
            "--set model=FOLDER, base_model=FOLDER or image_model=FOLDER."
        ) from None


@cache
def prefix_of(model: str) -> str:
    """What the model expects before each text. E5 says so on its card, but in none of its files."""
    if _E5.search(Path(model).resolve().name):
        return "query: "
    if model != DEFAULT_MODEL:
        with suppress(InputError, ValueError, KeyError, TypeError):
            declared = json.loads(locate(model, "config_sentence_transformers.json").read_bytes())
            return declared["prompts"][declared["default_prompt_name"]]
    return ""


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
