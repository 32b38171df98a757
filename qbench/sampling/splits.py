"""Stratified splits of labelled rows."""

import numpy as np

from qbench.sampling.draws import generator, largest_remainder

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
    """Deal runs of each class's consecutive rows to the folds in turn.

    Neighbours in a file often share a source, such as one film's reviews. Shuffled folds then
    validate on familiar sources, which new data lacks. In a shuffled file the two are alike.
    """
    fold, runs = np.empty(len(labels), dtype=np.int64), _RUNS_A_FOLD * folds
    start = generator(seed, "runs").random()
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        run = np.arange(len(rows)) * min(runs, len(rows)) // len(rows)
        fold[rows] = np.roll((run + (labels < label).sum()) % folds, int(start * len(rows)))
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
