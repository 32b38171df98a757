"""`--encoder stack` puts aggregators and plugins on auto's classifier."""

import numpy as np
import pytest

import qbench
from qbench.methods.auto.stack import Stacking
from tests import toy
from tests.internals import held_out

pytestmark = pytest.mark.usefixtures("own_registry")
QUICK = {"pretrained": "no", "trees": 10}


class MeanPosterior:
    def fit(self, X, y): ...

    def predict(self, X):
        return X.mean(axis=0)


@pytest.mark.parametrize("made", [toy.table, toy.mixed])
def test_a_run_trains_one_stack_for_auto_the_baselines_and_plugins(made, monkeypatch):
    fits = []
    fit = Stacking.fit
    monkeypatch.setattr(Stacking, "fit", lambda *given: fits.append(1) or fit(*given))
    qbench.register_aggregator("as-aggregator", MeanPosterior)
    qbench.register("as-quantifier", MeanPosterior())
    methods = "auto,pcc,leip,as-aggregator,as-quantifier"
    results = qbench.run(
        methods, made([90, 60]), encoder="stack", folds=2, repeats=1, set=QUICK, out=None
    )
    assert len(fits) == 2  # one a fold
    assert results["method"].nunique() == 5
    assert (results.groupby("fold")["accuracy"].nunique(dropna=False) == 1).all()
    errors = results.groupby("method")["mae"].mean()
    assert errors[["as-aggregator", "as-quantifier"]].tolist() == pytest.approx([errors["pcc"]] * 2)


@pytest.mark.parametrize("made", [toy.texts, toy.numbers])
def test_a_saved_baseline_has_autos_posteriors(made, tmp_path):
    documents, labels = made([60, 40])
    auto = qbench.quantifier("auto", **QUICK).fit(documents, labels)
    qbench.quantifier("pacc", encoder="stack", **QUICK).fit(documents, labels).save(tmp_path / "m")
    np.testing.assert_array_equal(held_out(qbench.load(tmp_path / "m"))[0], held_out(auto)[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("ours", "theirs"), [("cc", "CC"), ("pacc", "PACC"), ("ms", "MS")])
def test_a_quapy_quantifier_gives_up_its_own_classifier(ours, theirs):
    from quapy.method import aggregative
    from sklearn.dummy import DummyClassifier

    qbench.register("theirs", getattr(aggregative, theirs)(DummyClassifier()))
    training = toy.texts([120, 60], clarity=0.25)
    sample, _ = toy.texts([30, 70], seed=1, clarity=0.25)
    estimates = [
        qbench.quantifier(name, encoder="stack", **QUICK).fit(*training).predict(sample)
        for name in (ours, "theirs")
    ]
    np.testing.assert_allclose(*estimates, atol=1e-3)


def test_a_method_with_a_classifier_of_its_own_is_told_which_encoders_fit():
    from sklearn.naive_bayes import MultinomialNB

    qbench.register("bayes", MultinomialNB())
    for method in ("bayes", "ha", "dqn-z-nn"):
        with pytest.raises(qbench.InputError, match=f"stack does not fit {method}.*'pretrained'"):
            qbench.quantifier(method, encoder="stack").fit(*toy.texts([20, 20]))
