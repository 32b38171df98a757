"""Expand grids into cells, and refuse or skip what cannot run, before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path

from qbench.base.documents import content_hash
from qbench.base.notices import InputError, note, unknown
from qbench.data.dataset import Dataset
from qbench.data.loading import check_dataset_name, dataset_of, expanded, load_dataset
from qbench.experiment.cells import Cell, Split
from qbench.experiment.spec import Spec
from qbench.features import pretrained
from qbench.files.labels import check_class_sizes, label_key
from qbench.files.tables import Frame
from qbench.files.values import rejoined
from qbench.methods import registry
from qbench.methods.dqn.variants import SampleDqn
from qbench.methods.method import GIVEN, Parts
from qbench.methods.plugins.loading import PluginFile, load_plugins
from qbench.methods.tuning import FOR_ORDERED_CLASSES, applying
from qbench.sampling.protocols import PROTOCOLS, Protocol, protocol_named
from qbench.uncertainty.choosing import check_suits

DEFAULT_FOLDS = 5
QUICK_ROWS = 10_000


@dataclass
class Plan:
    cells: list[Cell] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each reason once
    plugins: tuple[PluginFile, ...] = ()


def make_plan(specs: list[Spec], frames: Mapping[str, Frame] = {}) -> Plan:
    paths = dict.fromkeys(path for spec in specs for path in spec.plugin)
    plan = Plan(plugins=tuple(PluginFile.read(Path(path)) for path in paths))
    load_plugins(plan.plugins)
    for spec in specs:  # names first, since reading data can mean a download
        registry.methods_matching(spec.method)
        registry.check_choices(spec.encoder, spec.preset)
        for name in filter(None, spec.protocol):
            protocol_named(name)
        for name in (name for name in _datasets(spec) if name not in frames):
            check_dataset_name(name)
    if any(spec.tune_for for spec in specs) and not any(spec.tune for spec in specs):
        raise InputError("--tune-for names the error that --tune lowers. Give --tune too.")
    load = cache(load_dataset)
    for spec in specs:
        for name in _datasets(spec):
            whole = (
                dataset_of(frames[name], spec.asked) if name in frames else load(name, spec.asked)
            )
            for dataset in whole.by_label():
                shifts = product(_hidden(spec, dataset, plan.skipped), spec.label_noise)
                for hidden, noise in shifts:
                    split = Split(dataset, spec.seed, None, None, None, None, noise, hidden)
                    plan.cells += _cells(spec, split, spec.source(name), plan.skipped)
    plan.skipped = list(dict.fromkeys(plan.skipped))
    if not plan.cells:
        raise InputError("\n".join(plan.skipped))
    accepted = {name for cell in plan.cells for name in cell.settings}
    written = [name for spec in specs for name in (*spec.set, *spec.tune)]
    if for_others := {name for spec in specs for name in spec.for_others}:
        accepted |= for_others & registry.described_settings().keys()
    registry.check_setting_names(written, accepted)
    plan.cells = list({cell.id: cell for cell in plan.cells}.values())
    return plan


def _datasets(spec: Spec) -> list[str]:
    return [name for written in spec.dataset for name in expanded(written)]


def _hidden(spec: Spec, dataset: Dataset, skipped: list[str]) -> list[str | None]:
    """The classes to hide in turn, as the data spells them."""
    if spec.hide_class == (None,):
        return [None]
    if len(dataset.classes) < 3:
        skipped.append(f"{dataset.name}: --hide-class needs three classes, so that two are left.")
        return []
    spelled = {label_key(name): [name] for name in dataset.classes}
    spelled.setdefault("*", list(dataset.classes))
    names = dict.fromkeys(rejoined(spec.hide_class, dataset.classes, label_key))
    for name in (name for name in names if label_key(name) not in spelled):
        skipped.append(f"{dataset.name}: {unknown('class', name, dataset.classes)}")
    return [found for name in names for found in spelled.get(label_key(name), [])]


def _cells(spec: Spec, whole: Split, source: dict, skipped: list[str]) -> list[Cell]:
    """`whole` is the data with its noise and its hidden class, before any fold or subset."""
    dataset = whole.dataset
    if dataset.test is not None and spec.folds is not None:
        note(f"{dataset.name} has a fixed test split, so --folds does not apply to it.")
    variants = _variants(spec, whole, skipped)
    cells = []
    for train_size, name, sample_size in product(spec.train_size, spec.protocol, spec.sample_size):
        protocol = type(_protocol(name, dataset, spec.preset))(spec.replace)
        try:
            splits = _splits(spec, whole, train_size, protocol)
            pools = [split.test_labels() for split in splits if protocol.needs_test_rows]
            size = protocol.sample_size(dataset, pools, sample_size, spec.repeats)
            drawing = protocol.version(dataset, size, spec.repeats)
        except InputError as error:
            skipped.append(f"{dataset.name}: {error}")
            continue
        common: dict = {"protocol": protocol.name, "sample_size": size, "repeats": spec.repeats}
        common |= {"protocol_version": drawing, "preset": spec.preset, "source": source}
        for split in splits:
            documents = dataset.train.documents[split.rows()[0]]
            for variant, parts in variants:
                version = parts.version(documents)
                training = parts.training(documents)
                cells.append(Cell(split, version=version, training=training, **variant, **common))
    return cells


def _variants(spec: Spec, whole: Split, skipped: list[str]) -> list[tuple[dict, Parts]]:
    """The fields of a cell that describe its method, and the parts, for each that fits the data."""
    dataset = whole.dataset
    n_classes = len(whole.classes)
    variants = []
    encoders = (GIVEN,) if spec.asked.brings_classifier else spec.encoder
    for method, wanted in product(registry.methods_matching(spec.method), encoders):
        try:
            method.check_classes(n_classes)
            encoder = method.encoder_for(dataset.train.documents, wanted, spec.preset)
            if encoder == "lstm" and wanted is None and spec.avoids_lstm:
                encoder = "bag"
                note("With no accelerator, the encoder is bag. --encoder lstm is the paper's.")
            if encoder in ("pretrained", "transformer"):
                pretrained.require()
            if method.from_bags and spec.bags == "groups" and dataset.train.groups is None:
                raise InputError("--bags groups needs groups. Name them with --group-column.")
            if spec.tune_for in FOR_ORDERED_CLASSES and not dataset.ordered:
                raise InputError(f"--tune-for {spec.tune_for} is for classes that are --ordered.")
        except InputError as error:
            skipped.append(f"{dataset.name}: {error}")
            continue
        bag_sizes = spec.bag_size if method.from_bags and spec.bags != "groups" else (None,)
        defaults = method.parts(encoder, {}, spec.preset).settings
        for multiple, bag_size in product(spec.tuplet_multiple, bag_sizes):
            swept = {"tuplet_size": multiple * n_classes} if multiple else {}
            parts = method.parts(encoder, spec.set | swept, spec.preset)
            settings = parts.settings
            grid = applying(spec.tune, parts)
            fields = {
                "method": method.name,
                "encoder": encoder,
                "settings": settings,
                "tune": grid,
                "tune_for": spec.tune_for if grid else None,
                "bag_size": bag_size,
                "bags": spec.bags if method.from_bags else None,
                "changed": tuple(name for name in settings if settings[name] != defaults[name]),
            }
            for kind in spec.uncertainty:
                try:
                    fields["development"] = _trained_on(parts, whole)
                    check_suits(kind, method.name, parts, dataset.train.groups is not None)
                except InputError as error:
                    skipped.append(f"{dataset.name}: {error}")
                    continue
                intervals = {"intervals": spec.intervals or bool(kind), "uncertainty": kind}
                variants.append((fields | intervals, parts))
    return variants


def _trained_on(parts: Parts, whole: Split) -> str:
    """A hash of the development samples for a method that trains on them, or its refusal."""
    if not isinstance(parts.learner, SampleDqn):
        return ""
    dataset = whole.dataset
    given = whole.development
    parts.learner.check_data(
        dataset.train.groups, len(given.shares) if given else 0, dataset.ordered
    )
    return content_hash(*given) if given else ""


def _splits(
    spec: Spec, whole: Split, train_size: int | float | None, protocol: Protocol
) -> list[Split]:
    dataset = whole.dataset
    has_test_rows = dataset.test is not None or protocol.tests_on_training_rows
    folds = None if has_test_rows or not protocol.needs_test_rows else spec.folds or DEFAULT_FOLDS
    labels = dataset.train.labels
    if folds and dataset.train.groups is not None:
        count = len(set(dataset.train.groups))
        if count < (spec.folds or 2):
            raise InputError(f"{count} groups cannot be cut into {spec.folds or 2} folds.")
        folds = min(folds, count)
    if folds and folds > len(labels):
        raise InputError(f"{len(labels)} rows cannot be cut into {folds} folds.")
    limit = QUICK_ROWS if spec.preset == "quick" and len(labels) > QUICK_ROWS else None
    seeds = range(spec.seed, spec.seed + spec.seeds)
    pairs = product(seeds, range(folds) if folds else [None])
    sized = replace(whole, folds=folds, train_size=train_size, row_limit=limit)
    sized = replace(sized, holds_rows_out=protocol.tests_on_training_rows)
    splits = [replace(sized, seed=seed, fold=fold) for seed, fold in pairs]
    for split in splits:
        check_class_sizes(split.training_labels(), split.classes)
    return splits


def _protocol(name: str | None, dataset: Dataset, preset: str | None) -> Protocol:
    has_groups = (dataset.test or dataset.train).groups is not None
    usual = "lequa" if dataset.given else "groups" if has_groups else "paper"
    protocol = PROTOCOLS[name or usual]
    has_fixed_ranks = preset == "paper" and protocol.shifts_by_skew(len(dataset.classes))
    return PROTOCOLS["zipf-fixed"] if has_fixed_ranks else protocol
