"""What to run: a grid, from flags or from a TOML suite."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, ValidationInfo, create_model, field_validator

from qbench.base.checking import Validated
from qbench.base.notices import InputError, unknown, warn
from qbench.data.catalogue import DATASETS
from qbench.data.loading import expanded
from qbench.data.published import lacks_local_copy
from qbench.files.options import COLUMN_OPTIONS, Asked
from qbench.methods.registry import METHODS
from qbench.methods.tuning import checked_grid, checked_measure
from qbench.sampling.protocols import READING_GROUPS
from qbench.uncertainty.choosing import UNCERTAINTIES

SUITES = Path(__file__).parent / "suites"  # the published ones
BAG_KINDS = ("random", "skewed", "clustered", "groups")
_MAX_SEED = 2**31 - 2
# Their pieces are matched to the data's names later, and two names may share a piece.
_REJOINED = ("hide_class", *(key for key, field in COLUMN_OPTIONS.items() if field.is_list))

_COLUMN_KEYS: dict[str, Any] = {
    keyword: (field.type, field.default) for keyword, field in COLUMN_OPTIONS.items()
}
_WithColumnKeys: Any = create_model("_WithColumnKeys", __base__=Validated, **_COLUMN_KEYS)


class Spec(_WithColumnKeys):
    """A grid: the product of its tuples. It also has a field for each column option.

    The fields' names are those of the flags, and of a suite's keys.
    """

    method: tuple[str, ...] = ()
    dataset: tuple[str, ...] = ()
    encoder: tuple[str | None, ...] = (None,)
    protocol: tuple[str | None, ...] = (None,)  # paper, unless the data has samples or groups
    sample_size: tuple[PositiveInt | None, ...] = (None,)
    train_size: tuple[int | float | None, ...] = (None,)  # an int is rows, a float a share
    bag_size: tuple[PositiveInt, ...] = (16,)
    tuplet_multiple: tuple[PositiveInt | None, ...] = (None,)  # sizes, in multiples of the classes
    label_noise: tuple[Annotated[float, Field(ge=0, lt=1)], ...] = (0.0,)
    hide_class: tuple[str | None, ...] = (None,)  # one at a time; "*" is each
    uncertainty: tuple[str | None, ...] = (None,)
    repeats: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    seeds: PositiveInt = 1
    bags: str = "random"
    folds: Annotated[int, Field(ge=2)] | None = None
    set: dict[str, object] = Field(default_factory=dict)
    tune: dict[str, tuple[object, ...]] = Field(default_factory=dict)
    tune_for: str | None = None
    replace: bool = False
    avoids_lstm: bool = False  # where it would be the default
    for_others: tuple[str, ...] = ()  # a suite's settings, which the chosen methods may all lack
    preset: str | None = None
    intervals: bool = False
    plugin: tuple[str, ...] = ()

    @property
    def asked(self) -> Asked:
        """The column options. Groups are read only if they are named or the grid uses them."""
        asked = Asked.of({keyword: getattr(self, keyword) for keyword in COLUMN_OPTIONS})
        uses_groups = set(READING_GROUPS) & {*self.protocol, self.bags}
        return asked.with_groups() if asked.group_column is not None or uses_groups else asked

    def source(self, dataset: str) -> dict[str, object]:
        """What a suite needs, beyond a result's own columns, to run it again."""
        keys = {*COLUMN_OPTIONS, "plugin", "replace"}
        return {"dataset": dataset} | self.model_dump(include=keys, exclude_defaults=True)

    @classmethod
    def spelled(cls, field: str) -> str:
        return "--" + field.replace("_", "-")

    @field_validator("*", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object, info: ValidationInfo) -> object:
        name = str(info.field_name)
        if not isinstance(default := cls.model_fields[name].default, tuple):
            return str(value) if name.endswith("_column") else value
        items: list[object] = []
        for item in map(str, _as_list(value)):
            is_path = name in ("dataset", "plugin") and Path(item).exists()
            items += [item] if is_path else filter(None, map(str.strip, item.split(",")))
        values = map(_rows_or_share, items) if name == "train_size" else items
        return tuple(values if name in _REJOINED else dict.fromkeys(values)) or default

    @field_validator("tune_for")
    @classmethod
    def _known_measure(cls, name: str | None) -> str | None:
        return name and checked_measure(name)

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """Check and convert values as a command line or TOML gives them."""
        for key in values.keys() - cls.model_fields.keys():
            raise unknown("suite key", key, cls.model_fields)
        spec = super().of(values)
        for name in filter(None, spec.uncertainty):
            if name not in UNCERTAINTIES:
                raise unknown("uncertainty", name, UNCERTAINTIES)
        if spec.bags not in BAG_KINDS:
            raise unknown("kind of bag", spec.bags, BAG_KINDS)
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
    """One grid for each [[run]] of the suite. Flags override the suite, which overrides `base`.

    A method that the suite names is chosen instead: it stays in the runs that name it.
    """
    suite = suite_file(suite) if suite else None
    shared = _read_suite(suite) if suite else {}
    runs = shared.pop("run", None) or [{}]
    if not isinstance(runs, list) or not all(isinstance(run, dict) for run in runs):
        raise InputError(f"In {suite}, write each grid as a [[run]] table, with double brackets.")
    shared = _anchored(shared, suite)
    runs = [_anchored(run, suite) for run in runs]
    is_published = suite is not None and suite.resolve().parent == SUITES.resolve()
    chosen = _chosen(flags.get("method", ()), [shared | run for run in runs], is_published)
    specs = []
    for run, methods in zip(runs, chosen, strict=True):
        if any(chosen) and not methods:
            continue
        layers = [base or {}, shared, run, flags, {"method": methods} if methods else {}]
        merged: dict[str, Any] = {name: value for layer in layers for name, value in layer.items()}
        merged["set"] = _layered(layers, "set")
        merged["tune"] = checked_grid(_layered(layers, "tune"), merged["set"])
        if methods:
            merged["for_others"] = [n for k in ("set", "tune") for n in _layered([shared, run], k)]
        specs.append(Spec.of(merged))
    return _on_sets_at_hand(specs) if is_published and "dataset" not in flags else specs


def published_suites() -> dict[str, str]:
    """Each suite in the package, with the comment that its file starts with."""
    comments = {}
    for path in sorted(SUITES.glob("*.toml")):
        lines = takewhile(lambda line: line.startswith("#"), path.read_text("utf-8").splitlines())
        comments[path.stem] = " ".join(line.lstrip("# ") for line in lines) or f"See {path.name}"
    return comments


def suite_file(suite: Path) -> Path:
    """The file of this name, or else the published suite."""
    if suite.is_file() or suite.suffix or len(suite.parts) > 1:
        return suite
    if suite.name not in published_suites():
        raise unknown("suite", suite.name, published_suites(), "See `qbench list suites`.")
    return SUITES / f"{suite.name}.toml"


def _on_sets_at_hand(specs: list[Spec]) -> list[Spec]:
    """Leave out the data sets that cannot be downloaded and have no local copy."""
    named = [[name for written in spec.dataset for name in expanded(written)] for spec in specs]
    every = dict.fromkeys(name for names in named for name in names)
    absent = [name for name in every if name in DATASETS and lacks_local_copy(name)]
    if not absent or len(absent) == len(every):
        return specs
    warn(
        f"Left out, since they need a local copy: {', '.join(absent)}. To see how to make one, "
        "name the set with --dataset."
    )
    kept = [tuple(name for name in names if name not in absent) for names in named]
    pairs = zip(specs, kept, strict=True)
    return [spec.model_copy(update={"dataset": names}) for spec, names in pairs if names]


def _chosen(wanted: object, runs: list[dict[str, Any]], is_published: bool) -> list[list[str]]:
    """For each run, the wanted methods that it names, and those that no run names.

    In a published suite, a new method joins only the runs where it is like the others.
    """
    given = (wanted, *(run.get("method", ()) for run in runs))
    patterns, *written = (Spec.model_validate({"method": each}).method for each in given)
    named = [_expanded(each, METHODS) for each in written]
    in_suite = [name for names in named for name in names]
    chosen: list[list[str]] = [[] for _ in runs]
    for method in _expanded(patterns, in_suite):
        if method in in_suite:
            joined = [place for place, names in enumerate(named) if not names or method in names]
        else:
            joined = _runs_for(method, runs, named) if is_published else list(range(len(runs)))
        for place in joined:
            chosen[place].append(method)
    return chosen


def _runs_for(method: str, runs: list[dict[str, Any]], named: list[list[str]]) -> list[int]:
    """The runs with the encoder and settings of the first that has the method's family."""

    def family(name: str) -> str:
        if name in METHODS and METHODS[name].family != "plugin":
            return METHODS[name].family
        return "dqn" if name.startswith("dqn-") else "classifier"  # a plugin's pooling, or the rest

    def classifier(place: int) -> list[object]:
        return [runs[place].get(key) for key in ("encoder", "set", "tune")]

    places = list(range(len(runs)))
    for wanted in (family(method), "classifier"):
        if hosts := [place for place in places if wanted in map(family, named[place])]:
            return [place for place in hosts if classifier(place) == classifier(hosts[0])]
    return places


def _expanded(patterns: Iterable[str], known: Collection[str]) -> list[str]:
    """A pattern that matches none of `known` stays, for the plugins."""
    spelled = (p.lower() if p not in known and p.lower() in METHODS else p for p in patterns)
    return [name for p in spelled for name in [n for n in known if fnmatchcase(n, p)] or [p]]


def _layered(layers: list[dict[str, Any]], key: str) -> dict[str, Any]:
    parsed = (parsed_settings(layer.get(key), f"--{key}") for layer in layers)
    return {name: value for settings in parsed for name, value in settings.items()}


def parsed_settings(given: Any, flag: str = "--set") -> dict[str, Any]:
    """From a table, or from strings of the form key=value."""
    pairs = [str(item).partition("=") for item in _as_list(given or [])]
    if isinstance(given, dict):
        pairs = [(name, "=", value) for name, value in given.items()]
    settings: dict[str, Any] = {}
    for written, sign, value in pairs:
        if not sign:
            raise InputError(f"{flag} takes key=value, as in {flag} epochs=20, not {written!r}.")
        name = written.strip().replace("-", "_")
        value = value.strip() if isinstance(value, str) else value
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
    plural = {f"{name}s": name for name in Spec.model_fields if name not in ("seed", "set")}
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


def _rows_or_share(written: object) -> int | float | None:
    text = str(written)
    if text.isdecimal() and int(text):
        return int(text)
    if not (re.fullmatch(r"\d*\.\d*", text) and 0 < float("0" + text) <= 1):
        raise InputError(
            f"--train-size is a count of rows, or with a point a share up to 1.0, not {text!r}."
        )
    return None if float(text) == 1 else float(text)
