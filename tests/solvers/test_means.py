import tracemalloc

import numpy as np
import pytest

from qbench.sampling.samples import Samples
from qbench.solvers.shares import sample_means


@pytest.mark.parametrize("count", [1, 12, 600])
def test_a_large_pool_is_not_copied_however_many_samples_part_it(count):
    rng = np.random.default_rng(0)
    rows = rng.random((600_000, 16), np.float32)
    indices = rng.permutation(len(rows)).reshape(count, -1)
    weights = rng.random(indices.shape)
    tracemalloc.start()
    means = sample_means(rows, Samples(indices, weights))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = [np.average(rows[at], 0, by) for at, by in zip(indices, weights, strict=True)]
    np.testing.assert_allclose(means, expected, rtol=1e-10)
    assert peak < rows.nbytes / 2
