"""Time aggregation beside QuaPy's: python -m benchmarks.aggregation

1,000 samples of 1,000 posteriors, drawn from those of a TF-IDF classifier on 20news; for methods
that take two classes, on semeval2016-d.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import qbench
from benchmarks import quapy_peer
from benchmarks.measuring import record, tfidf_posteriors
from qbench.data.loading import load_dataset
from qbench.sampling.samples import generator, shifted_samples
from qbench.solvers.matching import hellinger

SAMPLES = 1000
SIZE = 1000
ROUNDS = 5
# QuaPy takes the samples one by one, so each round times it on another few of them.
PEER_SAMPLES = {
    **{"pacc": 20, "kdey": 4, "emq": 200, "dmy": 6},
    **{"edy": 6, "kdey-cs": 4, "emq-ts": 200, "emq-vs": 200},
}
BINARY_PEER_SAMPLES = {**dict.fromkeys(("t50", "x", "max", "dys"), 200), "ms": 40, "ms2": 40}
STACKED_SAMPLES = 32
LEAST_SECONDS = 0.2  # for which a quick call is repeated


def seconds_a_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    calls = 0
    while (passed := time.perf_counter() - start) < LEAST_SECONDS:
        call()
        calls += 1
    return passed / calls


def why_they_differ(method: str, theirs: Any, samples: np.ndarray, *answers: np.ndarray) -> str:
    """QuaPy stops early on two methods; check that this explains the difference."""
    peer = theirs.__self__
    if method == "emq":
        converged = [peer.aggregate(sample, epsilon=1e-6) for sample in samples]
        gap = np.abs(answers[0] - converged).max()
        return (
            f"With QuaPy's EM stopped at 1e-6 instead of 1e-4, the largest difference is {gap:.5f}."
        )
    if method != "dmy":
        return ""
    observed = np.stack([peer._get_distributions(sample) for sample in samples])
    ours, other = (
        hellinger(np.tensordot(shares, peer.validation_distribution, 1), observed).mean(axis=1)
        for shares in answers
    )
    nearer = f"{(ours <= other + 1e-6).sum()} of {len(samples)}"
    return f"In DMy, qbench's mixture is at least as near as QuaPy's on {nearer} samples."


def measure(method: str, validation: Any, pool: np.ndarray, indices: np.ndarray) -> dict[str, Any]:
    """Return each round's milliseconds a sample, and how far the two libraries' answers differ."""
    ours = qbench.from_posteriors(method, *validation)
    theirs = quapy_peer.aggregator(method, *validation)
    count = (PEER_SAMPLES | BINARY_PEER_SAMPLES)[method]
    some = pool[indices[: ROUNDS * count]].astype(float)
    own = ours.predict(pool, indices)[: len(some)]
    answers: dict[int, np.ndarray] = {}

    def run_peer(first: int) -> None:
        answers[first] = np.array([theirs(sample) for sample in some[first : first + count]])

    taken: dict[str, list[float]] = {"qbench_ms": [], "stacked_ms": [], "quapy_ms": []}
    for number in range(ROUNDS):
        stacked = pool[indices[number * STACKED_SAMPLES :][:STACKED_SAMPLES]]
        for name, call, samples in (
            ("qbench_ms", partial(ours.predict, pool, indices), SAMPLES),
            ("stacked_ms", partial(ours.predict, stacked), STACKED_SAMPLES),
            ("quapy_ms", partial(run_peer, number * count), count),
        ):
            taken[name].append(1000 * seconds_a_call(call) / samples)
    other = np.concatenate(list(answers.values()))
    return {
        "method": method,
        "quapy_samples": len(some),
        **taken,
        "largest_difference": np.abs(own - other).max(),
        "remark": why_they_differ(method, theirs, some, own, other),
    }


if __name__ == "__main__":
    rows = []
    for name, methods in (("20news", PEER_SAMPLES), ("semeval2016-d", BINARY_PEER_SAMPLES)):
        dataset, rng = load_dataset(name), generator(0, "benchmark")
        held, posteriors = tfidf_posteriors(dataset)
        drawn, _ = shifted_samples(dataset.test.labels, len(dataset.classes), SAMPLES, SIZE, rng)
        rows += [measure(method, held, posteriors, drawn) for method in methods]
    record("aggregation", rows, "quapy")
