"""Which labelled rows train: stratified splits, wrong labels, and a class left out."""

from collections.abc import Iterator

import numpy as np

from qbench.sampling.protocols import Drawn
from qbench.sampling.samples import Batch, generator, largest_remainder

# A tenth of a small set says too little about a class, so up to a third of it is held out.
_WANTED_PER_CLASS = 20
_RUNS_A_FOLD = 4


def hold_out(labels: np.ndarray, seed: int, by: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows to fit on, and a tenth of each class (more of a small one) to validate on."""
    sizes = np.bincount(labels)
    floor = np.minimum(_WANTED_PER_CLASS, np.maximum(1, sizes // 3))
    wanted = np.maximum(sizes // 10, floor)[labels]
    if by == "runs":
        start = (generator(seed, "runs").random() * sizes).astype(int)[labels]
        place = (_ranks(np.argsort(labels, kind="stable"), labels) + start) % sizes[labels]
        # Of each of a few stretches of the class, the first rows.
        depth = place * _RUNS_A_FOLD % sizes[labels]
        held = _ranks(np.lexsort((depth, labels)), labels) < wanted
    else:
        held = _ranks(_shuffled_by_class(labels, seed, "hold out"), labels) < wanted
    return np.flatnonzero(~held), np.flatnonzero(held)


def fold_of_row(labels: np.ndarray, folds: int, seed: int, purpose: str) -> np.ndarray:
    """Deal each class's rows to the folds in turn; a class may be smaller than `folds`."""
    return np.argsort(_shuffled_by_class(labels, seed, purpose)) % folds


def fold_of_run(labels: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Deal runs of consecutive rows to the folds in turn.

    Neighbours in a file often share a source, such as one film's reviews. Shuffled folds then
    validate on familiar sources, which new data lacks. In a shuffled file the two are alike.

    The classes share the runs. If each had its own, a source's rows of one class would be validated
    by a model that knew the source only by its other classes, and so was biased against them. A
    class gets runs of its own only if the shared ones would not spread it over the folds.
    """
    start = generator(seed, "runs").random()

    def dealt(count: int, first_fold: int) -> np.ndarray:
        run = np.arange(count) * min(_RUNS_A_FOLD * folds, count) // count
        return np.roll((run + first_fold) % folds, int(start * count))

    fold = dealt(len(labels), 0)
    most_in_a_fold = (1 + 1 / folds) / 2  # halfway from an even part of a class to all of it
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        is_one_stretch = rows[-1] - rows[0] < len(rows)  # as in a file that is sorted by class
        if is_one_stretch or np.bincount(fold[rows]).max() > most_in_a_fold * len(rows):
            fold[rows] = dealt(len(rows), (labels < label).sum())
    return fold


def fold_of_group(groups: np.ndarray, folds: int, seed: int, purpose: str) -> np.ndarray:
    """Deal whole groups, the larger first and like sizes shuffled, each to the smallest fold."""
    numbers = numbered(groups)
    sizes, totals = np.bincount(numbers), np.zeros(folds)
    fold, shuffled = np.empty_like(sizes), generator(seed, purpose).random(len(sizes))
    for group in np.lexsort((shuffled, -np.log2(sizes).round())):
        fold[group] = totals.argmin()
        totals[fold[group]] += sizes[group]
    return fold[numbers]


def numbered(groups: np.ndarray) -> np.ndarray:
    """From 0, in order of appearance, so that nothing depends on the groups' names."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def subset(labels: np.ndarray, rows: int, seed: int) -> np.ndarray:
    """`rows` rows with the classes in proportion."""
    counts = largest_remainder(np.bincount(labels) / len(labels), rows)
    return np.flatnonzero(
        _ranks(_shuffled_by_class(labels, seed, "subset"), labels) < counts[labels]
    )


def _shuffled_by_class(labels: np.ndarray, seed: int, purpose: str) -> np.ndarray:
    """An order that sorts the classes and shuffles each, whatever the classes are called."""
    return np.lexsort((generator(seed, purpose).random(len(labels)), labels))


def _ranks(order: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's place in its class, from an order that sorts the classes."""
    sizes = np.bincount(labels)
    return np.argsort(order) - (np.cumsum(sizes) - sizes)[labels]


def with_noise(labels: np.ndarray, n_classes: int, chance: float, seed: int) -> np.ndarray:
    """Each label becomes any other with this chance. A larger one keeps a smaller one's flips."""
    rng = generator(seed, "label noise")
    is_flipped, steps = rng.random(len(labels)) < chance, rng.integers(1, n_classes, len(labels))
    return (labels + is_flipped * steps) % n_classes


def renumbered(labels: np.ndarray, hidden: int) -> np.ndarray:
    """Among the known classes. The hidden one is -1."""
    return np.where(labels == hidden, -1, labels - (labels > hidden))


def of_known_rows(drawn: Drawn, hidden: int) -> Drawn:
    """The same samples, whose truth is the known classes' shares of the known rows.

    Their shift is the hidden class's share. A sample of that class alone has no truth, and goes.
    """
    known = np.delete(drawn.shares, hidden, axis=1)
    is_kept = known.sum(axis=1) > 0

    def batches() -> Iterator[Batch]:
        for numbers, samples in drawn.batches:
            if is_kept[numbers].any():
                yield numbers[is_kept[numbers]], samples.part(is_kept[numbers])

    return Drawn(
        drawn.pool,
        None if drawn.labels is None else renumbered(drawn.labels, hidden),
        known[is_kept] / known[is_kept].sum(axis=1, keepdims=True),
        drawn.sizes[is_kept],
        drawn.shares[is_kept, hidden],
        batches(),
        None if drawn.groups is None else drawn.groups[is_kept],
    )
