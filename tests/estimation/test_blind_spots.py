"""New data that a model cannot vouch for is refused, or flagged with an interval that holds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
QUICK = {"method": "emq", "set": {"c": 1}}


def numbers(counts, seed):
    vectors, labels = toy.numbers(counts, seed, gap=2)
    return pd.DataFrame(vectors.round(2), columns=[*"abcde"]).assign(label=labels)


def reviews(counts, seed):
    rng = np.random.default_rng(seed)
    table = toy.table(counts, seed)
    return table.assign(amount=(rng.normal(size=len(table)) + (table["label"] == "ants")).round(2))


@pytest.fixture(scope="module")
def on_numbers():
    return qbench.fit(numbers([200, 200], 0), encoder="linear", **QUICK)


@pytest.fixture(scope="module")
def on_reviews():
    return qbench.fit(reviews([80, 80], 0), encoder="tfidf", **QUICK)


def test_a_group_unlike_the_training_data_could_have_any_share(on_numbers):
    usual = numbers([160, 40], 1).assign(site="usual")
    odd = numbers([160, 40], 2).assign(site="odd", d=lambda table: table["d"] + 6)
    both = pd.concat([usual, odd])
    found = qbench.predict(on_numbers, both, by="site").set_index(["group", "class"])
    assert [*found.loc[("odd", "ants"), ["lower", "upper"]]] == pytest.approx([0, 1])
    assert found.loc[("odd", "ants"), "warnings"] == "unlike the training data"
    assert 0.7 < found.loc[("usual", "ants"), "lower"] < 0.8
    change = qbench.changes(on_numbers, both, by="site")
    assert (change["upper"] - change["lower"] > 1.8).all()
    _, lower, upper = on_numbers.predict_interval(odd)
    assert (lower == 0).all() and (upper == 1).all()


def test_checked_rows_vouch_for_a_group_that_the_model_cannot(on_numbers):
    odd = numbers([160, 40], 2).assign(d=lambda table: table["d"] + 6)
    picks = qbench.pick(on_numbers, odd.drop(columns="label"), count=60)
    picks["label"] = odd["label"].to_numpy()[picks["file_row"] - 1]
    ants = qbench.predict(on_numbers, odd.drop(columns="label"), audit=picks).iloc[0]
    assert 0.6 < ants["lower"] < 0.8 < ants["upper"] < 0.95 and not ants["warnings"]


@pytest.mark.parametrize("blank", [np.nan, "", "n/a"])
def test_an_empty_column_is_refused(on_numbers, blank):
    new = numbers([160, 40], 1).assign(a=blank)
    for predict in (on_numbers.predict, lambda table: qbench.predict(on_numbers, table)):
        with pytest.raises(InputError, match="column 'a' is empty"):
            predict(new)


def test_an_empty_text_beside_numbers_is_refused(on_reviews):
    with pytest.raises(InputError, match="column 'text' is empty"):
        qbench.predict(on_reviews, reviews([20, 20], 1).assign(text=" "))


def test_gaps_widen_an_interval_as_far_as_their_column_matters(on_numbers):
    new = numbers([360, 40], 1)
    sites = {"whole": new, "idle": new.assign(e=np.nan), "vital": new.assign(a=np.nan)}
    table = pd.concat(rows.assign(site=name) for name, rows in sites.items())
    found = qbench.predict(on_numbers, table, by="site").query("`class` == 'ants'")
    found = found.set_index("group").assign(width=lambda t: t["upper"] - t["lower"])
    assert (found["lower"] < 0.9).all() and (found["upper"] > 0.9).all()
    assert abs(found.loc["vital", "prevalence"] - 0.9) > found.loc["whole", "width"] / 2
    assert [*found["warnings"][["whole", "vital"]]] == ["", "missing values"]
    assert found.loc["idle", "width"] < found.loc["vital", "width"] / 2


def test_gaps_as_in_training_are_no_blind_spot():
    model = qbench.fit(toy.mixed([100, 100]), encoder="tfidf", **QUICK)
    new = toy.mixed([150, 50], seed=1)
    assert not qbench.predict(model, new)["warnings"].any()
    respelled = new.replace({"colour": {"red": "rouge"}})
    with pytest.warns(QbenchWarning, match="values that training lacked, in 'colour'"):
        assert set(qbench.predict(model, respelled)["warnings"]) == {"missing values"}


def test_blank_texts_could_be_of_any_class():
    model = qbench.fit(toy.table([80, 80]), encoder="tfidf", **QUICK)
    new = toy.table([140, 60], seed=1).assign(site="a")
    new.loc[new["label"] == "bees", "text"] = ""
    bees = qbench.predict(model, new).iloc[1]
    assert bees["lower"] <= 0.3 <= bees["upper"] and bees["warnings"]


def test_a_renamed_column_is_refused_and_named(on_reviews):
    new = reviews([20, 80], 1)
    renamed = new.rename(columns={"text": "message"})
    with pytest.raises(InputError, match=r"lacks the column 'text'.*--text-column message"):
        qbench.predict(on_reviews, renamed)
    named = qbench.predict(on_reviews, renamed, text_column="message")
    pd.testing.assert_frame_equal(named, qbench.predict(on_reviews, new))
    with pytest.raises(InputError, match="lacks the column 'amount', but has 'Betrag'"):
        on_reviews.predict(new.rename(columns={"amount": "Betrag"}))


def test_another_text_column_does_not_stand_in_for_the_one_that_was_learned():
    train = toy.table([40, 40]).assign(reply=toy.texts([40, 40], seed=3)[0])
    model = qbench.fit(train, encoder="tfidf", **QUICK)
    with pytest.raises(InputError, match=r"lacks the column 'text'.*'reply'"):
        qbench.predict(model, train[["reply"]])


def test_a_fit_to_fewer_columns_is_shown_everywhere(on_reviews, cli):
    on_reviews.save("m.qbench")
    new = reviews([20, 80], 1)[["text"]].assign(id=range(100), week=np.arange(100) // 50)
    new.to_csv("new.csv", index=False)
    shown = cli("predict m.qbench new.csv --by week --strict", status=3)
    assert "fewer columns" in shown.out and "lacks 'amount'" in shown.err
    cli("predict m.qbench new.csv --by week --output page.html")
    page = Path("page.html").read_text("utf-8")
    assert "weaker model" in page and "No group has a warning" not in page


def test_swapped_score_columns_are_refused():
    scores, labels = toy.posteriors([60, 60])
    table = pd.DataFrame({"first": scores[:, 1], "second": scores[:, 0], "label": labels})
    with pytest.raises(InputError, match="fit other classes better"):
        qbench.fit(table, score_columns=["first", "second"])


def test_classes_that_cannot_be_told_apart_are_known_only_as_a_sum():
    def rows(counts, seed):
        table = numbers(counts, seed)
        return table.assign(
            a=table["a"] - 2 * (table["label"] == "ants"),
            b=table["b"] - 2 * (table["label"] == "bees"),
        )

    model = qbench.fit(rows([100, 100, 100], 0), set={"trees": 10, "c": 1})
    new = rows([400, 20, 80], 1).drop(columns="label")
    found = qbench.predict(model, new, merge="insects=ants,bees").set_index("class")
    assert found.loc["ants", "upper"] > 0.8 and found.loc["bees", "lower"] < 0.04
    assert found.loc["insects", "lower"] > 0.5 and set(found["warnings"]) == {"confused classes"}
    _, lower, upper = model.predict_interval(new)
    np.testing.assert_allclose([lower, upper], found[["lower", "upper"]][:3].T, atol=1e-6)


def test_a_stored_model_that_was_validated_on_copies_vouches_for_nothing():
    model = Path(__file__).parents[1] / "formats/copies-3/doubled.qbench"
    found = qbench.predict(model, numbers([160, 40], 1))
    assert set(found["warnings"]) == {"copied training"}
    assert [*found["lower"], *found["upper"]] == pytest.approx([0, 0, 1, 1])


def test_image_files_are_scaled_to_the_arrays_of_training(tmp_path):
    from PIL import Image

    labels = np.arange(60) % 2
    pixels = (
        60 + 100 * labels[:, None, None] + np.random.default_rng(0).integers(40, size=(60, 4, 4))
    ).astype(np.uint8)
    model = qbench.quantifier("pcc", "linear", c=1).fit(pixels / 255, labels)
    for number, image in enumerate(pixels[labels == 0]):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    assert model.predict(sorted(tmp_path.iterdir()))[0] > 0.95
