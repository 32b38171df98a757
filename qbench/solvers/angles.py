"""The scale arcsin √share, on which a rare class's error is about as large as a common one's."""

import numpy as np


def angle_of(shares: np.ndarray) -> np.ndarray:
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


def share_of(angles: np.ndarray) -> np.ndarray:
    return np.square(np.sin(angles.clip(0, np.pi / 2)))
