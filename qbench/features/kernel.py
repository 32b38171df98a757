"""Features under which a linear model is a Gaussian kernel machine (Williams and Seeger 2001)."""

from dataclasses import dataclass

import numpy as np

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.features.sharing import shared
from qbench.features.vectors import Features

_LANDMARKS = 800


@storable("landmarks")
@dataclass(frozen=True)
class Landmarks:
    """Whitened kernels exp(-||x - l||²) to some training vectors l, all of unit length."""

    features: Features
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, features: Features, vectors: Documents) -> "Landmarks":
        from sklearn.kernel_approximation import Nystroem

        count = min(_LANDMARKS, len(vectors))
        fitted = Nystroem(gamma=1, n_components=count, random_state=0).fit(vectors)
        return cls(features, fitted.components_, fitted.normalization_.T.astype(np.float32))

    @shared
    def transform(self, documents: Documents) -> Documents:
        cosines = self.features.transform(documents) @ self.landmarks.T
        return np.exp(2 * cosines - 2) @ self.whitening
