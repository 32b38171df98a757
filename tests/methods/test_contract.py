"""What every registered method promises."""

from functools import cache

import numpy as np
import pytest

import qbench
from qbench import InputError, QbenchWarning, metrics
from tests import internals, toy
from tests.fresh import predicted_in_a_new_process

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
METHODS = internals.methods()
GUESSES = ("uniform", "prior")
# DQN's tuplets and poolings are independent, so each is taken once.
DQNS = ["r-nn", "z-con", "z-avg", "u-med", "z-max", "u-hist", "u-gauss", "doc"]
NAMES = [name for name in METHODS if not name.startswith("dqn") or name[4:] in DQNS]


class Case:
    def __init__(self, name):
        self.name, self.method = name, METHODS[name]
        self.counts = [160, 40] if self.method.is_binary_only else [150, 40, 10]
        self.texts, self.labels = toy.texts([200] * len(self.counts))
        self.sample = toy.texts(self.counts, seed=1)[0]
        self.fitted = self.fit(self.labels, intervals=True)

    def unfitted(self):
        return qbench.quantifier(self.name, **toy.quick_settings(self.name))

    def fit(self, labels, intervals=False):
        if not self.method.from_bags:
            return self.unfitted().fit(self.texts, labels)
        bags = np.arange(len(labels)) // 4
        shares = {
            b: {c: np.mean(labels[bags == b] == c) for c in sorted(set(labels))} for b in set(bags)
        }
        return self.unfitted().fit_bags(self.texts, bags, shares, intervals=intervals)


def each_of(names):
    return [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]


@pytest.fixture(scope="module", params=each_of(NAMES))
def case(request):
    return fitted_case(request.param)


fitted_case = cache(Case)
# A pooling sees neither the classes' names nor the intervals, and each takes long to compile.
but_for_poolings = pytest.mark.parametrize(
    "name",
    each_of(name for name in NAMES if not name.endswith(("con", "med", "z-max", "hist", "gauss"))),
)


def assert_on_the_simplex(shares, classes):
    assert shares.shape == (classes,) and shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-5)


def test_it_beats_the_uniform_guess_under_shift(case):
    shares, true = case.fitted.predict(case.sample), np.array(case.counts) / 200
    assert_on_the_simplex(shares, len(true))
    guessing = metrics.mae(true, np.full(len(true), 1 / len(true)))
    if case.name in GUESSES:
        assert metrics.mae(true, shares) == pytest.approx(guessing)
    else:
        assert metrics.mae(true, shares) < guessing / 2


@but_for_poolings
def test_estimates_follow_renamed_classes(name):
    case = fitted_case(name)
    renamed = case.fit(np.where(case.labels == "ants", "zebras", case.labels))
    assert renamed.classes_.tolist() == [*case.fitted.classes_[1:], "zebras"]
    expected = np.roll(case.fitted.predict(case.sample), -1)
    # t50 counts half of the positive class, so it matters which class that is.
    tolerance = 0.15 if case.name == "t50" else 0.08
    np.testing.assert_allclose(renamed.predict(case.sample), expected, atol=tolerance)


def test_it_predicts_the_same_after_saving_and_opening_in_a_new_process(case, tmp_path):
    case.fitted.save(tmp_path / "model")
    loaded = qbench.load(tmp_path / "model")
    assert loaded.classes_.tolist() == case.fitted.classes_.tolist()
    shares = predicted_in_a_new_process(tmp_path / "model", case.sample)
    np.testing.assert_array_equal(shares, case.fitted.predict(case.sample))


def test_an_estimate_does_not_depend_on_the_rest_of_the_pool(case):
    pools = [np.array(case.sample[:40] + rest, object) for rest in (case.sample[40:], ["ants0"])]
    among = internals.shares_of_samples(case.fitted, pools[0], np.arange(80).reshape(2, 40))[0]
    alone = internals.shares_of_samples(case.fitted, pools[1], np.arange(40))[0]
    np.testing.assert_allclose(among, alone, atol=1e-5)


def test_whole_weights_give_what_repeating_the_rows_gives(case):
    weights = np.random.default_rng(0).integers(0, 3, 200) + 2 * np.char.startswith(
        case.sample, "b"
    )
    repeated = case.fitted.predict(np.repeat(case.sample, weights))
    np.testing.assert_allclose(
        case.fitted.predict(case.sample, weights=weights), repeated, atol=1e-4
    )
    scaled = case.fitted.predict(case.sample, weights=weights / 7)
    np.testing.assert_allclose(
        scaled, repeated, atol=0.05 if case.name.startswith(("dqn", "auto", "emq-map")) else 1e-4
    )


def test_groups_of_unequal_size_get_the_estimates_that_they_would_alone(case):
    group = np.repeat([2, 0, 1], [130, 33, 37])
    together = internals.shares_of_groups(case.fitted, np.array(case.sample, object), group)
    alone = [case.fitted.predict(np.array(case.sample)[group == number]) for number in range(3)]
    np.testing.assert_allclose(together, alone, atol=1e-4)


@but_for_poolings
def test_it_gives_intervals(name):
    case = fitted_case(name)
    shares, lower, upper = case.fitted.predict_interval(case.sample[:32])
    assert (lower <= shares).all() and (shares <= upper).all() and (lower < upper).all()


@pytest.mark.parametrize("size", [1, 7])
def test_a_tiny_sample_of_one_class_gets_a_valid_estimate(case, size):
    assert_on_the_simplex(case.fitted.predict(["bees0 bees1 bees2 bees3"] * size), len(case.counts))


def test_unusable_samples_are_refused(case):
    with pytest.raises(InputError, match="no documents"):
        case.fitted.predict([])
    with pytest.raises(InputError, match="Row 1"):
        case.fitted.predict([[0.0, 1.0], [np.nan, 1.0]])
    with pytest.raises(InputError, match="fitted on text"):
        case.fitted.predict([[0.0, 1.0]])
    if case.name not in GUESSES:
        with pytest.raises(InputError, match="All 2 texts"):
            case.fitted.predict(["", "unheard of"])
        with pytest.warns(QbenchWarning, match="2 of 202 texts"):
            case.fitted.predict([*case.sample, "", "unheard of"])


def test_unusable_training_data_is_refused(case):
    with pytest.raises(InputError, match="'rare' has 1"):
        case.unfitted().fit(case.texts, ["rare", *case.labels[1:]])
    with pytest.raises(InputError, match="setting 'epoch'"):
        qbench.quantifier(case.name, epoch=3)
    if case.method.is_binary_only:
        with pytest.raises(InputError, match="two classes"):
            case.unfitted().fit(*toy.texts([20] * 3))
