"""Time aggregation beside QuaPy's: python -m benchmarks.aggregation

1,000 samples of 1,000 posteriors, drawn from those of a TF-IDF classifier on 20news; for methods
that take two classes, on semeval2016-d.
"""

from functools import partial
from typing import Any

import jax
import numpy as np

import qbench
from benchmarks import quapy_peer
from benchmarks.measuring import interleaved, record, seconds, tfidf_posteriors
from qbench.data.loading import load_dataset
from qbench.sampling.samples import generator, shifted_samples
from qbench.solvers.matching import hellinger

SAMPLES, SIZE = 1000, 1000
# QuaPy takes the samples one by one, so its slow methods are timed on the first few.
PEER_SAMPLES = {
    "pacc": 50,
    "kdey": 10,
    "emq": 1000,
    "dmy": 10,
    "edy": 5,
    "kdey-cs": 5,
    "emq-ts": 300,
    "emq-vs": 300,
}
BINARY_PEER_SAMPLES = {**dict.fromkeys(("t50", "x", "max", "dys"), 1000), "ms": 30, "ms2": 30}
STACKED_SAMPLES = 64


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
    ours, theirs = (
        qbench.from_posteriors(method, *validation),
        quapy_peer.aggregator(method, *validation),
    )
    some, stacked = (
        pool[indices[: (PEER_SAMPLES | BINARY_PEER_SAMPLES)[method]]].astype(float),
        pool[indices[:STACKED_SAMPLES]],
    )
    jax.clear_caches()
    first = seconds(partial(ours.predict, pool, indices))
    ours.predict(stacked)
    answers: list[np.ndarray] = []
    calls = {
        "pooled": partial(ours.predict, pool, indices),
        "stacked": partial(ours.predict, stacked),
        "quapy": lambda: answers.append(np.array([theirs(sample) for sample in some])),
    }
    taken, own = interleaved(calls, 3), ours.predict(pool, indices)[: len(some)]
    return {
        "method": method,
        "quapy_samples": len(some),
        "quapy_ms": 1000 * taken["quapy"] / len(some),
        "qbench_ms": 1000 * taken["pooled"] / SAMPLES,
        "with_compilation_ms": 1000 * first / SAMPLES,
        "stacked_ms": 1000 * taken["stacked"] / len(stacked),
        "largest_difference": np.abs(own - answers[0]).max(),
        "remark": why_they_differ(method, theirs, some, own, answers[0]),
    }


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    rows = []
    for name, methods in (("20news", PEER_SAMPLES), ("semeval2016-d", BINARY_PEER_SAMPLES)):
        dataset, rng = load_dataset(name), generator(0, "benchmark")
        held, posteriors = tfidf_posteriors(dataset)
        drawn, _ = shifted_samples(dataset.test.labels, len(dataset.classes), SAMPLES, SIZE, rng)
        rows += [measure(method, held, posteriors, drawn) for method in methods]
    record("aggregation", rows, "quapy")
