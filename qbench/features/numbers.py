"""Scaling of numeric features and images."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents, flattened, is_sparse
from qbench.base.storable import storable


@storable("scaled")
@dataclass(frozen=True)
class Scaled:
    """Standardised columns. Sparse input is scaled but not centred, and stays sparse."""

    mean: np.ndarray
    scale: np.ndarray
    keep_sparse: bool

    @classmethod
    def fit(cls, documents: Documents) -> "Scaled":
        from sklearn.preprocessing import StandardScaler

        flat = flattened(documents)
        if is_sparse(flat):
            # A rare column has a tiny deviation, and dividing by that would blow it up.
            largest = abs(flat).max(axis=0).toarray().ravel()
            return cls(np.zeros_like(largest), np.where(largest > 0, largest, 1), True)
        if documents.ndim > 2:  # pixels share one scale, or a blank border would be amplified
            ones = np.ones(flat.shape[1])
            return cls(ones * flat.mean(), ones * (flat.std() or 1), False)
        scaler = StandardScaler().fit(flat)
        return cls(scaler.mean_, scaler.scale_, False)

    def transform(self, documents: Documents) -> Documents:
        """(documents, features), as float32."""
        flat = flattened(documents)
        if self.keep_sparse:
            return (sparse.csr_matrix(flat) @ sparse.diags(1 / self.scale)).astype(np.float32)
        dense = flat.toarray() if is_sparse(flat) else flat
        return ((dense - self.mean) / self.scale).astype(np.float32)


@storable("unscaled")
@dataclass(frozen=True)
class Unscaled:
    """The numbers as they are, for trees."""

    def transform(self, documents: Documents) -> Documents:
        return flattened(documents).astype(np.float32)
