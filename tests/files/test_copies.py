"""Copies of a training row count once, and rows that are merely equal all count."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import qbench
from qbench import QbenchWarning
from tests import toy
from tests.observed import trained_on

pytestmark = pytest.mark.usefixtures("own_registry")

QUICK = {"method": "emq", "set": {"c": 1}}


def numbers(rows=150, seed=0, digits=2):
    vectors, labels = toy.numbers([rows // 2] * 2, seed, gap=1)
    return pd.DataFrame(vectors.round(digits), columns=[*"abcde"]).assign(label=labels)


def texts(rows=150, seed=0):
    rng = np.random.default_rng(seed)
    table = toy.table([rows // 2] * 2, seed, clarity=0.3)
    return table.assign(
        text=[
            f"{text} w{a} w{b}"
            for text, (a, b) in zip(table["text"], rng.integers(60, size=(rows, 2)), strict=True)
        ]
    )


def rows_used(table, **flags):
    with warnings.catch_warnings(action="ignore", category=QbenchWarning):
        if flags.keys() & {"prediction_column", "score_columns"}:
            return qbench.inspect(qbench.fit(table, method="pcc", **flags))["training"]["rows"]
        return len(trained_on(table, **flags).labels)


@pytest.mark.parametrize(("make", "encoder"), [(numbers, "linear"), (texts, "tfidf")])
def test_a_doubled_file_gives_the_answer_of_the_single_one(make, encoder):
    once, new = make(), make(seed=1).drop(columns="label")
    again = once.assign(text=once["text"].str.upper() + "!") if "text" in once else once
    twice = pd.concat([once, again]).assign(ticket_id=range(300))
    with pytest.warns(QbenchWarning, match="150 of 300 labelled rows are copies"):
        model = qbench.fit(twice, encoder=encoder, **QUICK)
    expected = qbench.predict(qbench.fit(once, encoder=encoder, **QUICK), new)
    pd.testing.assert_frame_equal(qbench.predict(model, new), expected)


@pytest.mark.parametrize("make", [numbers, texts])
def test_uneven_copies_count_once_unless_they_are_kept(make):
    once = make()
    table = once.loc[once.index.repeat(np.random.default_rng(0).integers(1, 5, len(once)))]
    assert rows_used(table) == 150
    assert rows_used(table, keep_copies=True) == len(table)


def test_an_oversampled_class_counts_once():
    once = numbers(600).query("label == 'ants' or index < 30")
    rare = once.query("label == 'bees'").sample(200, replace=True, random_state=0)
    assert rows_used(pd.concat([once, rare])) == len(once)


def test_a_text_counts_once_beside_other_values_or_other_labels():
    once = texts().assign(amount=np.arange(150) % 17 / 2)
    assert rows_used(pd.concat([once, once[:70].assign(amount=0.25)])) == 150
    second_opinion = texts().assign(label=np.roll(once["label"], 1))
    assert rows_used(pd.concat([texts(), second_opinion])) == 150


def test_a_classifiers_output_is_judged_by_the_texts_behind_it():
    once = texts().assign(llm=lambda table: np.where(table.index % 9, table["label"], "unsure"))
    assert rows_used(once.drop(columns="text"), prediction_column="llm") == 150
    assert rows_used(pd.concat([once, once[:70]]), prediction_column="llm") == 150


def test_ties_are_not_copies():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    answers = pd.DataFrame(rng.random((600, 14)) < 0.08 + 0.84 * labels[:, None]).add_prefix("q")
    assert answers.duplicated().mean() > 0.4 and rows_used(answers.assign(label=labels)) == 600
    assert rows_used(numbers(600, digits=0)[["a", "b", "label"]]) == 600
    scores = toy.posteriors([300, 300])
    scored = pd.DataFrame(scores[0].round(3), columns=["p_0", "p_1"]).assign(label=scores[1])
    assert rows_used(scored, score_columns=["p_0", "p_1"]) == 600
    short = pd.DataFrame({"text": rng.choice(["ok", "thank you", "no"], 151), "label": "ants"})
    assert rows_used(pd.concat([texts(), short])) == 301


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_the_estimator_leaves_copies_out(form):
    vectors, labels = toy.numbers([40, 40], gap=1)
    rows = np.r_[np.arange(80), np.arange(30)]
    once = qbench.quantifier("pcc", "linear", c=1).fit(form(vectors), labels)
    with pytest.warns(QbenchWarning, match="30 of 110"):
        copied = qbench.quantifier("pcc", "linear", c=1).fit(form(vectors[rows]), labels[rows])
    np.testing.assert_allclose(copied.predict(form(vectors)), once.predict(form(vectors)))


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_a_run_never_tests_on_a_copy_of_a_training_row(tmp_path):
    noise = numbers(200).assign(label=np.resize(["a", "b"], 200))
    grid = {"out": None, "protocol": "npp", "repeats": 2, "sample_size": 20, "set": {"trees": 10}}
    doubled = qbench.run("forest", pd.concat([noise, noise]), folds=2, **grid)
    assert set(doubled["train_size"]) == {100} and doubled["accuracy"].mean() < 0.6
    noise[:100].to_csv(tmp_path / "train.csv", index=False)
    noise.to_csv(tmp_path / "test.csv", index=False)
    assert qbench.run("forest", tmp_path, **grid)["accuracy"].mean() < 0.6
    assert qbench.run("forest", tmp_path, keep_copies=True, **grid)["accuracy"].mean() > 0.65


def test_copies_may_differ_in_a_link_or_in_one_measurement():
    once = texts()
    linked = pd.concat([once] * 3, ignore_index=True)[:400]
    linked["text"] += " https://example.org/" + linked.index.astype(str)
    assert rows_used(linked) == 150
    exported = pd.concat([numbers(digits=4)] * 2)[:250]
    seconds = np.random.default_rng(0).random(250).round(4)
    assert rows_used(exported.assign(seconds=seconds, batch=np.arange(250) // 150)) == 150


def test_heavy_copying_behind_a_classifier_is_seen():
    once = texts(80).assign(llm=lambda table: np.where(table.index % 9, table["label"], "unsure"))
    drawn = once.sample(800, replace=True, random_state=0)
    assert rows_used(drawn, prediction_column="llm") == drawn["text"].nunique()


def test_form_letters_that_recur_in_new_data_widen_its_interval():
    letters = texts(seed=9).query("label == 'bees'")[:3]
    letters = letters.assign(text=(letters["text"] + " ") * 3)
    train = pd.concat([texts(), *[letters] * 30])
    new = pd.concat([texts(seed=1), *[letters] * 20]).drop(columns="label")
    with pytest.warns(QbenchWarning):
        model = qbench.fit(train, encoder="tfidf", **QUICK)
        bees = qbench.predict(model, new).iloc[1]
    assert bees["warnings"] == "recurring texts" and bees["upper"] - bees["lower"] > 60 / 210
    assert not qbench.predict(model, new[:150])["warnings"].any()


def test_a_row_for_each_label_is_refused():
    once = texts()
    with pytest.raises(qbench.InputError, match="Give each text one row"):
        rows_used(pd.concat([once, once[:50].assign(label="urgent")]), label_separator="|")
