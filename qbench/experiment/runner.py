"""Run a plan's unfinished cells, store each as it ends, and go on past failures."""

import threading
from collections import defaultdict, deque
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Protocol

from filelock import FileLock, Timeout

from qbench.base.documents import text_of
from qbench.experiment.cells import Cell, Epoch, Event, Failed, Finished, Job, Notice
from qbench.experiment.executors import Executor, WorkerLost
from qbench.experiment.plan import Plan
from qbench.experiment.store import is_finished, write_table
from qbench.methods.encoders import ENCODERS, Encoder

_TYPICAL_WORDS = 10  # in the texts for which an encoder's `typical_seconds` holds
_TRIES = 3  # of a job whose worker dies
_SHARING = Notice("note", "Another run in this folder has some cells in hand.")


class Watcher(Protocol):
    """Is told how a run goes, to show its progress."""

    def job_started(self, job: Job) -> None: ...
    def job_ended(self, job: Job, seconds_left: float | None) -> None: ...
    def cell_ended(self, cell: Cell, outcome: Finished | Failed) -> None: ...
    def heard(self, event: Epoch | Notice) -> None: ...


@dataclass(frozen=True)
class Failure:
    cell: Cell
    cause: str
    is_bad_input: bool


def pending_jobs(plan: Plan, out: Path, device: str | None, force: bool) -> list[Job]:
    """The unfinished cells, grouped by the training that they share, cheapest first."""
    groups: dict[str, list[Cell]] = {}
    for cell in plan.cells:
        if force or not is_finished(cell.path(out)):
            groups.setdefault(cell.job_id, []).append(cell)
    checkpoints = out.resolve() / "_checkpoints"
    jobs = [Job(tuple(cells), plan.plugins, device, checkpoints) for cells in groups.values()]
    return sorted(jobs, key=guessed_seconds)


class Runner:
    """Hands jobs to an executor's slots, with one thread for each slot.

    Several runs may share a results folder, since a job is locked while it runs.
    """

    def __init__(self, out: Path, executor: Executor, watcher: Watcher, force: bool) -> None:
        self._out = out
        self._executor = executor
        self._watcher = watcher
        self._force = force
        self._failures: list[Failure] = []
        self._stopping = threading.Event()
        self._bookkeeping = threading.Lock()

    def run(self, jobs: list[Job]) -> list[Failure]:
        """Run the jobs in order, and return the cells that failed."""
        self._queue = deque(jobs)
        self._forecast = Forecast(jobs)
        self._began = monotonic()
        self._worked = 0.0
        (self._out / "_locks").mkdir(parents=True, exist_ok=True)
        slots = min(self._executor.slots, len(jobs))
        with ThreadPoolExecutor(slots) as pool:
            try:
                if slots == 1:  # in this thread, where Ctrl-C arrives
                    self._serve(0)
                else:
                    served = [pool.submit(self._serve, slot) for slot in range(slots)]
                    for future in wait(served, return_when=FIRST_EXCEPTION).done:
                        future.result()
            finally:
                self._stopping.set()
                self._executor.close()
        return self._failures

    def _serve(self, slot: int) -> None:
        """Take jobs from the queue until it is empty. One that another run holds goes last."""
        while not self._stopping.is_set():
            try:
                job = self._queue.popleft()
            except IndexError:
                return
            # The system releases this lock when its process dies, so a kill leaves nothing stale.
            try:
                held = FileLock(self._out / "_locks" / job.id).acquire(timeout=0.2)
            except Timeout:
                self._watcher.heard(_SHARING)
                self._queue.append(job)
                continue
            with held:
                self._complete(slot, job)

    def _complete(self, slot: int, job: Job) -> None:
        """Run a job's unfinished cells. If the worker dies, try those that are left again."""
        left = {c.id: c for c in job.cells if self._force or not is_finished(c.path(self._out))}
        started = monotonic()
        had_work = bool(left)
        if self._force and job.checkpoints:
            (job.checkpoints / f"{job.id}.npz").unlink(missing_ok=True)

        def handle(event: Event) -> None:
            if isinstance(event, Epoch | Notice):
                self._watcher.heard(event)
                return
            cell = left.pop(event.cell_id)
            if isinstance(event, Finished):
                write_table(event.table, cell.path(self._out))
            else:
                self._failures.append(Failure(cell, event.cause, event.is_bad_input))
            self._watcher.cell_ended(cell, event)

        self._watcher.job_started(job)
        for _ in range(_TRIES):
            if not left or self._stopping.is_set():
                break
            try:
                self._executor.run(slot, replace(job, cells=tuple(left.values())), handle)
            except WorkerLost:
                if not self._stopping.is_set():
                    handle(Notice("warning", f"A worker died during {job.cells[0].title}."))
        if not self._stopping.is_set():
            cause = f"Its worker died {_TRIES} times; memory may be short."
            for cell_id in list(left):
                handle(Failed(cell_id, cause, is_bad_input=False))
        seconds = monotonic() - started if had_work else None
        self._watcher.job_ended(job, self._time_left(job, seconds))

    def _time_left(self, job: Job, seconds: float | None) -> float | None:
        """Record a job's time, and forecast the rest at the parallelism seen so far."""
        with self._bookkeeping:
            self._forecast.record(job, seconds)
            self._worked += seconds or 0
            work = self._forecast.seconds_left()
            return work and work / max(1, self._worked / (monotonic() - self._began))


def guessed_seconds(job: Job) -> float:
    """A rough cost, from the encoder, the share of rows that train, and the texts' length."""
    cell = job.cells[0]
    train = cell.split.dataset.train
    size = cell.split.train_size or 1.0
    share = size if isinstance(size, float) else size / len(train.labels)
    length = 1.0
    if cell.encoder == "lstm":
        some = text_of(train.documents)[:: max(1, len(train.labels) // 200)]
        length = sum(min(text.count(" ") + 1, 256) for text in some) / len(some) / _TYPICAL_WORDS
    return ENCODERS.get(cell.encoder or "", Encoder).typical_seconds * length * (0.5 + share / 2)


class Forecast:
    """Scales the guesses by what jobs of the same method, encoder and data really took."""

    def __init__(self, jobs: list[Job]) -> None:
        self._left = {job.id: (_kind(job), guessed_seconds(job)) for job in jobs}
        self._ratios: dict[object, list[float]] = defaultdict(list)

    def record(self, job: Job, seconds: float | None) -> None:
        """A job is over; `seconds` is None if it did no work."""
        kind, guess = self._left.pop(job.id)
        if seconds is not None:
            for key in (kind, None):
                self._ratios[key].append(seconds / guess)

    def seconds_left(self) -> float | None:
        """Of work, whatever the number of workers; None until a job has been timed."""
        if not self._ratios[None]:
            return None
        ratios = {key: sum(seen) / len(seen) for key, seen in self._ratios.items() if seen}
        return sum(guess * ratios.get(kind, ratios[None]) for kind, guess in self._left.values())


def _kind(job: Job) -> object:
    cell = job.cells[0]
    return cell.method, cell.encoder, cell.split.dataset.name
