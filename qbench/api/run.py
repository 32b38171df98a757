"""`qbench.run` and `qbench.sweep`: plan the cells, run the unfinished ones, and gather results."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from qbench.api.arguments import Data, File, Names, names_in, path_of, plain, several, sources_of
from qbench.api.progress import GridWatcher, bars
from qbench.base.disk import save
from qbench.base.notices import InputError, TrainingError, note, unknown, warn
from qbench.experiment.cells import Job
from qbench.experiment.executors import check_device, executor_for
from qbench.experiment.plan import Plan, make_plan
from qbench.experiment.runner import Failure, Runner, pending_jobs
from qbench.experiment.spec import Spec, specs_of
from qbench.experiment.store import DEFAULT_RESULTS, as_results, read_results, record_sources
from qbench.experiment.sweeps import SWEEPS, sweep_specs, without_lstm
from qbench.files.outputs import check_writable
from qbench.files.tables import Frame
from qbench.methods.registry import METHODS
from qbench.reporting.curves import curves_along
from qbench.reporting.results import Results

_MOST_LINES = 12  # of the plan, before a run; --dry-run prints them all
_RESUMING = "Finished cells are kept; the same command carries on."


class CellsFailed(TrainingError):
    """Some cells failed. `results` has the rows of those that finished."""

    def __init__(self, message: str, results: pd.DataFrame) -> None:
        super().__init__(message)
        self.results = results


def run(
    method: str | Sequence[str] | None = None,
    dataset: Data | list[Data] | None = None,
    *,
    out: File | None = DEFAULT_RESULTS,
    **flags: Any,
) -> pd.DataFrame:
    """Train methods, and score them on test samples under prior (label) shift or on real groups.

    With no method, data set or `config`, it runs the suite `starter`, which needs no download.

    Args:
        method: names or families, such as `["pacc", "dqn-*"]`; see `qbench list methods`.
        dataset: names from `qbench list datasets`, paths, or labelled DataFrames.
        out: the results folder, whose finished cells are not run again. None stores nothing.
        **flags: any other flag of `qbench run`, with a list where it repeats or takes commas:
            `protocol="upp"` (or `"app"`), `sample_size=[100, 500]`, `seeds=3`, `intervals=True`,
            `set={"epochs": 20}`, `tune={"c": [0.1, 10]}`, `jobs=2`, `config="standard"`. With
            `dry_run=True`, the result is the plan, in a column `plan`.

    Returns:
        A row for each cell and test sample, as stored in Parquet: `method`, `dataset`, `seed`, the
        `true` and `estimated` prevalences (classes,), `mae`, `rmae` (RAE), `kld` and more.

    Raises:
        RuntimeError: if some cells failed. Its `results` has the rows of the others.
    """
    if method is None and dataset is None and flags.get("config") is None:
        note(
            "With no method or data set named, this is the suite starter: DQN and the main "
            "baselines on generated data."
        )
        flags["config"] = "starter"
    return carry_out(specs_of, out, dataset, method=method, **flags)


def sweep(
    name: str, *, values: Names = None, out: File | None = DEFAULT_RESULTS, **flags: Any
) -> pd.DataFrame:
    """Run a benchmark at several values of one size, or of label noise.

    Args:
        name: `tuplet-size`, `train-size`, `sample-size`, `bag-size` or `label-noise`.
        values: the sizes to try, in place of the usual ones.
        out: the results folder, which also gets a plot under `_plots`. None stores nothing.
        **flags: as for `qbench.run`. They override the sweep's methods and data sets.

    Returns:
        The rows that `qbench.run` returns.
    """

    def make_specs(given: dict[str, object], suite: Path | None) -> list[Spec]:
        specs = sweep_specs(name, ",".join(names_in(values)) or None, given, suite)
        if name == "tuplet-size" and not flags.get("cluster"):
            from qbench.base.runtime import platform

            is_cpu = (flags.get("device") or platform()) == "cpu"
            return list(map(without_lstm, specs)) if is_cpu else specs
        if specs[0].preset != "quick":
            note(
                "A full sweep can take hours on a CPU. The cheapest cells run first, and you can "
                "stop and resume. --preset quick ends within about ten minutes."
            )
        return specs

    try:
        return _plotted(name, carry_out(make_specs, out, **flags), out)
    except CellsFailed as failed:
        _plotted(name, failed.results, out)
        raise


def _plotted(name: str, results: pd.DataFrame, out: File | None) -> pd.DataFrame:
    """Save a sweep's plot in the results folder, and pass its results on."""
    if out is not None and "mae" in results and len(results):
        from qbench.reporting.plots import curve_plot  # Matplotlib is slow to import

        stem = "-".join([name, *results["preset"].dropna()[:1]])
        if curves := curves_along(Results.of(as_results(results)), SWEEPS[name].axis, "mae", 1):
            save(Path(out, "_plots", f"{stem}.png"), curve_plot(curves))
        else:
            warn(f"None of these methods has a {name.replace('-', ' ')}; see `qbench report`.")
    return results


def carry_out(
    make_specs: Callable[[dict[str, object], Path | None], list[Spec]],
    out: File | None,
    dataset: Data | list[Data] | None = None,
    config: File | None = None,
    device: str | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    **flags: object,
) -> pd.DataFrame:
    """Plan the cells, run the unfinished ones, and read back the results of all.

    Args:
        make_specs: makes the grids from the given flags and the suite's path.
        out, dataset, config, device, jobs, cluster, dry_run, force: the flags of `qbench run` that
            say where and how to run, or that may hold DataFrames.
        **flags: the others, which are fields of `Spec`.
    """
    for name in flags.keys() - Spec.model_fields.keys():
        raise unknown("keyword", name, Spec.model_fields)
    given = {name: plain(value) for name, value in flags.items() if value is not None}
    names = []
    frames = {}
    for source, written in zip(sources_of(dataset), several(dataset), strict=True):
        if isinstance(source, Frame):
            frames[str(source)] = source
        names.append(str(source if isinstance(source, Frame) else written))
    if names:
        given["dataset"] = names
    specs = make_specs(given, path_of(config))
    if cluster and jobs > 1:
        raise InputError("Give --jobs or --cluster, not both: a cluster's workers set its size.")
    out = path_of(out)
    check_writable(out, is_folder=True)
    if not cluster:
        check_device(device)
    plan = make_plan(specs, frames)
    with TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        pending = pending_jobs(plan, folder, device, force)
        heading, *lines = _described(plan, pending, out)
        if not dry_run:
            for line in [heading, *lines[:_MOST_LINES]]:
                note(line)
        for reason in plan.skipped:
            warn(f"Skipped on {reason}")
        if dry_run:
            return pd.DataFrame({"plan": [heading, *lines]})
        methods = (METHODS[cell.method] for cell in plan.cells)
        record_sources(folder, {method.name: method.source for method in methods})
        failures = _run(pending, folder, jobs, cluster, force) if pending else []
        failed = {failure.cell.id for failure in failures}
        finished = [cell.path(folder) for cell in plan.cells if cell.id not in failed]
        results = read_results(finished).to_pandas()
    if failures and results.empty and all(failure.is_bad_input for failure in failures):
        raise InputError(_causes(failures))
    if failures:
        raise CellsFailed(_causes(failures), results)
    return results


def _described(plan: Plan, jobs: list[Job], out: Path | None) -> list[str]:
    """The plan in words: a heading, then the methods to run on each data set."""
    pending = [cell for job in jobs for cell in job.cells]
    methods: dict[str, Counter[str]] = {}
    for cell in pending:
        where = ", ".join(filter(None, [cell.split.dataset.name, cell.encoder, cell.protocol]))
        methods.setdefault(where, Counter())[cell.method] += 1
    return [
        f"Plan: {_count(len(plan.cells), 'cell')}, {len(plan.cells) - len(pending)} finished, "
        f"{len(pending)} to run in {_count(len(jobs), 'training')}. Results: {out or 'not stored'}",
        *(
            f"  {where}: " + ", ".join(m if n == 1 else f"{m} ×{n}" for m, n in counts.items())
            for where, counts in methods.items()
        ),
    ]


def _run(jobs: list[Job], out: Path, slots: int, cluster: str | None, force: bool) -> list[Failure]:
    executor = executor_for(slots, cluster, jobs[0].device)
    try:
        with bars() as shown:
            watcher = GridWatcher(shown, sum(len(job.cells) for job in jobs))
            return Runner(out, executor, watcher, force).run(jobs)
    except KeyboardInterrupt:
        note(f"Stopped. {_RESUMING}")
        raise
    except OSError as error:
        raise OSError(f"{error}. {_RESUMING}") from None


def _causes(failures: list[Failure]) -> str:
    """One message that lists the failed cells, grouped by cause."""
    titles: dict[str, str] = {}
    for failure in failures:
        titles[failure.cause] = f"{titles.get(failure.cause, '')}\n  {failure.cell.title}"
    causes = "".join(f"{cells}\n    {cause}" for cause, cells in titles.items())
    return f"{_count(len(failures), 'cell')} failed; the same command tries again.{causes}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
