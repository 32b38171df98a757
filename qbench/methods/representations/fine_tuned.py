"""A fine-tuned transformer as a member of `auto`'s stack."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qbench.base.documents import Documents, kind_of
from qbench.base.notices import InputError, muted, note
from qbench.base.storable import storable
from qbench.features import pretrained
from qbench.features.subwords import Published, identity_of
from qbench.methods.contracts import Representation
from qbench.methods.encoders import Transformer
from qbench.methods.representations.network import NetworkClassifier
from qbench.methods.settings import Part, setting
from qbench.methods.tasks import Task
from qbench.methods.validation import Fold, cross_fit
from qbench.solvers.calibration import log_of

_OPERATIONS_A_SECOND = 1e11  # about what two cores of a CPU reach in training


@storable("fine-tuned")
@dataclass(frozen=True)
class FineTuned:
    networks: list[Representation]  # one a fold
    weight: float = 1.0

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.mean([log_of(net.encode(documents)) for net in self.networks], 0)


class MayFineTune(Part):
    transformer: Literal["on-accelerator", "yes", "no"] = setting(
        "on-accelerator", "Whether auto fine-tunes one"
    )
    base_model: str = Transformer.same_setting("base_model")
    subwords: int = Transformer.same_setting("subwords")

    def fine_tunes(self, documents: Documents) -> bool:
        if kind_of(documents) != "text" or self.transformer != "on-accelerator":
            return kind_of(documents) == "text" and self.transformer == "yes"

        from qbench.base.runtime import platform

        if platform() == "cpu" or not pretrained.installed():
            return False
        try:
            identity_of(self.base_model)
        except InputError as error:
            raise InputError(
                f"{error} To fit without a fine-tuned transformer, add --set transformer=no."
            ) from None
        return True

    def fine_tuned(self, task: Task, folds: list[Fold]) -> tuple[FineTuned, np.ndarray]:
        """The folds' networks, and each row's logits from the one that did not train on it."""
        encoder = Transformer(base_model=self.base_model, subwords=self.subwords)
        learner = NetworkClassifier.picking(NetworkClassifier.tuned_defaults(encoder.name))
        operations = self._operations(task.documents) * learner.epochs * (len(folds) - 1)
        minutes = operations / _OPERATIONS_A_SECOND / 60
        note(
            f"auto fine-tunes {self.base_model} on {len(folds)} folds: about {minutes:,.0f} min on "
            "two CPU cores. --set transformer=no leaves it out."
        )
        task = replace(task, encoder=encoder, checkpoint=None)

        def trained(known: np.ndarray, held: np.ndarray) -> tuple[Representation, np.ndarray]:
            network, validation, *_ = learner.fit_on(task, known, held)
            assert validation is not None
            return network, log_of(validation.rows)

        with muted():
            networks, logits = cross_fit(folds, trained)
        return FineTuned(networks), logits

    def _operations(self, texts: Documents) -> float:
        """Of one epoch: six for each token and weight."""
        model, some = Published(self.base_model), texts[:: 1 + len(texts) // 1000]
        with muted():
            kept = model.subwords(self.subwords).transform(some) > 0
        tokens = kept.sum() * len(texts) / len(some)
        width, inner = model.sizes.hidden_size, model.sizes.intermediate_size
        return 6.0 * tokens * model.sizes.num_hidden_layers * (4 * width + 2 * inner) * width
