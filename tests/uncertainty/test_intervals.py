import numpy as np
import pytest

import qbench
from qbench.methods.contracts import HeldBags
from qbench.sampling.samples import Samples
from qbench.uncertainty.bootstrap import Bootstrap
from qbench.uncertainty.conformal import GroupErrors
from tests import toy


@pytest.mark.parametrize("method", ["kdey", "kdey-cs"])
def test_the_bootstrap_does_not_let_a_kernel_know_its_own_row(method):
    # The labels are random, so only a row's own kernel could give its class away.
    posteriors, labels = toy.posteriors([25] * 4, gap=1)[0], np.arange(100) % 4
    with pytest.warns(qbench.QbenchWarning, match="cannot tell"):
        model = qbench.from_posteriors(method, posteriors, labels, bandwidth=0.02)._fitted.model
    one_class = Samples.of(np.flatnonzero(labels == 0))
    replicates = Bootstrap().errors(model, 0).replicates[:5]
    assert model.aggregate(model.validation.encoded, one_class)[0, 0] > 0.9
    found = [each.aggregate(model.validation.encoded, one_class)[0, 0] for each, _ in replicates]
    assert np.mean(found) < 0.45


@pytest.mark.parametrize(("method", "gap"), [("emq", 5), ("pcc", 2.5), ("pacc", 1)])
def test_an_absent_class_has_a_lower_bound_of_zero(method, gap):
    quantifier = qbench.from_posteriors(method, *toy.posteriors([150, 150], gap=gap))
    absent, present = (toy.posteriors(counts, 1, gap)[0] for counts in ([300, 0], [200, 100]))
    assert quantifier.predict_interval(absent)[1][1] == 0
    assert quantifier.predict_interval(present)[1][1] > 0.1


@pytest.mark.parametrize(
    ("groups", "level", "rank"), [(19, 0.95, 19), (39, 0.9, 36), (40, 0.9, 37)]
)
def test_the_conformal_interval_reaches_the_error_of_rank_n_plus_one_times_level(
    groups, level, rank
):
    angles = np.pi / 4 + 0.01 * np.arange(1, groups + 1)
    estimated = np.square([np.sin(angles), np.cos(angles)]).T
    held = HeldBags(np.full((groups, 2), 0.5), estimated, np.full(groups, 50))
    upper = GroupErrors.of_bags(held).intervals(held.shares[:1], held.sizes[:1], level)[1]
    assert upper[0, 0] == pytest.approx(estimated[rank - 1, 0])
