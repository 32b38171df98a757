"""Credible intervals under a flat Dirichlet prior on the prevalences.

They read the classifier's posteriors, so all methods on one classifier get the same ones.
"""

import numpy as np

from qbench.base.notices import warn
from qbench.methods.aggregators.likelihood import Kdey
from qbench.methods.contracts import Rows, Validation
from qbench.sampling.samples import Samples, gathered, generator
from qbench.uncertainty.contracts import Estimated, FromRows

_MOST_DIVERGENT = 0.05  # of a sample's draws, before the user is warned; set by hand


class Bayesian(FromRows):
    """An interval between two quantiles of a sampled posterior distribution of the shares."""

    def sampled(
        self, held: Validation, rows: Rows, samples: Samples, seed: int, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the sampler on one batch of samples.

        Args:
            held: the validation rows.
            rows: the pool's posteriors (documents, classes).
            samples: indices into the pool.
            seed: of the sampler.
            level: the posterior mass between the bounds.

        Returns:
            The bounds (samples, 2, classes), and each sample's fraction of divergent draws.
        """
        raise NotImplementedError

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        held = estimated.model.validation
        assert held is not None
        rows = estimated.rows.posteriors
        seed = int(generator(estimated.seed, "bayes").integers(2**31))
        divergent: list[bool] = []

        def of_batch(samples: Samples) -> np.ndarray:
            bounds, fractions = self.sampled(held, rows, samples, seed, level)
            divergent.extend(fractions > _MOST_DIVERGENT)
            return bounds

        bounds = gathered(of_batch, estimated.batches).astype(float).swapaxes(0, 1)
        if any(divergent):
            warn(
                f"The sampler of {self.name} often diverged on {sum(divergent):,} of "
                f"{len(divergent):,} samples, whose intervals may be too narrow."
            )
        return bounds


class BayesianCounts(Bayesian):
    """The held-out rows of class c give counts of predicted labels ~ Multinomial(φ_c), and the
    sample's are ~ Multinomial(Σ p_c φ_c), with flat priors on p and φ (Ziegler and Czyż 2024)."""

    name = "bayes"
    about = "Ziegler and Czyż's model of the predicted labels"

    def sampled(
        self, held: Validation, rows: Rows, samples: Samples, seed: int, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        from qbench.solvers.batching import over_items
        from qbench.solvers.credible import of_counts

        confusion = np.zeros((held.n_classes, held.n_classes), np.float32)  # true by predicted
        np.add.at(confusion, (held.labels, held.rows.argmax(axis=1)), held.weights)
        predicted = rows.argmax(axis=1)[samples.indices]
        counts = np.array(
            [
                np.bincount(labels, weights, held.n_classes)
                for labels, weights in zip(predicted, samples.weights, strict=True)
            ]
        )
        return over_items(of_counts, (confusion, seed, level), counts)


class BayesianKdey(Bayesian):
    """The likelihood Π_x Σ_c p_c f_c(x) of KDEy, whose densities f are held fixed. So the noise of
    the labelled data is left out."""

    name = "bayes-kdey"
    about = "KDEy's likelihood"

    def sampled(
        self, held: Validation, rows: Rows, samples: Samples, seed: int, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        from qbench.solvers.batching import over_samples
        from qbench.solvers.credible import of_densities

        densities = Kdey().calibrate(held).densities(rows, samples, is_relative=True)
        return over_samples(of_densities, (seed, level), densities, samples)
