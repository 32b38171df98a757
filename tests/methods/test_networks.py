import numpy as np
import pytest
from sklearn.datasets import load_digits

import qbench
from tests import toy

TRAIN, SAMPLE = toy.texts([200, 200]), toy.texts([160, 40], 1)[0]


def test_the_lstm_learns_and_a_seed_repeats_exactly():
    first, again, other = (
        qbench.quantifier("dqn-z-nn", seed=seed, **toy.TINY_DQN).fit(*TRAIN).predict(SAMPLE)
        for seed in (0, 0, 1)
    )
    assert (first == again).all() and (first != other).all()
    np.testing.assert_allclose(first, [0.8, 0.2], atol=0.07)


@pytest.mark.parametrize("kernel", ["interpreted", "fused"])
def test_the_fused_kernel_trains_or_gives_way_to_the_scan(kernel, recwarn):
    import jax

    fitted = qbench.quantifier("dqn-z-nn", kernel=kernel, **toy.TINY_DQN).fit(*TRAIN)
    np.testing.assert_allclose(fitted.predict(SAMPLE), [0.8, 0.2], atol=0.07)
    gave_way = any("portable scan runs" in str(warning.message) for warning in recwarn)
    assert gave_way == (kernel == "fused" and jax.default_backend() != "gpu")


@pytest.mark.parametrize("method", ["pacc", "ha", "dllp"])
def test_neural_classifiers_learn_numbers(method):
    fitted = qbench.quantifier(method, "mlp", hidden_size=16, steps=300, learning_rate=0.01)
    shares = fitted.fit(*toy.numbers([400, 400])).predict(toy.numbers([160, 40], 1)[0])
    np.testing.assert_allclose(shares, [0.8, 0.2], atol=0.07)


def test_the_cnn_learns_images():
    digits = load_digits(n_class=2)
    fitted = qbench.quantifier("cc", steps=100).fit(digits.images[:200], digits.target[:200])
    assert (fitted.predict_labels(digits.images[200:]) == digits.target[200:]).mean() > 0.9


def test_the_paper_preset_restores_its_literal_settings():
    from qbench.methods.registry import method_named

    settings = method_named("dqn-z-cat").parts("lstm", {}, "paper").settings
    literal = {"optimizer": "sgd", "learning_rate": 1e-5, "activation": "relu", "ranks": "fixed"}
    literal |= {"max_skew": 1, "tuplet_size": 100, "batch_size": 800, "embedding_size": 150}
    assert settings.items() >= literal.items()


def test_a_dqn_that_learned_nothing_says_so():
    idle = toy.TINY_DQN | {"steps": 1, "learning_rate": 1e-9}
    with pytest.warns(qbench.QbenchWarning, match="collapsed"):
        qbench.quantifier("dqn-z-nn", "bag", **idle).fit(*TRAIN)


def test_the_head_of_dqn_doc_undoes_a_weak_classifiers_confusion_as_pacc_does():
    from qbench.methods.contracts import Learned, Validation
    from qbench.methods.dqn.variants import HeldOutHead
    from qbench.sampling.samples import Samples

    held, (sample, _) = toy.posteriors([2000] * 3, gap=1), toy.posteriors([700, 200, 100], 1, 1)
    head = HeldOutHead(head_steps=2000).fit(Learned(None, Validation.of(*held)), seed=0)
    exact = qbench.from_posteriors("pacc", *held).predict(sample)
    assert np.abs(exact - sample.mean(axis=0)).max() > 0.2
    np.testing.assert_allclose(
        head.aggregate(sample, Samples.of(np.arange(1000)))[0], exact, atol=0.02
    )


def test_many_classes_do_not_saturate_dqn_on_numbers():
    labels = np.arange(2000) % 20
    vectors = np.eye(20)[labels] + np.random.default_rng(0).normal(0, 0.2, (2000, 20))
    model = qbench.quantifier("dqn-u-nn", epochs=1, hidden_size=8).fit(vectors, labels)
    assert model._fitted.model.representation.architecture.gain == 5
