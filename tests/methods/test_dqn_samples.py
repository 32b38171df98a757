"""dqn-s-* learns from real samples, and never from those that are scored."""

from dataclasses import replace

import numpy as np
import pytest

from qbench import metrics
from qbench.data.dataset import Dataset, GivenSamples, Named
from qbench.experiment import plan
from qbench.experiment.spec import specs_of
from qbench.methods.dqn.model import TUPLET_LOSSES
from qbench.methods.fitting import fit
from qbench.methods.networks.training import Untrained
from qbench.methods.registry import METHODS
from qbench.methods.tasks import Task
from qbench.sampling.samples import Samples
from tests import toy

TINY = {"hidden_size": 8, "head_size": 16, "tuplet_size": 20, "steps": 400, "learning_rate": 0.02}


def given(seed, count=30):
    """Samples of 20 whose classes have drifted: they differ in features that training's do not."""
    positives = np.random.default_rng(seed).integers(0, 21, count)
    rows = [np.roll(toy.numbers([20 - n, n], seed + n)[0], 2, axis=1) for n in positives]
    return GivenSamples(np.concatenate(rows), np.stack([20 - positives, positives], axis=1) / 20)


def test_development_samples_teach_it_what_the_labelled_rows_cannot():
    rows, names = toy.numbers([200, 200])
    task, test = Task(documents=rows, labels=1 * (names == "bees"), n_classes=2, seed=0), given(99)
    errors = []
    for share in (0, 0.5):
        parts = METHODS["dqn-s-avg"].parts(
            "mlp", TINY | {"real_share": share, "tuplet_loss": "rae"}
        )
        model = fit(parts, replace(task, development=given(0)))
        found = model.aggregate(
            model.encode(test.documents), Samples.of(np.arange(600).reshape(30, 20))
        )
        errors.append(metrics.mae(test.shares, found).mean())
    assert errors[1] < 0.08 < 0.15 < errors[0]


@pytest.mark.parametrize("source", ["groups", "development"])
def test_tuplets_come_from_one_or_two_samples_and_never_from_those_that_stop_it(
    monkeypatch, source
):
    def stopped(self, batches, error):
        raise StopIteration(batches(0), self)

    monkeypatch.setattr(Untrained, "train", stopped)
    labels, groups = toy.labels_of([200, 200]), np.arange(400) // 20
    task = Task(documents=np.zeros((400, 5)), labels=labels, n_classes=2, seed=0, groups=groups)
    parts = METHODS["dqn-s-gauss"].parts("mlp", TINY | {"real_share": 1}, "gmnet")
    development = given(0, 10) if source == "development" else None
    with pytest.raises(StopIteration) as stop:
        fit(parts, replace(task, development=development))
    (indices, shares), untrained = stop.value.args
    assert untrained.architecture.pooling_settings == (("spaces", 9),)
    assert {len(set(tuplet // 20)) for tuplet in indices[0]} == {1, 2}
    if development:
        assert set(indices.ravel() // 20 - 20) <= set(range(7))
        np.testing.assert_allclose(
            shares, development.shares[indices // 20 - 20].mean(2), atol=1e-6
        )
    else:
        assert np.isin(indices, parts.learner.hold_out(task)[0]).all()
        np.testing.assert_allclose(shares[..., 1], labels[indices].mean(axis=2), atol=1e-6)


def test_other_development_samples_make_another_cell_for_it_alone(monkeypatch):
    data, ids = replace(Dataset.of("toy", Named(*toy.numbers([30, 30]))), given=given(9)), []
    for seed in range(2):
        monkeypatch.setattr(
            plan, "load_dataset", lambda *_, s=seed: replace(data, development=given(s))
        )
        cells = plan.make_plan(
            specs_of({"method": "dqn-[us]-avg", "dataset": "digits"}, None)
        ).cells
        ids.append([(cell.id, cell.job_id) for cell in cells])
    assert (np.array(ids[0]) == ids[1]).tolist() == [[True, True], [False, False]]


def test_the_losses_are_the_measures():
    true, found = np.random.default_rng(0).dirichlet([0.5] * 4, (2, 6))
    losses = [TUPLET_LOSSES[name](np.log(found), true, np.ones((6, 50))) for name in ("rae", "nmd")]
    expected = metrics.rae(true, found, 50).sum(), metrics.nmd(true, found).sum()
    np.testing.assert_allclose(losses, expected, rtol=1e-4)
