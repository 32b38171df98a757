"""Carry out one job: fit, encode the pool once, estimate every sample and score it."""

import json
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa

from qbench import metrics
from qbench.base.disk import cache_folder
from qbench.base.notices import InputError, TrainingError, listening
from qbench.base.runtime import device_name, using_device
from qbench.base.threads import one_thread
from qbench.experiment.cells import Cell, Epoch, Event, Failed, Finished, Job, Notice, Split
from qbench.experiment.store import cell_table
from qbench.features.corpus import cached_tokens
from qbench.methods.contracts import EncodedRows
from qbench.methods.fitting import Bagging, fit
from qbench.methods.pipeline import Pipeline
from qbench.methods.plugins.estimators import Encoding
from qbench.methods.plugins.loading import described, load_plugins
from qbench.methods.registry import method_named
from qbench.methods.tasks import OnEpoch, Task, WorkCache
from qbench.sampling.protocols import Drawn, Protocol, protocol_named
from qbench.sampling.samples import class_shares
from qbench.sampling.splits import of_known_rows
from qbench.uncertainty.choosing import bounds_of
from qbench.uncertainty.contracts import Estimated


def run_job(job: Job, emit: Callable[[Event], None]) -> None:
    """Emit one Finished or Failed for each cell."""
    split = job.cells[0].split
    checkpoint = _checkpoint_of(job)
    work = _Work(split, checkpoint, lambda *progress: emit(Epoch(job.id, *progress)))
    with (
        listening(lambda level, message: emit(Notice(level, f"{split.dataset.name}: {message}"))),
        cached_tokens(),
        one_thread("blas"),
    ):
        for cell in job.cells:
            try:
                with using_device(job.device):
                    if cell is job.cells[0]:
                        load_plugins(job.plugins)
                    outcome: Event = Finished(cell.id, work.result(cell))
            except (InputError, TrainingError) as error:
                outcome = Failed(cell.id, str(error), isinstance(error, InputError))
            except Exception as error:  # one cell's failure must not end the grid
                cause = described(error) if job.plugins else f"{type(error).__name__}: {error}"
                outcome = Failed(cell.id, cause, False)
            emit(outcome)
    if checkpoint:
        checkpoint.unlink(missing_ok=True)


def _checkpoint_of(job: Job) -> Path | None:
    """None on a worker that cannot write its cache, where an interrupted training starts again."""
    try:
        return (job.checkpoints or cache_folder("checkpoints")) / f"{job.id}.npz"
    except OSError:
        return None


class _Work:
    """One job's data, and the fits and encodings that its cells share."""

    def __init__(self, split: Split, checkpoint: Path | None, on_epoch: OnEpoch) -> None:
        train_rows, test_rows = split.rows()
        labelled = split.dataset.train
        self.train = labelled.take(train_rows)._replace(labels=split.training_labels())
        self.test = split.dataset.test if test_rows is None else labelled.take(test_rows)
        self.checkpoint = checkpoint
        self.on_epoch = on_epoch
        self.cache = WorkCache()

    def result(self, cell: Cell) -> pa.Table:
        """Fit, estimate the protocol's samples, and return one row for each sample."""
        split = cell.split
        dataset = cell.split.dataset
        cache = self.cache
        holds_bags_out = bool(cell.bags) and cell.intervals
        fitting = (
            cell.method,
            *cell.settings.items(),
            json.dumps([cell.tune, cell.tune_for, holds_bags_out]),
        )
        model, fit_seconds = cache.timed(lambda: cache.once(fitting, lambda: self._fit(cell)))
        protocol = protocol_named(cell.protocol)
        drawn = self._drawn(cell, protocol)
        pool, labels, true, size, shift, batches, groups = drawn
        encoding = (id(model.representation), id(model.sketch), id(pool))
        rows, encode_seconds = cache.timed(lambda: cache.once(encoding, lambda: model.encode(pool)))
        started = perf_counter()
        batches = list(batches) if cell.intervals else batches
        prediction = model.predict(rows, batches, size if protocol.takes_whole_groups else None)
        estimated = prediction.shares
        predict_seconds = encode_seconds + perf_counter() - started
        if not np.isfinite(estimated).all():
            raise TrainingError("The model's estimates are not finite: training diverged.")
        by_sample = {
            "shift": shift,
            "sample_size": size,
            "true": true,
            "estimated": estimated,
            "mae": metrics.mae(true, estimated),
            "rmae": metrics.rmae(true, estimated, size),
            "kld": metrics.kld(true, estimated, size),
        }
        if dataset.ordered:
            by_sample["nmd"] = metrics.nmd(true, estimated)
        if groups is not None:
            by_sample["group"] = groups
        if cell.intervals:
            found = Estimated(model, rows, list(batches), prediction, size, split.seed)
            if (bounds := bounds_of(found, cell.uncertainty, 0.95)) is not None:
                by_sample["lower"], by_sample["upper"] = bounds
        aggregations = {each.name: each.model_dump() for each in model.aggregations}
        origin = {
            "flags": cell.source,
            "train_shares": class_shares(self.train.labels, len(split.classes)).round(5).tolist(),
            "own_classifier": isinstance(model.representation, Encoding),
        }
        named = ("method", "encoder", "params", "preset", "protocol", "bag_size")
        constants = {name: getattr(cell, name) for name in named} | {
            "cell_id": cell.id,
            "dataset": dataset.name,
            "dataset_fingerprint": dataset.fingerprint,
            "data_note": dataset.note,
            "classes": split.classes,
            "train_size": len(self.train.labels),
            "seed": split.seed,
            "fold": split.fold,
            "accuracy": _accuracy(model, rows, labels),
            "tuplet_size": cell.settings.get("tuplet_size"),
            "fit_seconds": fit_seconds,
            "predict_seconds": predict_seconds,
            "device": device_name(),
            "tuned": json.dumps(aggregations | ({"tune": model.tuned} if model.tuned else {})),
            "origin": json.dumps(origin),
        }
        return cell_table(constants, by_sample)

    def _drawn(self, cell: Cell, protocol: Protocol) -> Drawn:
        split = cell.split
        size = cell.sample_size
        repeats = cell.repeats
        if protocol.version(split.dataset, size, repeats) != cell.protocol_version:
            raise InputError("The protocol is not the one that the run was planned with.")
        drawn = protocol.draw(split.dataset, self.test, split.seed, size, repeats)
        drawn = drawn if split.hidden is None else of_known_rows(drawn, split.hidden)
        if not len(drawn.shares):
            raise InputError("Every sample holds the hidden class alone. Hide another.")
        return drawn

    def _fit(self, cell: Cell) -> Pipeline:
        # A cell crosses processes as plain data, so its parts are made here, once for a fit.
        parts = method_named(cell.method).parts(cell.encoder, cell.settings)
        if parts.version(self.train.documents) != cell.version:
            raise InputError(
                "The pretrained model or the plugin is not the one that the run was planned with. "
                "Give every worker the same files, and run again."
            )
        task = Task(
            documents=self.train.documents,
            labels=self.train.labels,
            groups=self.train.groups,
            ordered=cell.split.dataset.ordered,
            n_classes=len(cell.split.classes),
            seed=cell.split.seed,
            cache=self.cache,
            on_epoch=self.on_epoch,
            checkpoint=self.checkpoint,
            tune_for=cell.tune_for,
            development=cell.split.development,
        )
        bagging = Bagging(cell.bag_size or 0, cell.bags or "")
        return fit(parts, task, cell.tune, bagging, holds_bags_out=cell.intervals)


def _accuracy(model: Pipeline, rows: EncodedRows, labels: np.ndarray | None) -> float | None:
    """On the rows of known classes."""
    if labels is None or (predicted := model.label(rows)) is None:
        return None
    return float((predicted == labels)[labels >= 0].mean())
