"""Model files and their migrations: a zip of one JSON manifest and plain arrays, with no code."""

import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any, NamedTuple

import numpy as np

import qbench.methods
import qbench.model
from qbench import __version__
from qbench.base.disk import DAMAGE, is_stream, replacing
from qbench.base.notices import InputError
from qbench.base.storable import STORABLE
from qbench.features.vectors import Sketch
from qbench.methods.aggregators.counting import Cc, Count
from qbench.methods.aggregators.guesses import Constant, EmptyRows, Prior
from qbench.methods.aggregators.readme import PatternMatching, PatternTables, WordPatterns
from qbench.methods.auto.gauge import Gauge
from qbench.methods.contracts import Representation, Validation
from qbench.methods.dqn.training import MeanOverTuplets, TupletHead
from qbench.methods.pipeline import Pipeline, with_final_answers
from qbench.methods.registry import AGGREGATIONS
from qbench.model.profile import STANDARD_ERRORS


def stored_class(tag: str) -> type:
    """The class under `tag`, whose module this process may not have imported yet."""
    for package in (qbench.methods, qbench.model):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            if tag not in STORABLE:
                import_module(module.name)
    return STORABLE[tag]


Fields = dict[str, Any]  # as a manifest gives them


def _classified(old: Fields) -> Pipeline:
    names = ["cc" if name == "ha" else name for name in old["methods"]]
    aggregations = [AGGREGATIONS[name].picking(old["settings"]) for name in names]
    validation = Validation.of(old["posteriors"], old["labels"])
    return Pipeline(
        old["classifier"], True, validation, aggregations, old["aggregators"], old["chosen"]
    )


def _held(old: Fields) -> Validation:
    return Validation.of(old["validation_rows"], old["validation_labels"])


def _dqn(old: Fields) -> Pipeline:
    head = MeanOverTuplets(old["network"], old["partitions"], old["seed"])
    return Pipeline(old["network"], False, _held(old), [TupletHead.picking(old)], [head])


def _readme(old: Fields) -> Pipeline:
    tables = old["patterns"], old["likelihoods"]
    words = WordPatterns(old["vocabulary"], old["subsets"], *tables)
    return Pipeline(words, False, _held(old), [PatternMatching()], [PatternTables(*tables)])


def _guess(old: Fields) -> Pipeline:
    labels = np.arange(len(old["shares"]))
    validation = Validation.of(EmptyRows().encode(labels), labels, old["shares"])
    return Pipeline(EmptyRows(), False, validation, [Prior()], [Constant(old["shares"])])


MIGRATIONS: dict[str, Callable[[Fields], object]] = {
    "classified": _classified,
    "dqn": _dqn,
    "readme": _readme,
    "guess": _guess,
    "labeller": lambda old: Pipeline(old["classifier"], True, None, [Cc()], [Count(True, None)]),
    "network": lambda old: stored_class("network")(architecture=old.pop("shape"), **old),
}


class _Sketched(NamedTuple):
    """Format 3 stores a representation and its sketch as one part."""

    posteriors: Representation
    sketch: Sketch


_TOLERATED_IN_FORMAT_1 = 0.05


def _upgraded(tag: str, stored: Fields) -> object:
    """Make the part under `tag`. Format 3 keeps the sketch in the last columns of the rows."""
    if tag == "sketched":
        return _Sketched(**stored)
    if tag == "pipeline" and isinstance(stored["representation"], _Sketched):
        stored["representation"], stored["sketch"] = stored["representation"]
    if tag == "validation" and (width := stored.pop("sketch_width", 0)):
        stored["rows"], stored["sketch"] = map(np.copy, np.hsplit(stored["rows"], [-width]))
    if tag == "profile" and "group_variance" not in stored:
        # Up to format 3 a profile tolerates a squared Hellinger distance, which is close to a
        # squared difference of arcsin √rate. A new group may still differ by that much.
        tolerated = np.ravel(stored.pop("tolerated", _TOLERATED_IN_FORMAT_1))[0]
        stored["group_variance"] = tolerated / STANDARD_ERRORS**2
    if tag == "drift-tempering":  # the rule needs none of these
        for name in ("shared", "withheld", "held_variance"):
            stored.pop(name, None)
    if tag == "pipeline" and stored.get("tempering") and stored["validation"].sketch is None:
        # Format 3 measures drift in a column of answers from the folds' posteriors.
        validation = with_final_answers(stored["validation"], stored["representation"])
        if validation.sketch is not None:
            stored["validation"] = validation
            stored["tempering"] = replace(stored["tempering"], gauge=Gauge.of(validation))
    return stored_class(tag)(**stored)


FORMAT, FORMAT_VERSION = "qbench-model", 4
_ZIP_HEADER_BYTES = 30  # before the first member's name

# Arrays and parts are numbered by identity, so that what two parts share is written and read once.
_Written = dict[int, tuple[int, object]]


def write_model(content: object, path: Path, made_from: Sequence[object] = ()) -> None:
    """Write a model, which holds words and category names of its training data.

    Args:
        content: what `read_model` will return.
        path: a new file, or an older model.
        made_from: the training files. The model is no more readable than they are, and it is
            private if none are known.
    """
    check_replaceable(path)
    written: _Written = {}
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "qbench_version": __version__}
    manifest = json.dumps(header | {"content": _packed(content, written)})
    with (
        replacing(path, made_from or [content]) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
    ):
        file.writestr("manifest.json", manifest)
        for number, array in written.values():
            if isinstance(array, np.ndarray):
                with file.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def check_replaceable(path: Path) -> None:
    """A slip in --model must not overwrite someone's data."""
    if is_stream(path) or not path.exists():
        return
    if path.is_dir() or (path.stat().st_size and not _starts_as_a_model(path)):
        raise InputError(f"{path} exists and is not a qbench model. Choose another path.")


def _starts_as_a_model(path: Path) -> bool:
    """Only the start is read, so that a model that was cut short can be replaced too."""
    with path.open("rb") as file:
        start = file.read(4096)
    header, _, packed = start.partition(b"manifest.json")
    if not header.startswith(b"PK") or len(header) != _ZIP_HEADER_BYTES:
        return False
    with suppress(zlib.error):
        packed = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, 100)
    return f'"format": "{FORMAT}"'.encode() in packed[:100]


def read_model(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `qbench fit`.")
    try:
        with zipfile.ZipFile(path) as file:
            manifest = json.loads(file.read("manifest.json"))
            if manifest["format"] != FORMAT or file.testzip() is not None:
                raise ValueError
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} is from qbench {manifest['qbench_version']}. Upgrade to read it."
                )
            return _unpacked(manifest["content"], file, manifest["format_version"], {})
    except InputError:
        raise
    except (*DAMAGE, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not a qbench model, or it is damaged or cut short. Copy it again, or make "
            "a new one with `qbench fit`."
        ) from None


def _packed(value: Any, written: _Written) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        return {"array": written.setdefault(id(value), (len(written), value))[0]}
    if isinstance(value, list):
        return [_packed(item, written) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _packed(list(value), written)}
    if isinstance(value, dict):
        return {"dict": {key: _packed(item, written) for key, item in value.items()}}
    if type(value) in AGGREGATIONS.values():
        return {"aggregation": value.name, "settings": value.model_dump()}
    if id(value) in written:
        return {"same": written[id(value)][0]}
    for tag, cls in STORABLE.items():
        if type(value) is cls:
            number = written.setdefault(id(value), (len(written), value))[0]
            packed = {
                field.name: _packed(getattr(value, field.name), written) for field in fields(cls)
            }
            return {"class": tag, "fields": packed, "number": number}
    raise InputError(
        f"A model file holds no Python objects, so this model ({type(value).__name__}) cannot be "
        "saved. Built-in methods with text or number labels can."
    )


def _unpacked(value: Any, file: zipfile.ZipFile, version: int, parts: dict[int, object]) -> Any:
    if isinstance(value, list):
        return [_unpacked(item, file, version, parts) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with file.open(f"{value['array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if "tuple" in value:
        return tuple(_unpacked(value["tuple"], file, version, parts))
    if "dict" in value:
        return {key: _unpacked(item, file, version, parts) for key, item in value["dict"].items()}
    if "aggregation" in value:
        return AGGREGATIONS[value["aggregation"]].of(value["settings"])
    if "same" in value:
        return parts[value["same"]]
    tag, stored = value["class"], _unpacked({"dict": value["fields"]}, file, version, parts)
    if version == 1 and tag in MIGRATIONS:
        return MIGRATIONS[tag](stored)
    parts[value.get("number", -1)] = part = _upgraded(tag, stored)
    return part


def saved_by(path: Path) -> str | None:
    """The version of qbench that wrote it; None if it is no model."""
    with suppress(*DAMAGE, TypeError, ValueError), zipfile.ZipFile(path) as file:
        return str(json.loads(file.read("manifest.json"))["qbench_version"])
    return None
