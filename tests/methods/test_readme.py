import numpy as np

import qbench

WORD_RATES = np.random.default_rng(0).uniform(0.1, 0.9, (3, 12))


def test_readme_recovers_the_shares_of_an_exact_mixture():
    rng = np.random.default_rng(1)
    by_class = [
        [
            " ".join(f"w{i}" for i in np.flatnonzero(rng.random(12) < rates)) + " x"
            for _ in range(2000)
        ]
        for rates in WORD_RATES
    ]
    fitted = qbench.quantifier("readme", subsets=30, subset_size=5)
    fitted.fit(np.concatenate(by_class), np.repeat(range(3), 2000))
    shares = fitted.predict(6 * by_class[0] + 3 * by_class[1] + by_class[2])
    np.testing.assert_allclose(shares, [0.6, 0.3, 0.1], atol=0.01)
