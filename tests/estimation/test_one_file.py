"""`qbench estimate`, and models of a classifier's output that no label has checked."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.audit.selection import could_be_by_class, find_selection, partitions_of
from qbench.files.scores import classes_named_by

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
SIZE = 2000


def judged(seed=0):
    """Arm A has 30% bad rows and arm B 10%, but the judge's errors hide that."""
    rng = np.random.default_rng(seed)
    is_a = np.arange(SIZE) < SIZE / 2
    is_bad = rng.random(SIZE) < np.where(is_a, 0.3, 0.1)
    says_bad = rng.random(SIZE) < np.where(
        is_bad, np.where(is_a, 0.7, 0.95), np.where(is_a, 0.02, 0.14)
    )
    return pd.DataFrame(
        {
            "arm": np.where(is_a, "A", "B"),
            "llm": np.where(says_bad, "bad", "ok"),
            "label": np.where(is_bad, "bad", "ok"),
        }
    )


def drawn(count, chances=None, seed=1):
    chances = None if chances is None else np.asarray(chances, float) / np.sum(chances)
    return np.random.default_rng(seed).choice(SIZE, count, replace=False, p=chances)


def labelled(table, rows):
    return table.assign(label=table["label"].where(table.index.isin(rows)))


def of_bad(found):
    return found[found["class"] == "bad"]


def holds(found, table, by=None):
    is_bad = table["label"] == "bad"
    true = is_bad.groupby(table[by]).mean().to_numpy() if by else is_bad.mean()
    return ((of_bad(found)["lower"] <= true) & (true <= of_bad(found)["upper"])).all()


def estimate(table, **keywords):
    return qbench.estimate(table, prediction_column="llm", **keywords)


def test_the_labels_show_a_difference_that_the_judge_hides(cli):
    table = judged()
    labelled(table, drawn(400)).to_csv("judge.csv", index=False)
    outputs = "--changes c.csv --labels rows.csv --format csv"
    out = cli(f"estimate judge.csv --prediction-column llm --by arm {outputs}").out
    found = pd.read_csv(io.StringIO(out))
    assert set(found["source"]) == {"audit"} and found["checked"][::2].sum() == 400
    assert holds(found, table, "arm") and "look like a random sample" in found["notes"][0]
    change = of_bad(pd.read_csv("c.csv")).iloc[0]
    in_a, in_b = (table["label"] == "bad").groupby(table["arm"]).mean()
    assert change["changed"] and change["lower"] < in_a - in_b < change["upper"]
    assert (pd.read_csv("rows.csv")["source"] == "audit").sum() == 400
    cli("estimate judge.csv --prediction-column llm --by arm --output page.html")
    page = Path("page.html").read_text("utf-8")
    assert "look like a random sample" in page and "came with a label" in page
    assert "picked at random" not in page and "Drift" not in page


def test_a_model_that_only_memorises_its_labels_gains_no_precision():
    table = judged().assign(llm=np.random.default_rng(2).integers(400, size=SIZE))
    rows = drawn(150)
    found = of_bad(estimate(labelled(table, rows), method="pcc")).iloc[0]
    share = (table["label"][rows] == "bad").mean()
    of_labels_alone = 2 * 1.96 * np.sqrt(share * (1 - share) * (1 / 150 - 1 / SIZE))
    assert found["upper"] - found["lower"] == pytest.approx(of_labels_alone, rel=0.05)


def test_labels_drawn_mostly_from_one_arm_are_weighted():
    table = judged()
    rows = drawn(300, np.where(table["arm"] == "B", 9, 1))
    useless = table.assign(llm=np.resize(["ok", "bad"], SIZE))
    found = estimate(labelled(useless, rows), method="pcc")
    by_arm = (table["label"][rows] == "bad").groupby(table["arm"]).mean()
    assert "unevenly over 'arm', and are weighted" in found.attrs["notes"][0]
    assert of_bad(found)["prevalence"].item() == pytest.approx(by_arm.mean(), abs=0.005)


def test_a_quota_of_each_answer_is_weighted_and_one_of_each_class_only_trains():
    table = judged()
    by_answer = estimate(labelled(table, table.groupby("llm").sample(100, random_state=0).index))
    assert by_answer.attrs["notes"][0].endswith("'llm', and are weighted for that.")
    by_class = estimate(labelled(table, table.groupby("label").sample(100, random_state=0).index))
    assert "only train the model" in by_class.attrs["notes"][0] and "source" not in by_class
    assert holds(by_answer, table) and holds(by_class, table)


def test_intervals_hold_where_the_labels_may_have_been_chosen_by_their_class():
    table = judged()
    found = estimate(labelled(table, drawn(300, np.where(table["label"] == "bad", 8, 1))))
    assert "intervals are wider" in found.attrs["notes"][0] and holds(found, table)


def test_naming_the_column_that_the_labels_were_drawn_by_narrows_the_intervals():
    table = judged()
    partly = labelled(table, drawn(300, np.where(table["llm"] == "bad", 3, 1)))
    unsaid, said = estimate(partly), estimate(partly, chosen_by="llm")
    assert (said["lower"] >= unsaid["lower"]).all() and (said["lower"] > unsaid["lower"]).any()
    assert said.attrs["notes"][0].endswith("weighted for that.") and holds(said, table)


def test_labels_of_one_answer_alone_say_nothing_of_the_other():
    table = judged()
    found = estimate(labelled(table, drawn(150, table["llm"] == "bad")))
    assert "only train the model" in found.attrs["notes"][0] and holds(found, table)


def test_labels_of_one_month_audit_that_month_alone():
    table = judged().sample(frac=1, random_state=0, ignore_index=True)
    table["date"] = pd.date_range("2024-01-01", "2024-03-31", SIZE).strftime("%Y-%m-%d")
    rows = drawn(150, table["date"] < "2024-02")
    found = estimate(labelled(table, rows), by="date:month")
    assert list(of_bad(found)["source"]) == ["audit", "model", "model"]


def test_texts_are_audited_if_random_and_only_train_if_chosen_by_class():
    table = judged()
    rng = np.random.default_rng(3)
    words = [f"word{number}" for number in range(300)]
    table["text"] = [f"{says} {' '.join(rng.choice(words, 8))}" for says in table["llm"]]
    table = table[["text", "label"]]
    options = {"method": "pacc", "encoder": "tfidf"}
    found = qbench.estimate(labelled(table, drawn(200)), **options)
    assert set(found["source"]) == {"audit"} and holds(found, table)
    rows = drawn(200, np.where(table["label"] == "bad", 6, 1))
    found = qbench.estimate(labelled(table, rows), **options)
    assert "no column explains" in found.attrs["notes"][0] and holds(found, table)


def test_a_labellers_sheet_gives_what_a_clean_one_gives():
    table = judged()
    rows = drawn(150)
    clean = labelled(table, rows)
    sheet = clean.rename(columns={"label": "rater1"})
    sheet = sheet.assign(rater2=clean["label"], rater3=clean["label"], done=clean["label"].notna())
    sheet.loc[rows[:20], "rater1"] = np.where(clean["label"][rows[:20]] == "ok", "bad", "ok")
    sheet.loc[np.setdiff1d(table.index, rows)[:5], "rater2"] = "Unsure"
    expected = estimate(clean, by="arm", method="pcc")
    pd.testing.assert_frame_equal(estimate(sheet, by="arm", method="pcc"), expected)


def test_a_class_too_rare_to_train_on_gets_a_share_and_a_slip_is_refused():
    rows = drawn(150)
    table = labelled(judged(), rows)
    table.loc[rows[0], "label"] = "None"  # which is no blank here
    found = estimate(table, method="pcc").set_index("class")
    assert found["prevalence"]["None"] == pytest.approx(1 / 150, abs=0.001)
    table.loc[rows[0], "label"] = "badd"
    with pytest.raises(qbench.InputError, match=f"data row {rows[0] + 1}: .*'badd'.*like 'bad'"):
        estimate(table)


def test_scores_with_one_positive_label_still_get_an_interval():
    table = judged().query("label == 'ok' or index < 30").reset_index(drop=True)
    table["p_bad"] = np.where(table["label"] == "bad", 0.8, 0.02)
    rows = [table["label"].eq("bad").idxmax(), *range(40, len(table), 12)]
    found = qbench.estimate(labelled(table, rows), score_columns="p_bad")
    assert list(found["class"]) == ["bad", "ok"] and set(found["source"]) == {"audit"}
    assert holds(found, table)


def test_random_labels_are_seldom_taken_for_uneven():
    rng = np.random.default_rng(0)
    table = judged().assign(score=rng.random(SIZE), site=rng.choice(list("abcdef"), SIZE))
    names = ["llm", "arm", "score", "site"]

    def columns_found(rows):
        return find_selection(rows, SIZE, partitions_of(table, names, rows, [], None)).columns

    assert sum(bool(columns_found(drawn(150, seed=seed))) for seed in range(20)) <= 2
    assert columns_found(drawn(150, table["score"] ** 2)) == ["score"]


def test_a_choice_by_class_is_ruled_out_where_no_mix_of_the_classes_fits():
    table = judged().assign(score=np.random.default_rng(0).random(SIZE))
    table["telling"] = table["score"] + (table["label"] == "bad")

    def could_be(name, chances):
        rows = drawn(200, chances)
        selection = find_selection(rows, SIZE, partitions_of(table, [name], rows, [], None))
        assert selection.columns == [name]
        return could_be_by_class(selection, table["label"].to_numpy()[rows])

    assert could_be("telling", np.where(table["label"] == "bad", 6, 1))
    assert not could_be("score", table["score"] ** 3)


@pytest.mark.parametrize("flag", ["--prediction-column llm", "--score-columns p_ok,p_bad"])
def test_an_unchecked_model_counts_the_answers_and_starts_the_loop(cli, flag):
    table = judged()
    table["p_bad"] = np.where(table["llm"] == "bad", 0.9, 0.2)
    table["p_ok"] = 1 - table["p_bad"]
    columns = ["arm", "llm"] if "llm" in flag else ["arm", "p_ok", "p_bad"]
    table[columns].to_csv("new.csv", index=False)
    assert "no label has checked" in cli(f"fit new.csv {flag} --model m").out
    assert "counts the answers" in cli("inspect m").out
    counted = of_bad(qbench.predict("m", "new.csv")).iloc[0]
    assert counted["prevalence"] == pytest.approx((table["llm"] == "bad").mean())
    assert counted["warnings"] == "unchecked" and np.isnan(counted["lower"])
    picks = qbench.pick("m", "new.csv", by="arm", count=100)
    picks["label"] = table["label"].to_numpy()[picks["file_row"] - 1]
    assert holds(qbench.predict("m", "new.csv", by="arm", audit=picks), table, "arm")


def test_labels_under_any_name_still_train_and_an_empty_column_does_not():
    table = judged()
    truth = table["label"].map({"bad": "no", "ok": "yes"})
    model = qbench.fit(table[["llm"]].assign(truth=truth), prediction_column="llm", method="pcc")
    assert list(model.classes_) == ["no", "yes"]
    with warnings.catch_warnings(record=True):
        assert set(estimate(table.assign(label=""))["warnings"]) == {"unchecked"}
    with pytest.raises(qbench.InputError, match="No row has a label under 'label'"):
        qbench.estimate(table.assign(label=""))


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["p_not_spam", "p_spam"], ["not_spam", "spam"]),
        (["gpt_prob_a", "b score"], ["a", "b"]),
        (["angry", "sad"], ["angry", "sad"]),
        (["p_spam"], ["not spam", "spam"]),
        (["score"], ["0", "1"]),
    ],
)
def test_score_columns_name_their_classes(names, classes):
    assert classes_named_by(names) == classes


def test_with_several_labels_a_row_a_blank_is_unlabelled_and_the_labels_stand_alone():
    table = judged()
    rows = drawn(150)
    tags = np.where(table["label"] == "bad", "bad", "none").astype(object)
    tags[::4] = np.where(tags[::4] == "bad", "bad|late", "late")
    partly = labelled(table.assign(label=tags), rows)
    found = qbench.estimate(partly, label_separator="|", method="pcc", encoder="linear")
    assert list(found["class"]) == ["bad", "late"]
    assert found["prevalence"][1] == pytest.approx(np.mean(rows % 4 == 0))
