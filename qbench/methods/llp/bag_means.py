"""Methods that see each bag only through its mean vector: MeanMap and InvCal."""

import numpy as np
from scipy.special import logit, logsumexp, softmax

from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import LinearWeights, minimise_linear
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, LinearFromBags
from qbench.methods.method import Method

# Both are set by hand. With more bags, InvCal solves the primal problem and forms no Gram matrix.
_MOST_BAGS_FOR_A_KERNEL = 3000
_SVR_EPSILON = 0.1  # errors in the logit that are smaller than this cost nothing


class MeanMap(LinearFromBags):
    """MeanMap (Quadrianto and others 2009): logistic regression from estimated class means.

    The logistic likelihood depends on the labels only through the class means μ_c. Those are
    estimated as argmin Σ_bags size × ||Σ_c p_c μ_c - the bag's mean||², for each bag's shares p.
    """

    name = "meanmap"
    about = "Class means from bag means"
    candidates = (0.001, 0.01, 0.1, 1.0, 10.0)

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        # The likelihood needs only each class's sum of vectors, and the least-squares estimate of
        # that sum is a weighted sum of rows. Those weights stand in for the one-hot labels.
        root_sizes = np.sqrt(bags.sizes)[:, None]
        unmixing = np.linalg.pinv(bags.shares * root_sizes).T / root_sizes
        class_counts = bags.sizes @ bags.shares
        targets = (unmixing * class_counts)[bags.bag_of_row]
        # A row's targets must sum to 1, as a one-hot label does.
        targets += (1 - targets.sum(axis=1, keepdims=True)) / targets.shape[1]

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            exact = logits.astype(float)
            loss = logsumexp(exact, axis=1).sum() - (targets * exact).sum()
            return loss, softmax(exact, axis=1) - targets

        start = bags.blank_weights()
        return minimise_linear(bags.vectors, loss_of_logits, 1 / c, start, iterations=100)


class InvCal(LinearFromBags):
    """Inverse calibration (Rüping 2010), for two classes.

    Support vector regression fits w · (a bag's mean vector) + b to the logit of its positive share.
    """

    name = "invcal"
    about = "Regression on bag means"
    binary_only = True
    candidates = (0.3, 3.0, 30.0, 300.0, 3000.0)

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        from sklearn.svm import SVR, LinearSVR
        from sklearn.utils.extmath import safe_sparse_dot

        means = bags.averaging() @ bags.vectors
        margin = 1 / (2 * bags.sizes + 2)  # keeps the logit of a pure bag finite
        targets = logit(np.clip(bags.shares[:, 1], margin, 1 - margin))
        if len(targets) > _MOST_BAGS_FOR_A_KERNEL:
            fitted = LinearSVR(
                C=c, epsilon=_SVR_EPSILON, loss="squared_epsilon_insensitive", dual=False
            )
            coefficients = fitted.fit(means, targets).coef_[None]
        else:
            gram = safe_sparse_dot(means, means.T, dense_output=True)
            fitted = SVR(kernel="precomputed", C=c, epsilon=_SVR_EPSILON, tol=1e-2).fit(
                gram, targets
            )
            coefficients = (means[fitted.support_].T @ fitted.dual_coef_.T).T
        return LinearWeights.of_scores(coefficients, fitted.intercept_)


METHODS = [Method.of(learner, "llp", Cc, Terms) for learner in (MeanMap, InvCal)]
