"""Rows with a sketch of their document beside the posteriors, for aggregators that see drift."""

from dataclasses import dataclass, replace

import numpy as np

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.features.blanks import unreported
from qbench.features.sketch import Sketch
from qbench.methods.contracts import Learned, Learner, Representation, Rows
from qbench.methods.encoders import Terms
from qbench.methods.representations.given import AsGiven
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.sampling.draws import generator

# The same under every encoder, so that drift has one scale.
_WORDS = Terms(max_terms=20_000, word_pairs=False)


@storable("sketched")
@dataclass(frozen=True)
class Sketched:
    posteriors: Representation
    sketch: Sketch

    def encode(self, documents: Documents) -> Rows:
        return np.hstack([self.posteriors.encode(documents), self.sketch.transform(documents)])


def with_sketch(learned: Learned, learner: Learner, task: Task) -> Learned:
    if isinstance(learner, AsGiven) or (held := learned.validation) is None:
        return learned
    with unreported():
        features, vectors = task.vectors(_WORDS)
    sketch = Sketch.fit(features, vectors, generator(task.seed, "sketch"))
    if isinstance(learner, Validating) and len(held.labels) < len(task.labels):
        vectors = vectors[learner.hold_out(task)[1]]
    columns = sketch.of_vectors(vectors)
    held = replace(held, rows=np.hstack([held.rows, columns]), sketch_width=columns.shape[1])
    return learned._replace(
        representation=Sketched(learned.representation, sketch), validation=held
    )
