import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import sklearn
from packaging.requirements import Requirement
from packaging.version import Version
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from qbench.features.numbers import Unscaled
from qbench.methods.representations.boosting import Boosted
from tests import toy

KNOWN = {(1, 6), (1, 7), (1, 8), (1, 9), (1, 10)}


def test_the_export_meets_only_versions_that_it_knows():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    needs = map(Requirement, project["project"]["dependencies"])
    allowed = next(need.specifier for need in needs if need.name == "scikit-learn")
    met = {(1, minor) for minor in range(max(KNOWN)[1] + 2) if f"1.{minor}" in allowed}
    unknown = (met | {Version(sklearn.__version__).release[:2]}) - KNOWN
    assert not unknown, (
        f"Boosted.of reads private attributes, and is untried on scikit-learn {unknown}. "
        "Run this file's other test there, and then add the version to KNOWN."
    )


@pytest.mark.parametrize("counts", [[100, 60], [60, 60, 40]])
def test_the_export_predicts_as_scikit_learn_does_without_it(counts, monkeypatch):
    vectors, new = (toy.numbers(counts, seed, gap=1)[0].astype("f") for seed in (0, 1))
    fitted = HistGradientBoostingClassifier(max_iter=20).fit(vectors, toy.labels_of(counts))
    expected, exported = fitted.predict_proba(new), Boosted.of(Unscaled(), fitted)
    vars(fitted).clear()
    for name in [name for name in sys.modules if name.startswith("sklearn")]:
        monkeypatch.setitem(sys.modules, name, None)
    np.testing.assert_allclose(softmax(exported.logits(new), 1), expected, atol=1e-5)
