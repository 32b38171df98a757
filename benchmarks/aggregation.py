"""Time aggregation beside QuaPy's: python -m benchmarks.aggregation

1,000 samples of 1,000 posteriors, drawn from a TF-IDF classifier's posteriors on 20news.
"""

from functools import partial
from typing import Any

import jax
import numpy as np

import qbench
from benchmarks import quapy_peer
from benchmarks.measuring import interleaved, record, seconds, tfidf_posteriors
from qbench.data.loading import load_dataset
from qbench.sampling.draws import generator, shifted_samples

SAMPLES, SIZE = 1000, 1000
# QuaPy takes the samples one by one, so its slow methods are timed on the first few.
PEER_SAMPLES = {"pacc": 50, "kdey": 10, "emq": 1000, "dmy": 10}
STACKED_SAMPLES = 64


def measure(method: str, validation: Any, pool: np.ndarray, indices: np.ndarray) -> dict[str, Any]:
    ours, theirs = (
        qbench.from_posteriors(method, *validation),
        quapy_peer.aggregator(method, *validation),
    )
    some, stacked = (
        pool[indices[: PEER_SAMPLES[method]]].astype(float),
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
    taken = interleaved(calls, 3)
    return {
        "method": method,
        "quapy_samples": len(some),
        "quapy_ms": 1000 * taken["quapy"] / len(some),
        "qbench_ms": 1000 * taken["pooled"] / SAMPLES,
        "with_compilation_ms": 1000 * first / SAMPLES,
        "stacked_ms": 1000 * taken["stacked"] / len(stacked),
        "largest_difference": np.abs(ours.predict(pool, indices)[: len(some)] - answers[0]).max(),
    }


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    dataset = load_dataset("20news")
    held, posteriors = tfidf_posteriors(dataset)
    drawn, _ = shifted_samples(dataset.test.labels, 20, SAMPLES, SIZE, generator(0, "benchmark"))
    record(
        "aggregation", [measure(name, held, posteriors, drawn) for name in PEER_SAMPLES], "quapy"
    )
