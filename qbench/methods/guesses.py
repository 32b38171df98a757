"""Constant guesses: what every method has to beat."""

from dataclasses import dataclass

import numpy as np

from qbench.documents import Documents
from qbench.methods.task import HeldOut, Model, Task
from qbench.sampling.draws import class_shares
from qbench.storable import storable


@storable("guess")
@dataclass(frozen=True)
class Guess(Model):
    shares: np.ndarray

    def encode(self, documents: Documents) -> np.ndarray:
        return np.empty((documents.shape[0], 0), dtype=np.float32)

    def aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.tile(self.shares, (len(indices), 1))

    def held_out(self) -> HeldOut:
        return HeldOut(self.encode(self.shares), np.arange(len(self.shares)))


def uniform(task: Task) -> Guess:
    return Guess(np.full(task.n_classes, 1 / task.n_classes))


def prior(task: Task) -> Guess:
    return Guess(class_shares(task.labels, task.n_classes))
