"""What to run: a grid, from flags or from a TOML suite."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from qbench.notices import InputError, unknown
from qbench.sampling.protocols import PROTOCOLS

BAG_KINDS = ("random", "skewed", "clustered")
_MAX_SEED = 2**31 - 2


@dataclass(frozen=True)
class Spec:
    """The product of its tuples. Field names are the flags' and a suite's keys."""

    method: tuple[str, ...] = ()
    dataset: tuple[str, ...] = ()
    encoder: tuple[str | None, ...] = (None,)
    protocol: tuple[str | None, ...] = (None,)  # paper, or lequa where the data has samples
    sample_size: tuple[int | None, ...] = (None,)
    train_size: tuple[int | float | None, ...] = (None,)  # an int is rows, a float a share
    bag_size: tuple[int, ...] = (16,)
    tuplet_multiple: tuple[int | None, ...] = (None,)  # tuplet sizes, in multiples of the classes
    repeats: int | None = None
    seed: int = 0
    seeds: int = 1
    bags: str = "random"
    folds: int | None = None
    set: dict[str, Any] = field(default_factory=dict)
    preset: str | None = None
    intervals: bool = False
    plugin: tuple[str, ...] = ()
    text_column: str | None = None
    label_column: str | None = None

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Spec":
        """Check and convert values as a command line or TOML gives them."""
        defaults = vars(cls())
        for name in values.keys() - defaults.keys():
            raise unknown("suite key", name, defaults)
        spec = cls(
            **{name: _converted(name, value, defaults[name]) for name, value in values.items()}
        )
        if not spec.method or not spec.dataset:
            raise InputError(
                "Name a method and a data set, as in: qbench run --method dqn-z-nn --dataset digits"
            )
        if spec.seed + spec.seeds > _MAX_SEED:
            raise InputError(f"Seeds must stay below {_MAX_SEED:,}.")
        return spec


def specs_of(
    flags: dict[str, Any], suite: Path | None, base: dict[str, Any] | None = None
) -> list[Spec]:
    """One grid for each [[run]] of the suite. Flags override the suite, which overrides `base`."""
    shared = _read_suite(suite) if suite else {}
    runs = shared.pop("run", None) or [{}]
    if not isinstance(runs, list) or not all(isinstance(run, dict) for run in runs):
        raise InputError(f"In {suite}, write each grid as a [[run]] table, with double brackets.")
    specs = []
    for run in runs:
        layers = [base or {}, *(_anchored(layer, suite) for layer in (shared, run)), flags]
        merged = {name: value for layer in layers for name, value in layer.items()}
        merged["set"] = {
            k: v for layer in layers for k, v in parsed_settings(layer.get("set")).items()
        }
        specs.append(Spec.of(merged))
    return specs


def parsed_settings(given: Any) -> dict[str, Any]:
    """From a table, or from strings of the form key=value."""
    pairs = [str(item).partition("=") for item in _as_list(given or [])]
    if isinstance(given, dict):
        pairs = [(name, "=", value) for name, value in given.items()]
    settings: dict[str, Any] = {}
    for written, sign, value in pairs:
        if not sign:
            raise InputError(f"--set takes key=value, as in --set epochs=20, not {written!r}.")
        name, value = (
            written.strip().replace("-", "_"),
            value.strip() if isinstance(value, str) else value,
        )
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} is set twice, to {settings[name]} and {value}. Set it once.")
    return settings


def _read_suite(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the suite {path}: {error}.") from None


def _anchored(layer: dict[str, Any], suite: Path | None) -> dict[str, Any]:
    """A suite's keys as field names, and its paths as seen from the suite's own folder."""
    plural = {f"{f.name}s": f.name for f in fields(Spec) if f.name not in ("seed", "set")}
    named = {key.replace("-", "_"): value for key, value in layer.items()}
    named = {plural.get(key, key): value for key, value in named.items()}
    for key in named.keys() & {"plugin", "dataset"}:
        beside = [(item, (suite or Path()).parent / str(item)) for item in _as_list(named[key])]
        named[key] = [
            str(path) if path.is_file() or ("/" in str(item) and path.exists()) else item
            for item, path in beside
        ]
    return named


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _converted(name: str, value: Any, default: Any) -> Any:
    if not isinstance(default, tuple):
        return _one(name, value)
    items: list[Any] = []
    for item in _as_list(value):
        is_path = name in ("dataset", "plugin") and Path(str(item)).exists()
        items += [item] if is_path or not isinstance(item, str) else map(str.strip, item.split(","))
    return tuple(dict.fromkeys(_one(name, item) for item in items if item != "")) or default


def _one(name: str, value: Any) -> Any:
    flag = "--" + name.replace("_", "-")
    if name in ("protocol", "bags"):
        known = PROTOCOLS if name == "protocol" else BAG_KINDS
        if str(value) not in known:
            raise unknown("protocol" if name == "protocol" else "kind of bag", str(value), known)
    if name == "train_size" and "." in str(value):
        try:
            share = float(value)
        except ValueError:
            share = 0
        if not 0 < share <= 1:
            raise InputError(f"{flag} with a decimal point is a share up to 1.0, not {value!r}.")
        return None if share == 1 else share
    if name in _LEAST:
        if not str(value).isdecimal() or int(value) < _LEAST[name]:
            raise InputError(
                f"{flag} must be a whole number from {_LEAST[name]} up, not {value!r}."
            )
        return int(value)
    if name == "intervals" and not isinstance(value, bool):
        raise InputError(f"intervals must be true or false, not {value!r}.")
    return value if name in ("set", "intervals") else str(value)


_LEAST = dict.fromkeys(
    ("sample_size", "train_size", "bag_size", "tuplet_multiple", "repeats", "seeds"), 1
)
_LEAST |= {"seed": 0, "folds": 2}
