import jax
import numpy as np
import pytest

from qbench.base.notices import TrainingError
from qbench.nets import training
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.losses import cross_entropy
from qbench.nets.network import TABLE, Blueprint
from qbench.nets.step import Objective, initial_state, train_steps

SHAPE = Blueprint(Architecture("bag", (1024,), 2, embedding_size=4, hidden_size=4, dropout=0.2))
OBJECTIVE = Objective(cross_entropy, "adam", 1e-3)
TOKENS = np.random.default_rng(0).integers(2, 20, (40, 4)).astype(np.uint16)


def batches_of_epoch(epoch):
    rows = np.random.default_rng(epoch).integers(40, size=(25, 8, 1), dtype=np.int32)
    return Batches(rows, np.eye(2, dtype=np.float32)[rows[..., 0] % 2])


def train(errors, on_epoch=lambda *_: None, checkpoint=None, patience=9):
    schedule = training.Schedule(OBJECTIVE, 0.01, "cosine", epochs=6, patience=patience, seed=0)
    errors = iter(errors)
    return training.train(
        SHAPE, schedule, TOKENS, batches_of_epoch, lambda _: next(errors), on_epoch, checkpoint
    )


def test_training_stops_early_and_keeps_the_best_epoch():
    seen = []
    trained = train([3, 1, 2, 2, 0, 0], lambda done, *_: seen.append(done), patience=2)
    assert (trained.epoch, trained.validation_error, seen) == (2, 1, [1, 2, 3, 4])


def test_no_epoch_after_the_first_compiles():
    sizes = []
    train(range(6), lambda *_: sizes.append(train_steps.__wrapped__._cache_size()))
    assert len(set(sizes)) == 1


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(StopIteration):
        train([6, 5, 4], checkpoint=tmp_path / "kept.npz")
    resumed, whole = train([3, 2, 1], checkpoint=tmp_path / "kept.npz"), train([6, 5, 4, 3, 2, 1])
    assert resumed.epoch == 6
    jax.tree.map(np.testing.assert_array_equal, resumed.weights, whole.weights)


def test_divergence_is_an_error():
    with pytest.raises(TrainingError, match="diverged in epoch 2"):
        train([1, float("nan")])


def test_only_the_embeddings_of_words_in_a_batch_move():
    before = np.array(initial_state(SHAPE, 0).parameters[TABLE])
    moved = (train(range(6)).weights[TABLE] != before).any(axis=1)
    assert moved[2:20].all() and not moved[20:].any()


def test_weight_decay_is_the_gradient_of_the_penalty():
    def stepped(decay):
        batch = Batches(*(part[:1] for part in batches_of_epoch(0)))
        objective, state = Objective(cross_entropy, "sgd", decay), initial_state(SHAPE, 0)
        rates, key = np.float32([0.1]), jax.random.key(0)
        return train_steps(SHAPE, objective, state, TOKENS, batch, rates, key)[0].parameters

    name = "head/output/kernel"
    start = initial_state(SHAPE, 0).parameters[name]
    np.testing.assert_allclose(stepped(0.0)[name] - stepped(0.5)[name], 0.1 * start, atol=1e-6)


@pytest.mark.parametrize("epochs", [24, 49, 50])
def test_short_epochs_are_joined_but_none_is_lost(epochs):
    drawn, reported = set(), []

    def one_step(epoch):
        drawn.add(epoch)
        return Batches(*(part[:1] for part in batches_of_epoch(epoch)))

    schedule, errors = training.Schedule(OBJECTIVE, 0.01, "cosine", epochs, 9, 0), iter([2, 1])
    trained = training.train(
        SHAPE,
        schedule,
        TOKENS,
        one_step,
        lambda _: next(errors),
        lambda *progress: reported.append(progress[:2]),
    )
    assert (
        drawn == set(range(epochs)) and reported[-1] == (epochs, epochs) and trained.epoch == epochs
    )
