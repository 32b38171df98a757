"""Accelerated multiplicative updates on the simplex, penalised likelihood, and kernel densities."""

from collections.abc import Callable

import numpy as np

from qbench.sampling.samples import Samples
from qbench.solvers.shares import Solved, in_blocks

# The limits of `ascend` are set by hand, for inputs of single precision.
MAX_CYCLES = 1000
_TOLERANCE = 5e-7  # it has converged when no share moves by more
_LEAST_SHARE = 1e-12  # a share of exactly 0 could never grow again
# Subnormal numbers are slow, and a kernel of e⁻⁶⁰ is as good as nothing.
_LEAST_EXPONENT = -60

# From the shares (samples, classes) and those samples' data, to the objectives to maximise
# (samples,) and each class's growth factor (samples, classes).
Ascent = Callable[..., tuple[np.ndarray, np.ndarray]]


def ascend(evaluate: Ascent, start: np.ndarray, *data: np.ndarray) -> Solved:
    """Iterate the update p <- normalise(p × growth) to its limit, with squared extrapolation.

    A cycle takes two plain updates, and extrapolates their path in one leap. It then updates from
    the leap, and keeps the result unless the objective has fallen. The samples take their cycles
    together, and each leaves when it has converged.

    Args:
        evaluate: `evaluate(shares, *data)` gives the objectives and the growth factors.
        start: every sample's first shares, (classes,), all above 0.
        data: arrays with a first axis of samples.
    """

    def update(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the objectives at these shares, the normalised growth, and the next shares."""
        objectives, growth = evaluate(shares, *data)
        growth = growth / _dots(shares, growth)
        return objectives[:, None], growth, np.maximum(shares * growth, _LEAST_SHARE)

    count = len(data[0])
    shares = np.tile(start.astype(float), (count, 1))
    found = shares.copy()
    converged = np.zeros(count, bool)
    active: np.ndarray = np.arange(count)
    longest_stride: np.ndarray = np.full((count, 1), 4.0)  # it grows while leaps succeed
    for _ in range(MAX_CYCLES):
        first_objectives, growth, first = update(shares)
        velocity = first - shares
        # A tiny share can move little and still be growing; its growth factor tells.
        is_still = ((np.abs(velocity) < _TOLERANCE) & (growth < 1 + 1e-3)).all(axis=1)

        # The leap follows the first and second differences of three points.
        _, _, second = update(first)
        bend = second - first - velocity
        stride = np.sqrt(_dots(velocity, velocity) / (_dots(bend, bend) + 1e-30))
        stride = np.minimum(np.maximum(stride, 1), longest_stride)
        leap = shares + 2 * stride * velocity + stride**2 * bend
        # A class thrown to zero could never return, so a leap takes at most nine tenths of it.
        leap = np.maximum(leap, second / 10)

        # The limit on a stride grows if it held back a good leap, and falls after a bad one.
        objectives, _, after_leap = update(leap / leap.sum(axis=1, keepdims=True))
        is_good = objectives >= first_objectives - 1e-6
        raised = np.where(stride >= longest_stride, 4 * longest_stride, longest_stride)
        longest_stride = np.maximum(np.where(is_good, raised, stride / 2), 1)
        shares = np.where(is_good, after_leap, second)

        found[active] = shares
        converged[active] = is_still
        if is_still.all():
            break
        if is_still.any():
            remains = ~is_still
            active = active[remains]
            shares = shares[remains]
            longest_stride = longest_stride[remains]
            data = tuple(each[remains] for each in data)
    return Solved(found, converged)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot product of each pair of rows, (rows, 1)."""
    return np.einsum("sc,sc->s", first, second)[:, None]


def kernel_densities(
    points: np.ndarray,
    centres: np.ndarray,
    members: np.ndarray,
    bandwidth: float,
    left_out: np.ndarray | None = None,
) -> np.ndarray:
    """Return each class's Gaussian kernel density at each point, relative to the largest there.

    Args:
        points: where to evaluate, (points, d).
        centres: the kernels' centres, (centres, d).
        members: each centre's weight in each class, (centres, classes).
        bandwidth: the kernel's standard deviation.
        left_out: for each point, the number of a centre to skip, (points,).

    Returns:
        (points, classes). Each row's largest entry is 1, so the nearest class never underflows.
    """
    exponents = _exponents(points, centres, bandwidth, left_out)
    exponents -= exponents.max(axis=1, keepdims=True)
    densities = _kernels(exponents) @ members
    return densities / densities.max(axis=1, keepdims=True)


def mean_kernels(
    points: np.ndarray,
    centres: np.ndarray,
    members: np.ndarray,
    bandwidth: float,
    left_out: np.ndarray | None = None,
) -> np.ndarray:
    """Return each class's mean of exp(-||point - centre||² / 2 bandwidth²): (points, classes).

    The arguments are those of `kernel_densities`. These values can be compared between points.
    """
    exponents = _exponents(points, centres, bandwidth, left_out)
    exponents -= _dots(points, points) / np.float32(2 * bandwidth**2)
    return _kernels(exponents) @ members


def _exponents(
    points: np.ndarray, centres: np.ndarray, bandwidth: float, left_out: np.ndarray | None
) -> np.ndarray:
    """Return (x·c - ||c||² / 2) / bandwidth² for each point x and centre c, or -∞ if left out."""
    precision = np.float32(bandwidth**-2)
    exponents = (precision * points) @ centres.T
    exponents -= precision / 2 * _dots(centres, centres).T
    if left_out is not None:
        exponents[np.arange(len(points)), left_out] = -np.inf
    return exponents


def _kernels(exponents: np.ndarray) -> np.ndarray:
    """Exponentiate in place."""
    np.maximum(exponents, _LEAST_EXPONENT, out=exponents)
    return np.exp(exponents, out=exponents)


def penalised_shares(
    densities: np.ndarray,
    start: np.ndarray,
    samples: Samples,
    penalty: np.ndarray,
    pseudo_count: float,
) -> Solved:
    """Maximise the mean log likelihood - p·Qp / 2 + k Σ_c log p_c / n over each sample's shares p.

    The gradient's positive terms over its negative ones give a multiplicative update.

    Args:
        densities: each class's density at each row, (pool, classes). A row's scale does not matter.
        start: the first shares, (classes,).
        samples: each one's row numbers, weights and size n.
        penalty: Q, symmetric, (classes, classes).
        pseudo_count: k, which a Dirichlet prior adds to each class.
    """

    def evaluate(
        shares: np.ndarray, by_class: np.ndarray, weights: np.ndarray, prior_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mixture = (shares[:, None] @ by_class)[:, 0] + 1e-30
        slope = shares @ penalty
        cost = _dots(shares, slope)
        log_prior = prior_weight * np.log(shares).sum(axis=1, keepdims=True)
        objective = _dots(weights, np.log(mixture)) - cost / 2 + log_prior
        em_growth = (by_class @ (weights / mixture)[:, :, None])[:, :, 0]
        gain = em_growth + prior_weight / shares + cost - slope
        # Both sides get |Q|p, which keeps them positive and damps the step.
        damping = shares @ np.abs(penalty)
        return objective[:, 0], (gain + damping) / (1 + prior_weight * len(start) + damping)

    def of_block(some: slice) -> Solved:
        block = samples.part(some)
        by_class = densities.take(block.indices, axis=0).swapaxes(1, 2).astype(float, "C")
        weights = block.weights / block.totals[:, None]
        return ascend(evaluate, start, by_class, weights, pseudo_count / block.sizes[:, None])

    count, size = samples.indices.shape
    return in_blocks(of_block, count, size * len(start))
