"""A pretrained model's files, from a folder or from the Hugging Face hub."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from qbench.base.disk import cache_folder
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
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(@.+)?")

# What to do about a model that cannot be had, before and after a model is fitted with it.
WHEN_FITTING = (
    "Check the model's name and the connection, or name a folder of its files with "
    "--set model=FOLDER, base_model=FOLDER or image_model=FOLDER."
)
WHEN_PREDICTING = (
    "Name a folder with the files that the model was fitted with by --encoder-folder FOLDER "
    "(encoder_folder in qbench.load), or fit again."
)


class Unavailable(InputError):
    """A model's file cannot be had. The remedy depends on what the model was wanted for."""

    def __init__(self, cause: str, remedy: str = WHEN_FITTING) -> None:
        super().__init__(cause, remedy)

    def __str__(self) -> str:
        return " ".join(self.args)


class _Absent(Unavailable):
    """The folder or the hub says that the model has no such file."""


@contextmanager
def already_fitted() -> Iterator[None]:
    """Give a model that cannot be had the remedy that suits a fitted model."""
    try:
        yield
    except Unavailable as error:
        raise Unavailable(error.args[0], WHEN_PREDICTING) from None


def locate(model: str, name: str) -> Path:
    """Return the path of one of a model's files, which is downloaded if need be.

    Args:
        model: a folder, a hub name, or NAME@REVISION.
        name: the file's path within the model.
    """
    if Path(model).is_dir():
        for path in (Path(model) / name, Path(model) / name.removeprefix("onnx/")):
            if path.is_file():
                return path
        raise _Absent(f"The encoder folder {model} has no {name}.")
    if not _HUB_NAME.fullmatch(model):
        raise Unavailable(f"There is no encoder folder {model}.")
    return _fetched(model.partition("@")[0], commit_of(model), name)


def locate_optional(model: str, name: str) -> Path | None:
    """As `locate`, but None if the model is known to have no such file.

    A hub that fails to answer leaves that unknown, and is refused.
    """
    commit = commit_of(model)
    repository = model.partition("@")[0]
    if commit and _is_known_absent(repository, commit, name):
        return None
    try:
        return locate(model, name)
    except _Absent:
        if commit:
            with suppress(OSError):
                _absence_marker(repository, commit, name).touch()
        return None


def declared(model: str, name: str) -> Any:
    """Return the content of an optional JSON file, or an empty dict if the model has none."""
    path = locate_optional(model, name)
    try:
        return json.loads(path.read_bytes()) if path else {}
    except ValueError:
        raise InputError(f"{name} of {model} is damaged. Copy or download it again.") from None


def commit_of(model: str) -> str:
    """Return the commit that all of a hub model's files are read from, or "" for a folder."""
    if Path(model).is_dir() or not _HUB_NAME.fullmatch(model):
        return ""
    repository, _, revision = model.partition("@")
    revision = revision or _PINNED.get(repository, "main")
    return revision if _COMMIT.fullmatch(revision) else _resolved(repository, revision)


def at_commit(model: str, commit: str) -> str:
    """Return the name under which `locate` reads that commit of the model."""
    return f"{model.partition('@')[0]}@{commit}" if commit else model


@cache
def _resolved(repository: str, revision: str) -> str:
    """The hub's client keeps a file in a folder that is named after its commit."""
    from huggingface_hub import try_to_load_from_cache

    for name in ("config.json", "tokenizer.json"):
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached).parent.name
    try:
        return _fetched(repository, revision, "config.json").parent.name
    except _Absent:  # an ONNX model needs none
        return _fetched(repository, revision, "tokenizer.json").parent.name


def _fetched(repository: str, revision: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with suppress(Exception):
        return Path(hf_hub_download(repository, name, revision=revision, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub client raises many unrelated types
        cause = error.__cause__ or error
        response = getattr(error, "response", None)
        if response is None:
            response = getattr(cause, "response", None)
        wanted = f"{name} of {repository} (revision {revision})"
        if response is None:
            raise Unavailable(
                f"Cannot fetch {wanted}: the Hugging Face hub is out of reach "
                f"({type(cause).__name__})."
            ) from None
        # The hub names what it did not find, and a mirror of it may not.
        missing = response.headers.get("X-Error-Code", "EntryNotFound")
        if response.status_code == 404 and missing == "EntryNotFound":
            raise _Absent(f"The Hugging Face hub has no {wanted}.") from None
        raise Unavailable(
            f"Cannot fetch {wanted}: the Hugging Face hub answers with HTTP status "
            f"{response.status_code}."
        ) from None


def _is_known_absent(repository: str, commit: str, name: str) -> bool:
    """Whether the hub has said so before, so that a cached model needs no connection."""
    import huggingface_hub

    if cached := huggingface_hub.try_to_load_from_cache(repository, name, revision=commit):
        return cached is huggingface_hub._CACHED_NO_EXIST
    # A download of a whole model leaves a list of its files, in recent versions of the client.
    with suppress(Exception):
        files = huggingface_hub.get_cached_repo_tree(repository, revision=commit)
        return name not in {file.path for file in files}
    with suppress(OSError):
        return _absence_marker(repository, commit, name).exists()
    return False


def _absence_marker(repository: str, commit: str, name: str) -> Path:
    """The client remembers a missing file only if the hub itself, and no mirror, reports it."""
    return cache_folder("absent-from-hub") / f"{repository}/{commit}/{name}".replace("/", "--")


@cache
def prefix_of(model: str) -> str:
    """What the model expects before each text. E5 says so on its card, but in none of its files."""
    if _E5.search(Path(model).resolve().name):
        return "query: "
    if model.partition("@")[0] == DEFAULT_MODEL:
        return ""
    config = declared(model, "config_sentence_transformers.json")
    try:
        return config["prompts"][config["default_prompt_name"]]
    except (KeyError, TypeError):
        return ""


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]
