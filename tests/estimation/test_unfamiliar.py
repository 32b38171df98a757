"""Rows like no training class are flagged, counted and shown, and intervals allow for them."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import QbenchWarning
from qbench.features.vectors import Unscaled
from qbench.model.prototypes import Prototypes
from tests import toy
from tests.features.test_pretrained import write_encoder

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
FLAG = "unlike the training data"
QUICK = {"method": "emq", "encoder": "linear", "set": {"c": 1}}


def numbers(counts, seed):
    vectors, labels = toy.numbers(counts, seed, gap=5)
    return pd.DataFrame(vectors.round(2), columns=[*"abcde"]).assign(label=labels)


def scores(counts, seed):
    posteriors, labels = toy.posteriors(counts, seed, gap=3)
    columns = [f"p_{name}" for name in toy.NAMES[:3]]
    return pd.DataFrame(posteriors, columns=columns).assign(label=toy.NAMES[labels])


@pytest.fixture(scope="module")
def model():
    return qbench.fit(numbers([300, 300], 0), **QUICK)


def holds(found, new):
    true = new["label"].value_counts(normalize=True).reindex(found["class"]).to_numpy()
    return ((found["lower"] <= true) & (true <= found["upper"])).all()


def test_a_new_class_is_flagged_counted_shown_and_allowed_for(model, tmp_path):
    usual, mixed = numbers([50, 350], 1), numbers([240, 60, 100], 2)
    files = [tmp_path / "usual.csv", tmp_path / "mixed.csv"]
    for table, file in zip([usual, mixed], files, strict=True):
        table.drop(columns="label").to_csv(file, index=False)
    with pytest.warns(QbenchWarning, match=f"'mixed.csv' .* {FLAG}: about 2.%") as said:
        found = qbench.predict(model, files, labels=tmp_path / "labels.csv")
    assert found["warnings"].tolist() == ["", "", FLAG, FLAG]
    np.testing.assert_allclose(found["unfamiliar"], [0, 0, 0.25, 0.25], atol=0.04)
    assert holds(found[2:], mixed) and found["lower"][2] > 0.2

    examples = re.search(r"data rows (\d+), (\d+), (\d+) of mixed.csv", str(said[-1].message))
    assert {mixed["label"][int(row) - 1] for row in examples.groups()} == {"cats"}
    marks = pd.read_csv(tmp_path / "labels.csv")["unfamiliar"].to_numpy()
    assert not marks[:400].any() and (marks[400:] == (mixed["label"] == "cats")).mean() > 0.95


def test_a_random_part_and_weights_give_the_same_share(model):
    new = numbers([900, 600, 500], 3)
    part = qbench.predict(model, new.sample(300, random_state=0).drop(columns="label"))
    assert part["unfamiliar"][0] == pytest.approx(0.25, abs=0.07)
    weighted = new.assign(w=np.where(new["label"] == "cats", 3, 1)).drop(columns="label")
    found = qbench.predict(model, weighted, weight_column="w")
    assert found["unfamiliar"][0] == pytest.approx(0.5, abs=0.04)


def test_a_shift_towards_a_rare_and_scattered_class_is_no_cause():
    def table(counts, seed):
        rows = numbers(counts, seed)
        rows.loc[rows["label"] == "bees", [*"cde"]] *= 4
        return rows

    fitted = qbench.fit(table([570, 30], 0), **QUICK)
    assert "unfamiliar" not in qbench.predict(fitted, table([100, 1900], 1).drop(columns="label"))


@pytest.mark.parametrize("size", [3, 20, 300])
def test_familiar_groups_are_seldom_flagged(model, size):
    new = numbers([30 * size, 70 * size], 4).assign(site=np.arange(100 * size) // size)
    found = qbench.predict(model, new.drop(columns="label"), by="site")
    assert (found["warnings"] != "").mean() <= 0.03


@pytest.mark.parametrize("encoder", ["tfidf", "pretrained"])
def test_a_new_class_of_texts_is_found_by_a_saved_model(encoder, tmp_path):
    settings = {"model": write_encoder(tmp_path)} if encoder == "pretrained" else {}
    qbench.quantifier("emq", encoder, c=1, **settings).fit(*toy.texts([150, 150])).save(
        tmp_path / "m"
    )
    fitted = qbench.load(tmp_path / "m")
    assert (fitted._fitted.profile.prototypes is not None) == (encoder == "pretrained")
    usual = toy.table([40, 170], 1)
    assert "unfamiliar" not in qbench.predict(fitted, usual[["text"]])
    new = pd.concat([usual, toy.table([0, 0, 90], 2)])
    found = qbench.predict(fitted, new[["text"]])
    assert found["unfamiliar"][0] == pytest.approx(0.3, abs=0.12) and holds(found, new)


def test_new_images_are_found():
    rng = np.random.default_rng(0)

    def images(labels):
        return rng.random((len(labels), 4, 4)) / 2 + np.eye(4)[labels][:, None] / 2

    labels = np.arange(200) % 2
    fitted = qbench.quantifier("emq", "linear", c=1).fit(images(labels), labels)
    with warnings.catch_warnings(action="error"):
        fitted.predict(images(np.zeros(100, int)))
    with pytest.warns(QbenchWarning, match=rf"{FLAG}: about [34].%, such as rows 1\d\d"):
        fitted.predict(images(np.repeat([0, 1, 2], 50)))


def test_a_scored_class_with_no_labelled_row_widens_the_interval():
    columns = ["p_ants", "p_bees", "p_cats"]
    fitted = qbench.fit(scores([200, 200, 0], 0), score_columns=columns, method="emq")
    assert "unfamiliar" not in qbench.predict(fitted, scores([50, 450, 0], 1)[columns])
    # The class's rows lean far towards ants, so that the other two scores look familiar.
    new = scores([20, 900, 80], 2)
    new.loc[new["label"] == "cats", columns] = [0.1, 0.00001, 0.89999]
    found = qbench.predict(fitted, new[columns])
    assert found["prevalence"][0] > 0.08 and holds(found, new)
    assert found["unfamiliar"][0] == pytest.approx(0.08, abs=0.02)
    assert fitted.predict_interval(new[columns])[1][0] <= 0.02


def test_scores_between_the_classes_are_found():
    fitted = qbench.from_posteriors("emq", *toy.posteriors([300, 300], gap=4))
    undecided = np.random.default_rng(0).dirichlet([20, 20], 90)
    usual = toy.posteriors([30, 180], 1, gap=4)[0]
    with warnings.catch_warnings(action="error"):
        fitted.predict_interval(usual)
    with pytest.warns(QbenchWarning, match=FLAG):
        fitted.predict_interval(np.vstack([usual, undecided]))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_model_keeps_its_check(version):
    path = Path(__file__).parents[1] / f"formats/models-{version}/auto.qbench"
    stored = qbench.load(path)
    if stored._fitted.document_shape:
        usual = toy.numbers([100, 100], 1)[0]
        new = 10 * usual
    else:
        usual = toy.texts([100, 100], 1)[0]
        new = usual[:10] + ["hola mundo nuevo"] * 200
    with warnings.catch_warnings(action="error"):
        stored.predict(usual)
    with pytest.warns(QbenchWarning, match=FLAG):
        stored.predict(new)


def test_no_prototype_is_a_training_row_even_of_copies_or_outliers():
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(300, 20)) * rng.lognormal(size=(300, 1))
    rows = np.vstack([distinct, np.repeat(distinct[:10], 30, axis=0)])
    means = Prototypes.fit(Unscaled(), rows.astype(np.float32), rng).means.astype(float)
    distances = np.linalg.norm(means[:, None] - distinct, axis=2)
    assert (distances / np.linalg.norm(distinct, axis=1)).min() > 0.1
