import numpy as np
import pytest
from scipy import stats

from qbench.reporting.statistics import paired_test


def errors(table):
    """From (seeds, samples)."""
    return table.T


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


def test_it_is_the_two_way_analysis_of_variance_with_satterthwaites_freedom():
    # Mean squares, in units of 1e-8: 12 for seeds, 8 for samples and 2 for the residual.
    parts = 3 + np.array([[-2], [0], [2]]) * [1, 1] * 1.5**0.5 + np.array([1, -1]) * (4 / 3) ** 0.5
    parts += np.array([[1, -1], [0, 0], [-1, 1]])
    freedom = (12 + 6) ** 2 / (12**2 / 2 + 6**2 / 1)
    expected = 2 * stats.t.sf(3 / np.sqrt((12 + 6) / 6), freedom)
    tested = paired_test(errors(1 + 1e-4 * parts), errors(np.ones((3, 2))))
    assert tested.p_t == pytest.approx(expected, rel=1e-3)
