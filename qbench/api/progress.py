"""Progress: live bars on a terminal, and an occasional line in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from time import monotonic

from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from qbench.base.console import stderr_console, to_stderr
from qbench.base.notices import tell
from qbench.experiment.cells import Cell, Epoch, Failed, Finished, Job, Notice
from qbench.methods.registry import method_named
from qbench.reporting.names import duration

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def bars() -> Iterator[Progress]:
    name = TextColumn(
        "{task.description}", markup=False, table_column=Column(max_width=30, no_wrap=True)
    )
    status = TextColumn("{task.fields[status]}", markup=False)
    disable = not stderr_console().is_terminal
    with Progress(
        name, BarColumn(12), status, console=stderr_console(), transient=True, disable=disable
    ) as shown:
        yield shown


class TrainingBar:
    """Appears at a training's first epoch."""

    def __init__(self, shown: Progress, method: str, where: str = "") -> None:
        self._shown = shown
        self._name = method + where
        self._measure = method_named(method).learners[-1].measure
        self._task: TaskID | None = None
        self._first = (0.0, 0)
        self._logged_at = monotonic()

    def __call__(self, done: int, total: int, error: float) -> None:
        status = f"epoch {done}/{total}, {self._measure} {error:.4f}"
        now = monotonic()
        if self._task is None:  # timed from here, since the first epoch includes compiling
            self._task = self._shown.add_task(self._name, status="")
            self._first = (now, done)
        elif done > self._first[1]:
            pace = (now - self._first[0]) / (done - self._first[1])
            status += f", {duration(pace * (total - done))} left"
        self._shown.update(self._task, completed=done, total=total, status=status)
        if self._shown.disable and now - self._logged_at > _SECONDS_BETWEEN_LINES:
            self._logged_at = now
            to_stderr(f"{self._name}: {status}")

    def close(self) -> None:
        if self._task is not None:
            self._shown.remove_task(self._task)


class GridWatcher:
    def __init__(self, shown: Progress, cells: int) -> None:
        self._shown = shown
        self._total = cells
        self._done = 0
        self._left = ""
        self._task = shown.add_task("cells", total=cells, status=f"0/{cells}", visible=cells > 1)
        self._trainings: dict[str, TrainingBar] = {}
        self._context = copy_context()  # the runner's threads do not inherit the listener

    def job_started(self, job: Job) -> None:
        cell = job.cells[0]
        where = f" on {cell.split.dataset.name}"
        self._trainings[job.id] = TrainingBar(self._shown, cell.method, where)

    def job_ended(self, job: Job, seconds_left: float | None) -> None:
        self._trainings.pop(job.id).close()
        self._left = f", about {duration(seconds_left)} left" if seconds_left else ""
        self._shown.update(self._task, status=f"{self._done}/{self._total}{self._left}")

    def cell_ended(self, cell: Cell, outcome: Finished | Failed) -> None:
        self._done += 1
        self._shown.advance(self._task)
        ending = "failed"
        if isinstance(outcome, Finished):
            first = outcome.table.slice(0, 1).to_pylist()[0]
            seconds = duration(first["fit_seconds"] + first["predict_seconds"])
            error = outcome.table["mae"].to_numpy().mean()
            ending = f"MAE {error:.4f} in {seconds} on {first['device']}"
        left = self._left if self._shown.disable and self._done < self._total else ""
        to_stderr(f"[{self._done}/{self._total}{left}] {cell.title}: {ending}")

    def heard(self, event: Epoch | Notice) -> None:
        if isinstance(event, Notice):
            self._context.copy().run(tell, *event)
        else:
            self._trainings[event.job_id](*event[1:])
