"""Time fine-tuning beside PyTorch: python -m benchmarks.transformer_step

It needs torch and transformers. Both sides take the same batches of semeval2016-d, with frozen word
embeddings, dropout on the states, clipping and Adam. PyTorch pads to each batch's longest text.
"""

from functools import partial

import jax
import numpy as np
import torch
from transformers import AutoModel

from benchmarks.measuring import interleaved, record
from qbench.data.loading import load_dataset
from qbench.features.hub import DEFAULT_TRANSFORMER, locate
from qbench.methods.classifiers.network import NetworkClassifier
from qbench.methods.encoders import Transformer
from qbench.methods.networks.training import Untrained
from qbench.methods.tasks import Training
from qbench.nets.batches import Batches, in_batches, of_like_length
from qbench.nets.step import initial_state, train_steps
from qbench.nets.training import each_at_its_width

STEPS, SIZE, RATE = 12, 32, 1e-4


def peer(attention: str, in_bfloat16: bool, inputs: np.ndarray, batches: tuple):
    folder = locate(DEFAULT_TRANSFORMER, "config.json").parent
    options = {"attn_implementation": attention, "attention_probs_dropout_prob": 0.0}
    model = AutoModel.from_pretrained(folder, add_pooling_layer=False, **options).train()
    model.embeddings.word_embeddings.requires_grad_(False)
    head = torch.nn.Linear(model.config.hidden_size, 2)
    trained = [own for own in (*model.parameters(), *head.parameters()) if own.requires_grad]
    optimizer = torch.optim.Adam(trained, RATE, fused=True)

    def steps() -> None:
        for rows, shares in zip(*batches, strict=True):
            tokens = torch.tensor(inputs[rows.ravel()])
            tokens = tokens[:, : (tokens > 0).sum(1).max()]
            present = tokens > 0
            with torch.autocast("cpu", torch.bfloat16, in_bfloat16):
                states = model((tokens - 1).clamp(0), present.long())[0] * present[..., None]
            logits = head(states.sum(1) / present.sum(1, keepdim=True))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.tensor(shares)).backward()
            torch.nn.utils.clip_grad_norm_(trained, 1)
            optimizer.step()

    return steps


def prepared() -> tuple[Untrained, Batches]:
    train, rng = load_dataset("semeval2016-d").train, np.random.default_rng(0)
    task = Training(documents=train.documents, n_classes=2, seed=0, encoder=Transformer())
    learner = NetworkClassifier.picking(NetworkClassifier.tuned_defaults("transformer"))
    untrained = Untrained.of(learner, task, rows := rng.permutation(len(train.labels)))
    rows = of_like_length(rows, (untrained.inputs > 0).sum(axis=1), SIZE, rng)[: STEPS * SIZE]
    return untrained, in_batches(rows[:, None], np.eye(2)[train.labels[rows]], SIZE)


def own_steps(untrained: Untrained, batches: Batches):
    step = partial(train_steps, untrained.blueprint(), untrained.objective())
    states = [initial_state(untrained.blueprint(), 0, untrained.pretrained())]

    def ours() -> None:
        given = untrained.inputs, batches, np.full(STEPS, RATE, np.float32), jax.random.key(0)
        states.append(each_at_its_width(step, states.pop(), *given)[0])

    return ours


if __name__ == "__main__":
    untrained, batches = prepared()
    calls = {"qbench": own_steps(untrained, batches)}
    calls |= {
        f"PyTorch, {own} attention, {kind}": peer(own, kind != "float32", untrained.inputs, batches)
        for own in ("sdpa", "eager")
        for kind in ("float32", "bfloat16")
    }
    interleaved(calls, 1)  # compiles, and warms up
    taken = [
        {"side": side, "ms": 1000 * own / STEPS} for side, own in interleaved(calls, 3).items()
    ]
    record("transformer_step", taken, "torch", "transformers")
