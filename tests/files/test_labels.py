"""Labels as labelling tools export them, and the marks for "no label"."""

import json

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.files.options import Asked
from qbench.files.reading import read_described
from qbench.files.tables import Frame
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
NAMES = np.array(["fee", "tax"])
RNG = np.random.default_rng(0)
CLASSES = np.arange(240) % 2
ONE = pd.DataFrame({"x": 3 * CLASSES + RNG.normal(size=240), "label": NAMES[CLASSES]})
HAS = RNG.random((400, 2)) < [0.3, 0.5]
SETS = [NAMES[row].tolist() for row in HAS]
SEVERAL = pd.DataFrame(3 * HAS + RNG.normal(size=HAS.shape), columns=["a", "b"])
THIRD = np.arange(240) % 3 == 0


def training_shares(table, **options):
    model = qbench.fit(table, method="prior", **options)
    return dict(zip(model.classes_.tolist(), model.predict(table), strict=True))


def with_sets(spell, empty=""):
    return SEVERAL.assign(label=[spell(labels) if labels else empty for labels in SETS])


def assert_shares_of(rows, table, separator="|"):
    expected = dict(zip(NAMES, HAS[rows].mean(axis=0), strict=True))
    assert training_shares(table, label_separator=separator) == pytest.approx(expected)


EXPORTS = {
    "list": list,
    "array": np.array,
    "JSON": json.dumps,
    "repr": repr,
    "tuple": lambda labels: repr(tuple(labels)),
    "printed array": lambda labels: str(np.array(labels)),
    "NumPy scalars": lambda labels: repr(list(np.array(labels))),
    "choices": lambda labels: json.dumps({"choices": labels}),
    "annotations": lambda labels: [{"result": [{"value": {"choices": labels}}]}],
    "responses": lambda labels: [{"value": labels, "status": "submitted"}] * 2,
    "ticks": lambda labels: {name: name in labels for name in NAMES.tolist()},
}


@pytest.mark.parametrize("spell", EXPORTS.values(), ids=EXPORTS)
def test_exports_give_the_labels_inside(spell):
    cells = [spell([name]) for name in ONE["label"]]
    cells[:80:2] = [spell([])] * 40
    assert training_shares(ONE.assign(label=cells)) == pytest.approx({"fee": 0.4, "tax": 0.6})
    model = qbench.quantifier("prior").fit(ONE[["x"]], cells)
    assert model.predict(ONE) == pytest.approx([0.4, 0.6])
    several = with_sets(spell, spell([]))
    assert_shares_of(slice(None), several, ",")
    with pytest.raises(qbench.InputError, match="lists several classes"):
        training_shares(several)


@pytest.mark.parametrize(
    "spell", [lambda labels: f"[{', '.join(labels)}]", "#".join], ids=["Spark", "doccano"]
)
def test_lists_without_quotes_are_no_classes(spell):
    assert_shares_of(slice(None), with_sets(spell), "#")
    with pytest.raises(qbench.InputError, match="lists several classes"):
        training_shares(with_sets(spell))


@pytest.mark.parametrize(
    "cell", ['{"start": 0, "end": 3, "labels": ["fee"]}', "['fee', 'ta", [["fee"], ["tax"]]]
)
def test_a_cell_without_one_clear_answer_is_refused(cell):
    with pytest.raises(qbench.InputError, match=r"can be read from|answers that differ"):
        training_shares(ONE.assign(label=[cell, *ONE["label"][1:]]))


@pytest.mark.parametrize("mark", [".", "-", "?", "N/A", "NULL", r"\N", "<NA>", "nan", "Unlabeled"])
def test_marks_are_no_class(mark):
    labels = ONE["label"].mask((CLASSES == 0) & (ONE.index < 80), mark)
    assert training_shares(ONE.assign(label=labels)) == pytest.approx({"fee": 0.4, "tax": 0.6})
    model = qbench.quantifier("prior").fit(ONE[["x"]], labels)
    assert model.classes_.tolist() == ["fee", "tax"]


@pytest.mark.parametrize(
    "classes",
    [
        ["+", "-", "0"],
        ["!", ".", "?"],
        ["EU", "NA", "None"],
        [-1, 0, 1],
        ["(5, 10]", "[0, 5]", "[deleted]"],
        ["C", "C#", "F#"],
    ],
)
@pytest.mark.parametrize("turn", [0, 1])
def test_classes_that_look_like_marks_or_lists_stay(classes, turn):
    numbers = np.arange(240) % 3
    x = 2 * ((numbers + turn) % 3) + np.random.default_rng(1).normal(size=240)
    table = pd.DataFrame({"x": x, "label": np.array(classes)[numbers]})
    assert training_shares(table) == pytest.approx(dict.fromkeys(classes, 1 / 3))


def test_a_mark_that_the_user_names_is_a_class():
    table = ONE.assign(label=ONE["label"].mask(THIRD, "?"))
    assert list(training_shares(table, ordered=["fee", "?", "tax"])) == ["fee", "?", "tax"]


@pytest.mark.parametrize("mark", [-1, "NA"])
def test_a_class_that_is_a_mixture_of_the_others_is_asked_about(mark):
    labels = pd.Series(CLASSES, dtype=object).mask(THIRD, mark)
    with pytest.raises(qbench.InputError, match=f"80 rows labelled '{mark}' look like a mixture"):
        training_shares(ONE.assign(label=labels))


def test_doubts_are_settled_by_texts_and_categories_too():
    table = toy.mixed([150, 150]).assign(text=toy.texts([150, 150])[0])
    table["label"] = table["label"].mask(table.index % 3 == 0, "unknown")
    with pytest.raises(qbench.InputError, match="100 rows labelled 'unknown'"):
        training_shares(table)
    own_words = table["text"].mask(table["label"] == "unknown", toy.texts([0, 0, 300])[0])
    assert training_shares(table.assign(text=own_words))["unknown"] == pytest.approx(1 / 3)


def test_rejected_and_skipped_rows_have_no_label():
    answers = np.where((CLASSES == 0) & (ONE.index < 80), ["reject"] * 2 * 120, "accept")
    answers[0] = "ignore"
    table = ONE.assign(answer=answers, _task_hash=1)
    assert training_shares(table) == pytest.approx({"fee": 0.4, "tax": 0.6})


@pytest.mark.parametrize(
    ("none", "unlabelled"), [("none", ""), ("none", "[]"), ("[]", None), ("", "unlabeled")]
)
def test_unlabelled_rows_are_no_negatives(none, unlabelled):
    table = with_sets("|".join, none).assign(group=np.arange(400) // 200)
    table.loc[::2, "label"] = unlabelled
    assert_shares_of(slice(1, None, 2), table)
    found = qbench.run("prior", table, label_separator="|", protocol="groups", folds=2, out=None)
    taxes = found[found["dataset"] == "DataFrame: tax"].sort_values("group")
    assert np.stack(taxes["true"])[:, 1] == pytest.approx(HAS[1::2, 1].reshape(2, -1).mean(axis=1))


def test_each_file_has_its_own_way_to_say_none():
    files = [with_sets("|".join)[:340], with_sets("|".join, "none")[340:]]
    model = qbench.fit(files, method="prior", label_separator="|")
    assert model.predict(SEVERAL) == pytest.approx(HAS.mean(axis=0))


def test_blanks_that_may_be_unlabelled_are_asked_about():
    stopped = with_sets(list, [])
    stopped["label"] = [*stopped["label"][:300], *[[]] * 100]
    with pytest.raises(qbench.InputError, match=r"stand together.*Write 'none'"):
        training_shares(stopped, label_separator="|")
    with pytest.raises(qbench.InputError, match="look like the rows that have labels"):
        training_shares(ONE.assign(label=ONE["label"].mask(THIRD, "")), label_separator="|")
    half_done = with_sets("|".join)
    half_done.loc[::2, "label"] = ""
    with pytest.raises(qbench.InputError, match="look like the rows that have labels"):
        training_shares(half_done, label_separator="|")
    two_ways = with_sets("|".join, "-")
    two_ways.loc[::2, "label"] = ""
    with pytest.raises(qbench.InputError, match="several ways"):
        training_shares(two_ways, label_separator="|")


def test_audits_of_several_labels_read_the_same_cells():
    model = qbench.fit(with_sets("|".join), label_separator="|", method="emq", encoder="linear")
    new = SEVERAL[:60] + 0.01
    picks = qbench.pick(model, new, count=60)
    answers = [repr(SETS[row - 1]) for row in picks["file_row"]]
    with pytest.raises(qbench.InputError, match=r"'\[\]'.*'none'"):
        qbench.predict(model, new, audit=picks.assign(label=answers))
    audit = picks.assign(label=[answer.replace("[]", "none") for answer in answers])
    found = qbench.predict(model, new, audit=audit)
    np.testing.assert_allclose(found["prevalence"], HAS[:60].mean(axis=0), atol=1e-6)


def test_named_classes_read_the_same_cells():
    cells = [["fee"], '{"choices": ["tax"]}', "n/a", [], "?"]
    table = pd.DataFrame({"text": [f"some words {n}" for n in range(5)], "verdict": cells})
    read = read_described([Frame(table, "table")], Asked(), ["fee", "tax", "?"])
    assert read.labels.tolist() == [0, 1, -1, -1, 2]


@pytest.mark.parametrize("mark", [".", r"\N", "<NA>"])
def test_marks_among_numbers_are_gaps(mark):
    table = ONE.assign(x=ONE["x"].mask(ONE.index % 10 == 5))
    marked = table.assign(x=table["x"].astype(object).fillna(mark))
    clean, found = (qbench.fit(t, method="pcc", encoder="linear") for t in (table, marked))
    assert found.predict(marked[:100]) == pytest.approx(clean.predict(table[:100]))
