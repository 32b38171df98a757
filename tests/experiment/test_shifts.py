"""Kinds of shift: wrong labels, a hidden class, shares inside groups, and a user's protocol."""

import json
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.data.dataset import Dataset, Named
from qbench.experiment.cells import Split
from qbench.sampling.protocols import PROTOCOLS
from qbench.sampling.splits import with_noise
from tests import toy

pytestmark = pytest.mark.usefixtures("own_registry")


class Oracle:
    """Reads the class off each row, and counts those that it was trained on."""

    def fit(self, X, y):
        self.known = [X[y == c, 0].mean().round() for c in np.unique(y)]

    def predict(self, X):
        counts = np.sum(self.known == X, axis=0)
        return counts / counts.sum()


@pytest.fixture
def run(cli):
    qbench.register("oracle", Oracle(), raw=True)
    Path("toy").mkdir()
    for split, counts in (("train", [300, 200, 100]), ("test", [50] * 3)):
        labels = toy.labels_of(counts)
        np.savez(f"toy/{split}.npz", X=labels[:, None] * 1.0, y=toy.NAMES[labels])
    return lambda method="oracle", **flags: qbench.run(method, "toy", **{"out": None} | flags)


def test_noise_flips_its_share_of_labels_evenly_and_keeps_the_flips_of_less_noise():
    less, more = (with_noise(np.zeros(30_000, int), 3, chance, 0) for chance in (0.1, 0.3))
    np.testing.assert_allclose(np.bincount(more) / 30_000, [0.7, 0.15, 0.15], atol=0.01)
    assert (more[less > 0] == less[less > 0]).all()


def test_noise_reaches_training_alone_and_is_swept(run, cli):
    page = cli("sweep label-noise --method prior --dataset toy --values 0,0.6 --repeats 1").out
    assert ["method", "0", "0.6"] in [line.split() for line in page.splitlines()]
    stored = pd.read_parquet("results/local")
    clean, noisy = (rows for _, rows in stored.groupby(stored["params"].str.contains("noise")))
    assert clean["cell_id"].iloc[0] == run("prior", repeats=1)["cell_id"][0]
    np.testing.assert_array_equal(np.stack(clean["true"]), np.stack(noisy["true"]))
    shares = np.array([3, 2, 1]) / 6
    np.testing.assert_allclose(
        noisy["estimated"].iloc[0], 0.4 * shares + 0.3 * (1 - shares), atol=0.04
    )
    assert qbench.report().query("method == 'prior'")["label_noise"].tolist() == [0, 0.6]


def test_a_hidden_class_is_in_the_samples_and_the_known_rows_are_scored(run, cli):
    flags = {"protocol": "app", "repeats": 1, "sample_size": 20}
    results = run(hide_class="BEES", out="r", **flags)
    assert list(results["classes"][0]) == ["ants", "cats"] and results["train_size"][0] == 400
    assert results["mae"].max() < 1e-9 and len(results) == 231 - 1  # one sample is all bees
    assert results["shift"].max() == 0.95
    run(hide_class="*", out="r", **flags)
    assert set(qbench.report("r", output="again.toml")["hidden_class"]) == {"ants", "bees", "cats"}
    assert "3 cells, 3 finished" in cli("run --config again.toml --out r --dry-run").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"hide_class": "bee"}, "Nearest: 'bees'"),
        ({"label_noise": 10}, "--label-noise must be less than 1"),
        ({"protocol": "upp-groups"}, "group"),
        ({"protocol": "up"}, "Nearest: 'upp'"),
        ({"uncertainty": "bayes"}, "held-out posteriors, which oracle lacks"),
        ({"uncertainty": "baies"}, "Nearest: 'bayes'"),
        ({"tune_for": "rae"}, "Give --tune too"),
        ({"tune_for": "nmd", "tune": {"c": [1]}}, "--ordered"),
        ({"method": "dqn-s-avg"}, "needs real samples"),
    ],
)
def test_bad_flags_are_refused_before_any_training(run, flags, message):
    with pytest.raises(qbench.InputError, match=message):
        run(dry_run=True, **flags)


def test_uniform_shares_are_drawn_inside_one_group_among_the_classes_that_it_has():
    counts = {"all": [40, 40, 40], "two": [9, 2, 30], "one": [50, 0, 1]}
    labels = np.concatenate([toy.labels_of(each) for each in counts.values()])
    groups = np.repeat(list(counts), [sum(each) for each in counts.values()])
    data = Dataset.of("toy", Named(labels[:, None], labels, groups))
    drawn = PROTOCOLS["upp-groups"].draw(data, data.train, 0, 40, 2000)
    ((_, samples),) = drawn.batches
    assert (groups[samples.indices] == drawn.groups[:, None]).all()
    np.testing.assert_allclose(np.eye(3)[labels[samples.indices]].mean(axis=1), drawn.shares)
    whole, two = (drawn.shares[drawn.groups == name] for name in ("all", "two"))
    assert len(whole) == len(two) == 1000 and not two[:, 1].any()
    np.testing.assert_allclose(
        [whole.var(0), two.var(0)], [[1 / 18] * 3, [1 / 12, 0, 1 / 12]], atol=0.008
    )


def test_held_out_rows_come_from_the_training_set_and_do_not_train(run):
    results = run(protocol="upp-held-out", repeats=6)
    assert set(results["train_size"]) == {480} and results["mae"].max() < 1e-6
    assert results["sample_size"].tolist() == [50, 200, 800] * 2
    data = Dataset.of("toy", Named(np.arange(100)[:, None], toy.labels_of([60, 40]), None))
    train, test = Split(data, 0, None, None, None, None, holds_rows_out=True).rows()
    assert sorted([*train, *test]) == list(range(100))
    assert np.bincount(data.train.labels[test]).tolist() == [12, 8]


def test_joined_samples_are_whole_groups_and_the_first_is_all_of_them():
    labels = toy.labels_of([50, 70])
    groups = np.repeat(list("abcdefgh"), [5, 10, 15, 20, 25, 15, 20, 10])
    data = Dataset.of("toy", Named(labels[:, None], labels, groups))
    drawn = PROTOCOLS["groups-joined"].draw(data, data.train, 0, 0, 5)
    counts = {}
    for numbers, samples in drawn.batches:
        for number, indices, weights in zip(numbers, *samples, strict=True):
            rows = indices[weights > 0]
            assert sorted(rows) == np.flatnonzero(np.isin(groups, groups[rows])).tolist()
            assert drawn.shares[number, 1] == pytest.approx(labels[rows].mean())
            counts[number] = len(set(groups[rows]))
    assert counts == {0: 8, 1: 4, 2: 2, 3: 4, 4: 2}


def test_a_users_protocol_may_be_ragged_and_endless_and_an_edit_makes_new_cells(run):
    def registered(extra):
        qbench.register_protocol(
            "mine",
            lambda labels, size, rng: (
                rng.choice(len(labels), size + extra + rng.integers(40)) for _ in count()
            ),
        )
        return run(protocol="mine", sample_size=5, repeats=6, seeds=2)

    first, same, edited = map(registered, (0, 0, 1))
    assert len(first) == 12 and first["sample_size"].nunique() > 6 and first["mae"].max() < 1e-9
    assert set(first["cell_id"]) == set(same["cell_id"]) != set(edited["cell_id"])
    PROTOCOLS.pop("mine")  # a report needs no plugin
    table = qbench.report([first, edited]).query("method == 'oracle'")
    assert table["seeds"].tolist() == [2, 2] and set(table["sample_size"]) == {5}
    assert "protocol_version" in json.loads(first["params"][0])["run"]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda labels, size, rng: [labels == 0], "row numbers from 0 to 149"),
        (lambda labels, size, rng: [[0, -1]], "row numbers"),
        (lambda labels, size, rng: np.arange(size), "row numbers"),
        (lambda labels, size, rng: [], "no sample"),
        (lambda labels: [], "TypeError"),
        (lambda labels, size, rng: [np.random.default_rng().permutation(size)], "from rng"),
    ],
)
def test_a_faulty_protocol_is_refused_before_any_training(run, draw, message):
    qbench.register_protocol("mine", draw)
    with pytest.raises(qbench.InputError, match=message):
        run(protocol="mine", dry_run=True)
