import json
import shutil

import jax
import numpy as np
import pytest

import qbench
from qbench.base.notices import listening
from qbench.methods.classifiers.network import NetworkClassifier
from qbench.methods.encoders import Transformer
from qbench.methods.networks.training import Untrained
from qbench.methods.tasks import Training
from qbench.nets.batches import of_like_length
from qbench.nets.network import assemble
from qbench.nets.step import initial_state
from tests import tiny_bert, toy
from tests.fresh import predicted_in_a_new_process

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
TRAIN, SAMPLE = toy.texts([150, 150]), toy.texts([160, 40], 1)[0]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_its_output_is_the_reference_implementations(tmp_path, family):
    encoder = Transformer(base_model=tiny_bert.write(tmp_path, family))
    task = Training(
        documents=np.array(tiny_bert.TEXTS, object), n_classes=2, seed=0, encoder=encoder
    )
    untrained = Untrained.of(NetworkClassifier(), task, np.arange(3))
    state = initial_state(untrained.blueprint(), 0, untrained.pretrained())
    found = jax.jit(
        lambda weights: assemble(untrained.blueprint(), weights).encoder(untrained.inputs, None)
    )(state.parameters | state.statistics)
    np.testing.assert_allclose(
        found, json.loads(tiny_bert.REFERENCE.read_text())[family], atol=2e-5
    )


@pytest.mark.parametrize(
    ("method", "settings"),
    [("pacc", {}), ("dqn-u-avg", {"tuplet_size": 4, "batch_size": 32}), ("dllp", {"epochs": 40})],
)
def test_it_is_fine_tuned_and_saved_whole(tmp_path, method, settings):
    folder = tiny_bert.write(tmp_path / "bert")
    settings = {"base_model": folder, "learning_rate": 0.005, "epochs": 10} | settings
    fitted = qbench.quantifier(method, "transformer", **settings).fit(*TRAIN)
    assert fitted.predict(SAMPLE)[0] == pytest.approx(0.8, abs=0.1)
    fitted.save(tmp_path / "model")
    shutil.rmtree(folder)
    assert (predicted_in_a_new_process(tmp_path / "model", SAMPLE) == fitted.predict(SAMPLE)).all()


def test_a_row_does_not_depend_on_the_others_length_or_order(tmp_path):
    settings = {"base_model": tiny_bert.write(tmp_path), "epochs": 1}
    model = qbench.quantifier("pcc", "transformer", **settings).fit(*TRAIN)._fitted.model
    texts = np.array(tiny_bert.TEXTS[::-1], object)
    alone = [model.encode(texts[[row]]).posteriors[0] for row in range(3)]
    np.testing.assert_allclose(model.encode(texts).posteriors, alone, atol=1e-6)


def test_auto_stacks_it_when_asked_and_says_the_cost(tmp_path):
    said, settings = [], {"pretrained": "no", "validation_folds": 2, "transformer": "yes"}
    with listening(lambda level, message: said.append(message)):
        fitted = qbench.quantifier(base_model=tiny_bert.write(tmp_path), **settings).fit(*TRAIN)
    assert "min on two CPU cores" in said[0]
    assert "transformer (" in qbench.inspect(fitted)["chosen"]
    fitted.save(tmp_path / "model")
    assert qbench.load(tmp_path / "model").predict(SAMPLE)[0] == pytest.approx(0.8, abs=0.05)


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(qbench.InputError, match="not a model of type"):
        qbench.quantifier("cc", "transformer", base_model=tiny_bert.write(tmp_path, "t5")).fit(
            *TRAIN
        )


def test_batches_of_like_length_keep_each_row_once():
    rng = np.random.default_rng(0)
    lengths = rng.integers(60, size=640)
    rows = of_like_length(rng.permutation(640), lengths, 32, rng)
    assert (
        sorted(rows) == list(range(640)) and np.ptp(lengths[rows].reshape(-1, 32), axis=1).max() < 8
    )
