"""A solver's answers as shares."""

import numpy as np

from qbench.base.notices import warn


def checked(solver: str, shares: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """The shares in double precision, with a warning for any solve that stopped early."""
    if failed := int((~converged).sum()):
        warn(
            f"The {solver} solver did not converge on {failed:,} of {converged.size:,} samples; "
            "their estimates are its last iterate."
        )
    return normalised(shares)


def normalised(shares: np.ndarray) -> np.ndarray:
    exact = np.maximum(shares.astype(np.float64), 0)
    return exact / exact.sum(axis=-1, keepdims=True)
