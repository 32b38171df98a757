"""The sweeps: each is a grid with one axis of many values."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qbench.base.notices import InputError, unknown
from qbench.experiment.spec import Spec, parsed_settings, specs_of
from qbench.methods.encoders import Lstm, WordSum

_LLP_SETS = "basehock,pcmac,arcene,prostate,leukemia,colon,heart,dna,vote"


@dataclass(frozen=True)
class Sweep:
    axis: str  # the result column, and the field of Spec that --values fills
    grid: dict[str, Any]  # as a suite's keys
    quick: dict[str, Any] = field(default_factory=dict)  # what --preset quick changes in it


SWEEPS = {
    "tuplet-size": Sweep(
        "tuplet_size",
        {
            "method": "dqn-r-nn,dqn-z-nn",
            "dataset": "imdb,agnews",
            # The sizes that the verdict on Figure 7 compares. The suite figure7 has all eight.
            "tuplet_multiple": [1, 8, 32, 128],
        },
    ),
    "train-size": Sweep(
        "train_size",
        {
            "method": "acc,pacc,ha,readme,dqn-z-nn",
            "dataset": "imdb,agnews",
            "train_size": [k / 10 for k in range(1, 11)],
        },
        {"train_size": [0.1, 0.25, 0.5, 1.0]},
    ),
    "sample-size": Sweep(
        "sample_size",
        {
            "method": "cc,pacc,emq-bcts,readme,dqn-z-nn",
            "dataset": "imdb,agnews",
            "sample_size": [10, 25, 50, 100, 250, 500, 1000, 2500],
        },
    ),
    "label-noise": Sweep(
        "label_noise",
        {
            "method": "cc,pcc,pacc,emq-bcts,kdey",
            "dataset": "imdb,agnews",
            "encoder": "tfidf,linear",
            "label_noise": [0, 0.05, 0.1, 0.2, 0.3],
        },
    ),
    "bag-size": Sweep(
        "bag_size",
        {
            "method": "llp-count,llp-rf,llp-rf-warm,meanmap,invcal,psvm,dllp,forest",
            "dataset": _LLP_SETS,
            "bag_size": [2, 4, 8, 16, 32, 64],
        },
        {"dataset": "basehock,heart,dna", "folds": 2},
    ),
}


def sweep_specs(
    name: str, values: str | None, flags: dict[str, Any], suite: Path | None
) -> list[Spec]:
    """A sweep's grids. `values` replaces its axis, and the suite and flags override the rest."""
    if name not in SWEEPS:
        raise unknown("sweep", name, SWEEPS)
    sweep = SWEEPS[name]
    grid = sweep.grid | (sweep.quick if flags.get("preset") == "quick" else {})
    if sweep.axis in parsed_settings(flags.get("set")):
        raise InputError(f"This sweep varies {sweep.axis}. Give its sizes with --values.")
    if values is None:
        return specs_of(flags, suite, grid)
    if sweep.axis != "tuplet_size":
        return specs_of(flags | {sweep.axis: values}, suite, grid)
    # Explicit tuplet sizes count documents, where the default ones are multiples of the classes.
    plain = grid | {"tuplet_multiple": ()}
    chosen = parsed_settings(flags.get("set"))
    sized = [flags | {"set": chosen | {"tuplet_size": size}} for size in values.split(",")]
    return [spec for layer in sized for spec in specs_of(layer, suite, plain)]


def without_lstm(spec: Spec) -> Spec:
    """Keep the LSTM from being the default, unless a preset or a setting is meant for it."""
    lstm_only = Lstm.model_fields.keys() - WordSum.model_fields.keys()
    is_meant = spec.preset == "paper" or lstm_only & {*spec.set, *spec.tune}
    return spec if is_meant else spec.model_copy(update={"avoids_lstm": True})
