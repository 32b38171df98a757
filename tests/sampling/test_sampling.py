import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qbench import InputError
from qbench.data.dataset import Dataset, Named
from qbench.methods.dqn.tuplets import partitions, random_tuplets, uniform_tuplets, zipf_tuplets
from qbench.sampling import bags, protocols, splits
from qbench.sampling.samples import generator, largest_remainder, zipf_shares
from tests import toy


def draw(name, labels, size=None, seed=0):
    dataset, protocol = Dataset.of("toy", Named(labels[:, None], labels)), protocols.PROTOCOLS[name]
    size = protocol.sample_size(dataset, [labels], size, None)
    drawn = protocol.draw(dataset, dataset.train, seed, size, None)
    return drawn, np.concatenate([samples.indices for _, samples in drawn.batches])


def counts_of(labels, indices, classes):
    return np.array([np.bincount(labels[row], minlength=classes) for row in indices])


@given(st.lists(st.floats(0.001, 1), min_size=2, max_size=20), st.integers(1, 5000))
def test_rounding_keeps_the_total_and_moves_no_count_by_one(weights, size):
    shares = np.array(weights) / sum(weights)
    counts = largest_remainder(shares, size)
    assert counts.sum() == size and np.abs(counts - shares * size).max() < 1


def test_zipf_matches_its_closed_form():
    np.testing.assert_allclose(zipf_shares([1.0], 4)[0], np.array([12, 6, 4, 3]) / 25)


@pytest.mark.parametrize(
    ("protocol", "classes", "samples"),
    [
        *[("paper", 2, 90), ("paper", 4, 100), ("zipf", 2, 100), ("zipf-fixed", 4, 100)],
        *[("app", 2, 210), ("app", 3, 2310), ("upp", 4, 1000), ("npp", 3, 100)],
    ],
)
def test_samples_have_the_stated_counts_and_no_row_twice(protocol, classes, samples):
    labels = toy.labels_of([60] * classes)
    drawn, indices = draw(protocol, labels)
    size = drawn.sizes[0]
    assert indices.shape == (samples, size)
    np.testing.assert_allclose(counts_of(labels, indices, classes) / size, drawn.shares)
    assert (np.diff(np.sort(indices), axis=1) > 0).all()


def test_the_papers_binary_protocol_runs_from_a_tenth_to_nine_tenths():
    drawn = draw("paper", toy.labels_of([100, 100]), 100)[0]
    assert drawn.shares[:, 1].tolist() == np.repeat(np.arange(1, 10) / 10, 10).tolist()


@pytest.mark.parametrize(("protocol", "leaders"), [("zipf", 4), ("zipf-fixed", 1)])
def test_zipf_ranks_are_shuffled_or_fixed(protocol, leaders):
    drawn = draw(protocol, toy.labels_of([100] * 4), 100)[0]
    assert len(set(drawn.shares[drawn.shift > 0].argmax(axis=1))) == leaders


def test_samples_depend_on_the_seed():
    labels = toy.labels_of([50, 50])
    first, again, other = (draw("upp", labels, 20, s)[1] for s in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_grid_of_billions_is_refused_at_once():
    with pytest.raises(InputError, match="upp"):
        draw("app", toy.labels_of([5] * 20))


@pytest.mark.parametrize("strategy", "rzu")
def test_an_epoch_has_floor_rows_over_size_tuplets(strategy):
    labels = toy.labels_of([500, 300, 255])
    if strategy == "r":
        tuplets = random_tuplets(len(labels), 100, generator(0, "test"))
    else:
        draw_tuplets = zipf_tuplets if strategy == "z" else uniform_tuplets
        tuplets = draw_tuplets(labels, 3, 100, generator(0, "test"))
    assert tuplets.shape == (10, 100)
    for label in range(3):  # without replacement, until a class runs out
        uses = np.bincount(tuplets.ravel(), minlength=len(labels))[labels == label]
        assert np.ptp(uses) <= 1


def test_zipf_tuplets_have_zipf_counts_in_no_order():
    labels = toy.labels_of([5000] * 4)
    tuplets = zipf_tuplets(labels, 4, 100, generator(0, "test"), shuffle_ranks=False)
    allowed = largest_remainder(zipf_shares(np.arange(1, 11) / 10, 4), 100)
    assert set(map(tuple, counts_of(labels, tuplets, 4))) == set(map(tuple, allowed))
    assert abs(labels[tuplets[:, :50]].mean() - labels[tuplets[:, 50:]].mean()) < 0.05


@given(st.integers(1, 300), st.integers(1, 100))
def test_partitions_use_rows_evenly_and_fill_every_tuplet(sample_size, size):
    tuplets = partitions(sample_size, size, 1, generator(0, "test"))
    assert tuplets.shape == (max(1, sample_size // size), size)
    assert np.ptp(np.bincount(tuplets.ravel(), minlength=sample_size)) <= 1


def test_splits_are_stratified_even_when_rows_are_sorted():
    labels = np.repeat([0, 1], [1000, 300])
    kept, held = splits.hold_out(labels, 0, "rows")
    assert np.bincount(labels[held]).tolist() == [100, 30] and not set(kept) & set(held)
    fold = splits.fold_of_row(labels, 5, 0, "test")
    assert all(np.bincount(labels[fold == k]).tolist() == [200, 60] for k in range(5))


def test_folds_of_runs_are_stratified_and_keep_neighbours_together():
    labels = np.repeat([0, 1], [1000, 300])
    fold = splits.fold_of_run(labels, 5, 0)
    assert all(np.bincount(labels[fold == k]).tolist() == [200, 60] for k in range(5))
    assert np.count_nonzero(np.diff(fold)) <= 41


def test_folds_of_runs_keep_all_classes_of_a_source_together():
    source = np.arange(4000) // 20
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < np.linspace(0.1, 0.9, 200)[source]).astype(int)
    labels[[7, 9]] = 2
    fold = splits.fold_of_run(labels, 5, 0)
    assert fold[7] != fold[9]  # a class must be both fitted and validated
    split_sources = [s for s in range(1, 200) if len(set(fold[source == s])) > 1]
    assert len(split_sources) <= 20  # only those at the end of a run


def test_a_hold_out_of_runs_is_stratified_and_keeps_neighbours_together():
    labels = np.repeat([0, 1, 2], [1000, 300, 3])
    held = splits.hold_out(labels, 0, "runs")[1]
    assert np.bincount(labels[held]).tolist() == [100, 30, 1]
    assert np.count_nonzero(np.diff(held) > 1) <= 10


def test_bags_are_disjoint_and_differ_in_spread_by_kind():
    vectors, names = toy.numbers([330, 330])
    labels, spread = (names == "bees").astype(int), {}
    for kind in ("random", "skewed", "clustered"):
        bag_of_row = bags.bag_of_row(kind, labels, 32, 0, vectors)
        assert np.bincount(bag_of_row).tolist() == [32] * 20 + [20]
        spread[kind] = bags.shares_of_bags(bag_of_row, labels, 2)[:, 1].std()
    assert 1.5 * spread["random"] < spread["skewed"] < spread["clustered"]
