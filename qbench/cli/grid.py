"""What `run` and `sweep` share: print the plan, run it, and say what failed."""

from collections import Counter
from collections.abc import Callable

import typer

from qbench.base.notices import InputError, warn
from qbench.cli.options import Grid
from qbench.cli.output import show, to_stderr
from qbench.cli.progress import GridWatcher, bars
from qbench.experiment.cells import Job
from qbench.experiment.executors import check_device, executor_for
from qbench.experiment.plan import Plan, make_plan
from qbench.experiment.runner import Failure, Runner, pending_jobs
from qbench.experiment.spec import Spec
from qbench.files.outputs import check_writable
from qbench.reporting.results import Results
from qbench.store.files import read_results

_MOST_LINES = 12


def carry_out(specs: list[Spec], grid: Grid, present: Callable[[Results], None]) -> None:
    if grid.cluster and grid.jobs > 1:
        raise InputError("Give --jobs or --cluster, not both: a cluster's workers set its size.")
    check_writable(grid.out, is_folder=True)
    if not grid.cluster:
        check_device(grid.device)
    plan = make_plan(specs)
    jobs = pending_jobs(plan, grid.out, grid.device, grid.force)
    _print_plan(plan, jobs, grid)
    if grid.dry_run:
        return
    failures = _run(jobs, grid) if jobs else []
    failed = {failure.cell.id for failure in failures}
    stored = read_results(cell.path(grid.out) for cell in plan.cells if cell.id not in failed)
    if len(stored):
        present(Results.of(stored))
    if failures:
        _print_failures(failures)
        raise typer.Exit(2 if not len(stored) and all(f.is_bad_input for f in failures) else 1)


def _print_plan(plan: Plan, jobs: list[Job], grid: Grid) -> None:
    say: Callable[[str], None] = (lambda line: show(f"{line}\n")) if grid.dry_run else to_stderr
    pending = [cell for job in jobs for cell in job.cells]
    say(
        f"Plan: {_count(len(plan.cells), 'cell')}, {len(plan.cells) - len(pending)} finished, "
        f"{len(pending)} to run in {_count(len(jobs), 'training')}. Results: {grid.out}"
    )
    methods: dict[str, Counter[str]] = {}
    for cell in pending:
        where = ", ".join(filter(None, [cell.split.dataset.name, cell.encoder, cell.protocol]))
        methods.setdefault(where, Counter())[cell.method] += 1
    for where, counts in list(methods.items())[: None if grid.dry_run else _MOST_LINES]:
        say(f"  {where}: " + ", ".join(m if n == 1 else f"{m} ×{n}" for m, n in counts.items()))
    for reason in plan.skipped:
        warn(f"Skipped on {reason}")


def _run(jobs: list[Job], grid: Grid) -> list[Failure]:
    executor = executor_for(grid.jobs, grid.cluster)
    try:
        with bars() as shown:
            watcher = GridWatcher(shown, sum(len(job.cells) for job in jobs))
            return Runner(grid.out, executor, watcher, grid.force).run(jobs)
    except KeyboardInterrupt:
        to_stderr("Stopped. Finished cells are kept; the same command carries on.")
        raise typer.Exit(130) from None
    except OSError as error:
        raise OSError(f"{error}. Finished cells are kept; the same command carries on.") from None


def _print_failures(failures: list[Failure]) -> None:
    to_stderr(f"{_count(len(failures), 'cell')} failed; the same command tries again.", "error")
    titles: dict[str, list[str]] = {}
    for failure in failures:
        titles.setdefault(failure.cause, []).append(failure.cell.title)
    for cause, own in titles.items():
        to_stderr("".join(f"  {title}\n" for title in own) + f"    {cause}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
