import numpy as np
import pandas as pd
import pytest
from scipy import stats

from qbench.reporting.statistics import paired_test


def errors(table):
    """From (seeds, samples)."""
    index = pd.MultiIndex.from_product([range(len(table)), [0], range(table.shape[1])])
    return pd.Series(table.ravel(), index.set_names(["seed", "fold", "sample"]))


def test_with_seed_noise_alone_it_is_the_t_test_of_the_seeds_log_ratios():
    first, second = np.random.default_rng(0).uniform(1, 2, (2, 7, 1))
    tested = paired_test(errors(first * np.ones(20)), errors(second * np.ones(20)))
    logs = np.log(first / second).ravel()
    assert tested.p_t == pytest.approx(stats.ttest_1samp(logs, 0).pvalue)
    assert tested.p_wilcoxon == pytest.approx(stats.wilcoxon(logs).pvalue)


@pytest.mark.parametrize(("by_seed", "by_sample"), [(0.2, 0), (0, 0.5), (0.1, 0.5)])
def test_equal_methods_seldom_differ_whichever_noise_is_the_larger(by_seed, by_sample):
    rng = np.random.default_rng(0)

    def drawn():
        logs = rng.normal(0, by_seed, (3, 1)) + rng.normal(0, by_sample, 40)
        return errors(np.exp(logs + rng.normal(0, 0.1, (3, 40))))

    assert np.mean([paired_test(drawn(), drawn()).p_t < 0.05 for _ in range(400)]) < 0.09


def test_a_far_worse_method_is_told_apart_although_its_seeds_vary():
    noise = np.random.default_rng(0).exponential(size=(2, 3, 90))
    worse = noise[0] * np.array([[0.064], [0.072], [0.079]])
    assert paired_test(errors(worse), errors(0.0094 * noise[1])).p_t < 0.003


def test_identical_methods_do_not_differ():
    same = errors(np.random.default_rng(0).random((3, 10)))
    assert paired_test(same, same).p_t == 1
