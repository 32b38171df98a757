"""Time dqn-z-nn's training step and encoding beside PyTorch's: python -m benchmarks.training_step

On a GPU, both of qbench's LSTM kernels are timed.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measuring import interleaved, record, seconds
from qbench.base.runtime import device_name, platform
from qbench.data.loading import load_dataset
from qbench.methods.networks.training import Untrained
from qbench.methods.registry import METHODS
from qbench.methods.settings import Settings
from qbench.methods.tasks import Task
from qbench.nets import network
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.step import initial_state, train_steps

ON_GPU = platform() == "gpu"
STEPS = {"agnews": 20 if ON_GPU else 10, "imdb": 20 if ON_GPU else 2}
ROUNDS = {"agnews": 21, "imdb": 5}


@cache
def matmul_rate() -> float:
    """The hardware's limit: operations a second in a large matrix product."""
    size = 8192 if ON_GPU else 2048
    square, multiply = (
        jnp.ones((size, size), jnp.bfloat16 if ON_GPU else jnp.float32),
        jax.jit(jnp.matmul),
    )
    return (
        2
        * size**3
        / min(seconds(lambda: multiply(square, square).block_until_ready()) for _ in range(8))
    )


def own_calls(
    untrained: Untrained, batches: Batches, documents: np.ndarray
) -> tuple[Callable[[], Any], ...]:
    blueprint = untrained.blueprint()
    objective = untrained.objective()
    state = [initial_state(blueprint, 0)]
    inputs = jax.device_put(untrained.inputs)
    rates = np.full(len(batches.indices), 1e-3, np.float32)

    def steps() -> None:
        state[0], loss = train_steps(
            blueprint, objective, state[0], inputs, batches, rates, jax.random.key(0)
        )
        loss.block_until_ready()

    return steps, lambda: network.features(untrained.architecture, state[0].parameters, documents)


def hopeless_forms(shape: Any, tokens: np.ndarray, shares: np.ndarray, part: int) -> set[str]:
    """Forms that take three times the peer's best on a few documents; a batch takes minutes."""
    from benchmarks import torch_peer

    if ON_GPU:
        return set()
    small = (tokens[:1, :32], shares[:1, :1], False)
    calls = {
        form: torch_peer.steps_and_encoding(shape, options, *small)[part]
        for form, options in torch_peer.forms(False).items()
    }
    taken = interleaved(calls, 2)
    return {form for form in taken if taken[form] > 3 * min(taken.values())}


def prepared(name: str, count: int, settings: Settings) -> tuple[Untrained, Batches]:
    """Return the network for a data set, and its first `count` batches."""
    dataset = load_dataset(name)
    encoder, learner, *_ = METHODS["dqn-z-nn"].parts("lstm", settings)
    documents, labels = dataset.train.documents, dataset.train.labels
    task = Task(
        documents=documents, labels=labels, n_classes=len(dataset.classes), encoder=encoder, seed=0
    )
    rows = np.arange(len(task.labels))
    batches = Batches(*(part[:count] for part in learner.batches(task, rows, 0)))
    return Untrained.of(learner, task, rows), batches


def kernels() -> list[str]:
    """Return the LSTM kernels that run here."""
    if not ON_GPU:
        return ["scan"]
    from qbench.nets.fused import why_unusable

    if reason := why_unusable(Architecture.hidden_size):
        print(f"The fused kernel is left out: it cannot run here ({reason}).")
        return ["scan"]
    return ["scan", "fused"]


def measure(
    name: str, untrained: Untrained, batches: Batches, own_kernels: list[str], has_peer: bool = True
) -> list[dict[str, Any]]:
    """Time the step and the encoding under each kernel, beside PyTorch if `has_peer`."""
    count = len(batches.indices)
    tokens = untrained.inputs[batches.indices.reshape(count, -1)]
    shape = untrained.architecture
    ours = {
        kernel: own_calls(
            replace(untrained, architecture=replace(shape, kernel=kernel)),
            batches,
            np.concatenate(tokens),
        )
        for kernel in own_kernels
    }
    theirs = {}
    if has_peer:
        from benchmarks import torch_peer

        theirs = {
            form: torch_peer.steps_and_encoding(shape, options, tokens, batches.shares, ON_GPU)
            for form, options in torch_peer.forms(ON_GPU).items()
        }
    operations = (
        2 * (tokens > 0).sum() * (shape.embedding_size + shape.hidden_size) * 4 * shape.hidden_size
    )
    measured = []
    for part, what in enumerate(["training step", "encoding"]):
        calls = {key: both[part] for key, both in (ours | theirs).items()}
        hopeless = hopeless_forms(shape, tokens, batches.shares, part) if has_peer else set()
        close = {key: call for key, call in calls.items() if key not in hopeless}
        first = {key: seconds(call) for key, call in close.items()}
        if has_peer and not ON_GPU:  # where a first call has no warm-up to speak of
            least = min(first[key] for key in close.keys() - ours.keys())
            close = {k: call for k, call in close.items() if k in ours or first[k] < 3 * least}
        taken = interleaved(close, ROUNDS.get(name, 1))
        best = min(close.keys() - ours.keys(), key=taken.__getitem__, default="")
        measured += [
            {
                "dataset": name,
                "what": what,
                "device": device_name(),
                "kernel": kernel,
                "qbench_ms": 1000 * taken[kernel] / count,
                "torch_ms": 1000 * taken[best] / count if has_peer else None,
                "torch_form": best,
                "compile_seconds": first[kernel] - taken[kernel],
                "share_of_limit": None if part else 3 * operations / taken[kernel] / matmul_rate(),
            }
            for kernel in ours
        ]
    return measured


def on_real_batches() -> list[dict[str, Any]]:
    own_kernels = kernels()
    return [
        row
        for name, count in STEPS.items()
        for row in measure(name, *prepared(name, count, {}), own_kernels)
    ]


if __name__ == "__main__":
    record(f"training_step_{platform()}", on_real_batches(), "torch")
