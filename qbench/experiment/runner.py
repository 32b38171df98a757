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

_TYPICAL_WORDS = 10


def guessed_seconds(job: Job) -> float:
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


_TRIES = 3
_SHARING = Notice("note", "Another run in this folder has some cells in hand.")


class Watcher(Protocol):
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
    def __init__(self, out: Path, executor: Executor, watcher: Watcher, force: bool) -> None:
        self._out, self._executor, self._watcher, self._force = out, executor, watcher, force
        self._failures: list[Failure] = []
        self._stopping, self._bookkeeping = threading.Event(), threading.Lock()

    def run(self, jobs: list[Job]) -> list[Failure]:
        self._queue, self._forecast = deque(jobs), Forecast(jobs)
        self._began, self._worked = monotonic(), 0.0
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
        left = {c.id: c for c in job.cells if self._force or not is_finished(c.path(self._out))}
        started, had_work = monotonic(), bool(left)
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
        for cell_id in [] if self._stopping.is_set() else list(left):
            handle(Failed(cell_id, f"Its worker died {_TRIES} times; memory may be short.", False))
        seconds = monotonic() - started if had_work else None
        self._watcher.job_ended(job, self._time_left(job, seconds))

    def _time_left(self, job: Job, seconds: float | None) -> float | None:
        with self._bookkeeping:
            self._forecast.record(job, seconds)
            self._worked += seconds or 0
            work = self._forecast.seconds_left()
            return work and work / max(1, self._worked / (monotonic() - self._began))
