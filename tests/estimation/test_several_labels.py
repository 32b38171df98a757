import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.features import tfidf
from qbench.files.label_sets import label_names, marked

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
LABELS = ["ants", "bees", "cats"]
QUICK = {"method": "acc", "encoder": "tfidf", "set": {"c": 3}}


def rows(shares, count, seed):
    """A text names most of its labels. Some rows have none."""
    rng = np.random.default_rng(seed)
    has = rng.random((count, 3)) < shares
    named = has ^ (rng.random(has.shape) < 0.03)
    texts = [" ".join(["the", f"word{rng.integers(30)}", *np.array(LABELS)[at]]) for at in named]
    return pd.DataFrame({"text": texts, "label": ["|".join(np.array(LABELS)[at]) for at in has]})


def true_shares(table):
    return np.array([table["label"].str.contains(label).mean() for label in LABELS])


TRAIN, NEW = rows([0.5, 0.4, 0.3], 300, 0), rows([0.8, 0.7, 0.1], 300, 1)
TRUE = true_shares(NEW)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("several") / "model"
    qbench.fit(TRAIN, label_separator="|", model=path, **QUICK)
    return qbench.load(path)


def test_cells_are_read_as_people_write_them():
    cells = ["b | A", "a|a", ["A", "c"], None, "", "none", "b|", "B", "rare", "c", "c|b"]
    with pytest.warns(qbench.QbenchWarning, match="left out: 'rare'"):
        assert (names := label_names(cells, "|")) == ["A", "b", "c"]
    assert marked(cells, names, "|").sum(axis=1).tolist() == [2, 1, 2, 0, 0, 0, 1, 1, 0, 1, 2]


def test_each_share_is_that_of_its_own_two_class_model(model):
    alone = qbench.fit(TRAIN.assign(label=TRAIN["label"].str.contains("bees")), **QUICK)
    shares = model.predict(NEW)
    assert model.classes_.tolist() == LABELS and shares[1] == alone.predict(NEW)[1]
    np.testing.assert_allclose(shares, TRUE, atol=0.06)  # the training shares miss by 0.2 to 0.3
    assert np.mean(model.predict_labels(NEW) == NEW["label"].replace("", "none")) > 0.8


def test_the_features_are_computed_once(model, monkeypatch):
    calls, counts = [], tfidf._counts
    monkeypatch.setattr(tfidf, "_counts", lambda *given: calls.append(1) or counts(*given))
    qbench.fit(TRAIN, label_separator="|", **QUICK)
    model.predict(NEW)
    assert len(calls) == 2


def test_groups_get_intervals_audits_and_changes(model, tmp_path):
    both = pd.concat([TRAIN.assign(week="1"), NEW.assign(week="2")], ignore_index=True)
    new = both.drop(columns="label")
    picks = qbench.pick(model, new, by="week", count=300)[300:]
    assert "'|'" in picks.attrs["notes"][0]
    audit = picks.assign(label=both["label"].replace("", "none").to_numpy()[picks["file_row"] - 1])
    files = {name: tmp_path / f"{name}.csv" for name in ("changes", "labels")}
    found = qbench.predict(model, new, by="week", audit=audit, output=tmp_path / "p.html", **files)
    assert found["class"].tolist() == 2 * LABELS and found["source"][2:4].tolist() == [
        "model",
        "audit",
    ]
    np.testing.assert_allclose(found["prevalence"][3:], TRUE, atol=1e-6)
    true = true_shares(TRAIN)
    assert (found["lower"][:3] < true).all() and (true < found["upper"][:3]).all()
    moved = pd.read_csv(files["changes"])[3:]
    assert moved["changed"].all() and np.sign(moved["change"]).tolist() == [1, 1, -1]
    assert "ants|bees" in set(pd.read_csv(files["labels"])["label"])
    with pytest.raises(qbench.InputError, match=r"'ants\|dogs'"):
        qbench.predict(model, new, by="week", audit=audit.assign(label="ants|dogs"))
    with pytest.raises(qbench.InputError, match="--merge"):
        qbench.predict(model, new, merge="insects=ants,bees")


def test_run_scores_each_label_on_the_groups():
    table = TRAIN.assign(group=np.arange(300) // 75)
    results = qbench.run("prior", table, label_separator="|", protocol="groups", folds=2, out=None)
    bees = results[results["dataset"] == "DataFrame: bees"].sort_values("group")
    true = TRAIN["label"].str.contains("bees").groupby(table["group"]).mean()
    assert results["dataset"].nunique() == 3
    np.testing.assert_allclose(np.stack(bees["true"])[:, 1], true)


def test_without_the_flag_the_refusal_names_it():
    with pytest.raises(qbench.InputError, match=r"--label-separator '\|'"):
        qbench.fit(TRAIN, **QUICK)
