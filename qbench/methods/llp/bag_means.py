"""Methods that see each bag only through its mean vector: MeanMap and InvCal."""

import numpy as np
from scipy.special import logit, logsumexp, softmax

from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import LinearWeights, minimise_linear
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, LinearFromBags
from qbench.methods.method import Method

_MOST_BAGS_FOR_A_KERNEL = 3000
_TUBE = 0.1


class MeanMap(LinearFromBags):
    """Maximise the logistic likelihood, which needs only the class means μ (Quadrianto and others
    2009). They are estimated as argmin Σ_bags size × ||Σ_c p_c μ_c - the bag's mean||²."""

    name, about = "meanmap", "Class means from bag means"
    candidates = (0.001, 0.01, 0.1, 1.0, 10.0)

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        # The likelihood needs only each class's sum of vectors, and the least-squares estimate of
        # that sum is a weighted sum of rows. Those weights stand in for the one-hot labels.
        root = np.sqrt(bags.sizes)[:, None]
        unmixing = np.linalg.pinv(bags.shares * root).T / root
        targets = (unmixing * (bags.sizes @ bags.shares))[bags.bag_of_row]
        targets += (1 - targets.sum(axis=1, keepdims=True)) / targets.shape[1]

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            exact = logits.astype(float)
            loss = logsumexp(exact, axis=1).sum() - (targets * exact).sum()
            return loss, softmax(exact, axis=1) - targets

        return minimise_linear(bags.vectors, loss_of_logits, 1 / c, bags.blank_weights(), 100)


class InvCal(LinearFromBags):
    """Fit w · a bag's mean + b ≈ logit(its prevalence) by support vectors (Rüping 2010)."""

    name, about, binary_only = "invcal", "Regression on bag means", True
    candidates = (0.3, 3.0, 30.0, 300.0, 3000.0)

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        from sklearn.svm import SVR, LinearSVR
        from sklearn.utils.extmath import safe_sparse_dot

        means, margin = bags.averaging() @ bags.vectors, 1 / (2 * bags.sizes + 2)
        targets = logit(np.clip(bags.shares[:, 1], margin, 1 - margin))
        if len(targets) > _MOST_BAGS_FOR_A_KERNEL:
            fitted = LinearSVR(C=c, epsilon=_TUBE, loss="squared_epsilon_insensitive", dual=False)
            coefficients = fitted.fit(means, targets).coef_[None]
        else:
            gram = safe_sparse_dot(means, means.T, dense_output=True)
            fitted = SVR(kernel="precomputed", C=c, epsilon=_TUBE, tol=1e-2).fit(gram, targets)
            coefficients = (means[fitted.support_].T @ fitted.dual_coef_.T).T
        return LinearWeights.of_scores(coefficients, fitted.intercept_)


METHODS = [Method.of(learner, "llp", Cc, Terms) for learner in (MeanMap, InvCal)]
