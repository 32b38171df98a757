"""dqn-z-nn in PyTorch, in each form that could be its fastest.

It has no recurrent dropout, which cuDNN and oneDNN lack; that only helps it.
"""

from collections.abc import Callable
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from qbench.nets.architecture import Architecture


class Form(NamedTuple):
    packed: bool = False
    sparse: bool = False  # updates of the embeddings
    aligned: bool = False  # embeddings widened to a multiple of 8, which tensor cores prefer


class Peer(nn.Module):
    def __init__(self, shape: Architecture, form: Form) -> None:
        super().__init__()
        self.shape, self.packed = shape, form.packed
        size = shape.embedding_size + form.aligned * (-shape.embedding_size % 8)
        self.embedding = nn.Embedding(shape.input_shape[0], size, sparse=form.sparse)
        self.lstm = nn.LSTM(size, shape.hidden_size, batch_first=True)
        self.each = nn.Linear(shape.hidden_size, 256)
        self.head = nn.Sequential(
            nn.Linear(256, 256), nn.Sigmoid(), nn.Linear(256, shape.n_classes)
        )

    def encode(self, tokens: Tensor) -> Tensor:
        """The mean of each document's states."""
        present, shape = tokens > 0, self.shape
        lengths = present.sum(1).clamp(min=1)
        mask = torch.ones(len(tokens), self.lstm.input_size, device=tokens.device)
        if self.training:
            tokens = torch.where(
                torch.rand_like(tokens, dtype=torch.float) < shape.word_dropout, 1, tokens
            )
            mask = nn.functional.dropout(mask, shape.dropout)
        if not self.packed:
            states = self.lstm(self.embedding(tokens) * mask[:, None])[0]
            return torch.bmm(present[:, None].to(states.dtype), states)[:, 0] / lengths[:, None]
        # Token numbers are packed before the look-up, so that no padding is ever embedded.
        rows = torch.arange(len(tokens))[:, None].expand_as(tokens)
        packed = pack_padded_sequence(torch.stack([tokens, rows], -1), lengths, True, False)
        words, row = packed.data.unbind(-1)
        states = self.lstm(packed._replace(data=self.embedding(words) * mask[row]))[0].data
        return (
            states.new_zeros(len(tokens), shape.hidden_size).index_add(0, row, states)
            / lengths[:, None]
        )

    def loss(self, tokens: Tensor, shares: Tensor) -> Tensor:
        features = self.each(self.encode(tokens)).relu().view(len(shares), -1, 256)
        estimated = self.head(features.mean(1)).float().softmax(-1)
        middle = (estimated + shares) / 2
        return (
            torch.xlogy(shares, shares / middle) + estimated * (estimated / middle).log()
        ).sum() / 2


def forms(on_gpu: bool) -> dict[str, Form]:
    """On a GPU each is cuDNN in float16 under a CUDA graph, which needs fixed shapes."""
    if on_gpu:
        return {"cuDNN": Form(), "cuDNN, aligned": Form(aligned=True)}
    return {"padded": Form(), "packed": Form(True), "packed, sparse Adam": Form(True, True)}


def steps_and_encoding(
    shape: Architecture,
    form: Form,
    tokens: np.ndarray,
    shares: np.ndarray,
    on_gpu: bool,
) -> tuple[Callable[[], None], Callable[[], None]]:
    """Two functions over all batches (steps, documents, width): train on them, and encode them."""
    device = "cuda" if on_gpu else "cpu"
    peer = Peer(shape, form).to(device)
    dense = [p for p in peer.parameters() if not (form.sparse and p is peer.embedding.weight)]
    optimizers = [torch.optim.Adam(dense, 1e-3, fused=True, capturable=on_gpu)]
    optimizers += [torch.optim.SparseAdam([peer.embedding.weight])] if form.sparse else []
    batches = [torch.tensor(batch.astype(np.int64), device=device) for batch in tokens]
    if not on_gpu:
        batches = [batch[:, : int((batch > 0).sum(1).max())] for batch in batches]
    targets = torch.tensor(shares, device=device)

    def half_precision() -> torch.autocast:
        return torch.autocast(device, torch.float16, enabled=on_gpu, cache_enabled=False)

    def step(batch: Tensor, target: Tensor) -> None:
        peer.train().zero_grad()
        with half_precision():
            loss = peer.loss(batch, target)
        loss.backward()
        nn.utils.clip_grad_norm_(dense, 1)
        for optimizer in optimizers:
            optimizer.step()

    def encode(batch: Tensor, target: Tensor) -> None:
        with torch.no_grad(), half_precision():
            peer.eval().encode(batch)

    def over_batches(one: Callable[[Tensor, Tensor], None]) -> Callable[[], None]:
        one = _graphed(one, batches[0].clone(), targets[0].clone()) if on_gpu else one

        def run() -> None:
            for batch, target in zip(batches, cycle(targets)):
                one(batch, target)
            if on_gpu:
                torch.cuda.synchronize()

        return run

    return over_batches(step), over_batches(encode)


def _graphed(
    one: Callable[[Tensor, Tensor], None], batch: Tensor, target: Tensor
) -> Callable[[Tensor, Tensor], None]:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            one(batch, target)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        one(batch, target)

    def replay(new_batch: Tensor, new_target: Tensor) -> None:
        batch.copy_(new_batch)
        target.copy_(new_target)
        graph.replay()

    return replay
