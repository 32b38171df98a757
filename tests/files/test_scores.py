"""A classifier's probabilities, as its users name and round them."""

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.files.options import Asked
from qbench.files.reading import read_labelled
from qbench.files.scores import in_class_order, probabilities
from qbench.files.tables import Frame


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["not spam", "spam"], ["p_not_spam", "p_spam"]),
        (["not spam", "spam"], ["p_not_spam", None]),
        (["not_spam", "spam"], ["probNotSpam", "probSpam"]),
        (["non-toxic", "toxic"], ["nontoxic score", "toxic score"]),
        (["ham", "spam"], ["p_not_spam", None]),
        (["ham", "spam"], ["p_other", "p_spam"]),
        (["ham", "spam"], [None, "score"]),
        (["negative", "neutral", "positive"], ["p_neg", "p_neu", "p_pos"]),
        (["Android", "iPhone"], ["p_android", "p_iphone"]),
        (["<=50K", ">50K"], ["p <=50K", "p >50K"]),
        ([-1, 1], ["p_-1", "p_1"]),
    ],
)
def test_columns_find_their_classes_in_any_order(classes, expected):
    names = list(filter(None, expected))
    assert in_class_order(names, classes) == in_class_order(names[::-1], classes) == expected


@pytest.mark.parametrize("names", [["b", "a"], ["p_1", "p_2"]])
def test_columns_that_name_no_classes_follow_their_order(names):
    assert in_class_order(names, [0, 1]) == names


def read(scores, columns=("a", "b")):
    return probabilities(np.array([scores]), list(columns), pd.RangeIndex(1, 2), "")[0]


def test_rounded_scores_are_mended_and_others_are_untouched_or_refused():
    assert read([0.66, 0.33]) == pytest.approx([2 / 3, 1 / 3])
    assert read([0.34] * 3, "abc") == pytest.approx([1 / 3] * 3)
    assert read([1 + 2e-16], [None, "b"]) == pytest.approx([0, 1])
    assert read([0.601, 0.4]).tolist() == [0.601, 0.4]
    for scores in ([0.6, 0.3], [1.01, -0.01], [np.nan, 1]):
        with pytest.raises(InputError, match="not probabilities"):
            read(scores)


def test_rounded_posteriors_from_python():
    fitted = qbench.from_posteriors("pcc", [[0.66, 0.33], [0.1, 0.9]] * 10, [0, 1] * 10)
    assert fitted.predict([[0.28, 0.7]]) == pytest.approx([2 / 7, 5 / 7])


def test_a_class_with_no_labelled_row_is_said_and_left_out():
    table = pd.DataFrame(
        [[0.2, 0.6, 0.2, "yes"], [1, 0, 0, "no"]], columns=["p_unsure", "p_yes", "p_no", "label"]
    )
    with pytest.warns(QbenchWarning, match="No row is labelled with the class of 'p_unsure'"):
        found = read_labelled([Frame(table, "")], Asked(scores=tuple(table)[:3]))
    np.testing.assert_allclose(found.documents, [[0.25, 0.75], [0.5, 0.5]], atol=1e-5)


def test_a_single_score_that_rounding_put_past_0_or_1():
    def table(low, high):
        return pd.DataFrame(
            {"p_bad": [low, 0.2, 0.7, high] * 10, "label": ["ok", "ok", "bad", "bad"] * 10}
        )

    rounded, exact = table(-0.000007, 1.000007), table(0, 1)
    found, expected = (
        qbench.predict(qbench.fit(rows, score_columns="p_bad", method="pcc"), rows)
        for rows in (rounded, exact)
    )
    assert found.equals(expected)
