"""Rough costs of jobs, to run the cheapest first and to tell the time left."""

from collections import defaultdict

from qbench.base.documents import text_of
from qbench.experiment.cells import Job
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
