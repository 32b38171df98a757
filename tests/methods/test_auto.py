import numpy as np
import pytest
from scipy.special import softmax

import qbench
from qbench import metrics
from qbench.methods.aggregators.counting import Cc, Pacc, Pcc
from qbench.methods.aggregators.likelihood import Emq
from qbench.methods.auto import selection
from qbench.methods.auto.stack import Stacking
from qbench.methods.contracts import Validation
from qbench.methods.encoders import Numbers
from qbench.methods.tasks import Task
from tests import toy


def trial_errors(posteriors, labels):
    return selection.trial_errors([Emq()], Validation.of(posteriors.astype(np.float32), labels), 0)


def test_a_calibration_that_saw_the_trial_rows_gives_emq_no_advantage():
    posteriors, labels = toy.posteriors([150, 150], gap=1)
    distorted = softmax(2 * np.log(posteriors) + [0, 1], axis=1)
    errors = [trial_errors(rows, labels)[Emq()] for rows in (posteriors, distorted)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


def test_it_uses_the_aggregator_that_did_best_in_its_trials(monkeypatch):
    errors = {Cc(): 0.2, Pacc(): 0.01, Pcc(): 0.3}
    monkeypatch.setattr(selection, "trial_errors", lambda *_: errors)
    fitted = qbench.quantifier(trees=20).fit(*toy.numbers([500, 500], gap=1))
    assert "Its shares come from pacc, which" in qbench.inspect(fitted)["chosen"]
    assert metrics.mae([0.9, 0.1], fitted.predict(toy.numbers([1800, 200], 1, 1)[0])) < 0.07


@pytest.mark.parametrize(
    ("rows", "has_twins", "stays"), [(6000, False, False), (3100, True, True), (500, False, True)]
)
def test_a_forest_is_dropped_only_where_enough_rows_show_that_it_adds_nothing(
    rows, has_twins, stays
):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(rows, 3))
    labels = (2 * vectors[:, 0] + rng.logistic(size=rows) > 0).astype(int)
    if has_twins:  # deep trees remember a row's label, and a line cannot
        twice = rng.permutation(rows) // 2
        vectors, labels = vectors[twice], labels[twice]
    task = Task(documents=vectors, labels=labels, n_classes=2, seed=0, encoder=Numbers())
    assert ("forest" in Stacking(trees=20).fit(task).explanation) == stays
