"""Rounds of picking on a file that grows, a budget of labels, merged classes, and the page."""

import io
import itertools
import json
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import InputError, QbenchWarning
from qbench.audit.picking import neyman_allocation
from qbench.files import tables
from tests import toy
from tests.fresh import command_in_a_new_process

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")

QUICK = {"method": "pcc", "encoder": "tfidf", "set": {"c": 10}}
CLASSES = ["ants", "bees", "cats"]


def month(number, counts=(90, 60, 50)):
    rows = toy.table(counts, seed=number, clarity=0.4)
    ids = np.random.default_rng(number).integers(10**17, 10**18, len(rows))
    shops = np.resize([f"shop {n}" for n in range(4)], len(rows))
    return rows.assign(ticket=ids.astype(str), date=f"2024-{number:02}-15", shop=shops)


def unlabelled(rows):
    return rows.drop(columns="label")


def labelled(picks, truth):
    return picks.assign(label=picks["ticket"].map(truth.set_index("ticket")["label"]))


def picked(model, truth, **flags):
    flags = {"by": "shop", "id_column": "ticket"} | flags
    return labelled(qbench.pick(model, unlabelled(truth), **flags), truth)


@pytest.fixture(scope="module")
def training():
    return toy.table([60, 60, 60], seed=20, clarity=0.4).rename(columns={"label": "topic"})


@pytest.fixture(scope="module")
def model(training):
    return qbench.fit(training, **QUICK)


def test_three_months_through_the_installed_command(training, tmp_path):
    def qbench_(line):
        status, out, err = command_in_a_new_process(line.split(), tmp_path)
        assert status == 0, err
        return out, err

    training.to_csv(tmp_path / "labelled.csv", index=False)
    fit, truth, rounds = "--method pcc --encoder tfidf --set c=10 --model m", pd.DataFrame(), []
    qbench_(f"fit labelled.csv {fit}")
    for number, counts in enumerate([(90, 60, 50), (40, 120, 40), (30, 30, 140)], 1):
        truth = pd.concat([truth, month(number, counts)]).sort_values("text", ascending=number % 2)
        unlabelled(truth).to_csv(tmp_path / "all.csv", index=False)
        given = "m all.csv --by date:month --by shop --id-column ticket"
        earlier = " ".join(f"--audit {name}" for name in rounds)
        rounds.append(name := f"picks{number}.csv")
        qbench_(f"pick {given} {earlier} --total 40 --output {name}")
        picks = labelled(pd.read_csv(tmp_path / name, dtype=str), truth)
        picks.to_csv(tmp_path / name, index=False)
        assert len(picks) == 40 and (picks["date"] == f"2024-0{number}-15").mean() > 0.9
        out, err = qbench_(f"predict {given} {earlier} --audit {name} --format csv")
        found = pd.read_csv(io.StringIO(out))
        # Earlier months' picks are training rows by now.
        assert found["checked"].sum() == 3 * 40
        assert ("trained on" in err) == (number > 1)
        true = pd.crosstab([truth["date"], truth["shop"]], truth["label"], normalize="index")
        assert (
            pd.Series(true.to_numpy().ravel()).between(found["lower"], found["upper"]).mean() > 0.8
        )
        said = qbench_(f"fit labelled.csv {' '.join(rounds)} {fit}")[1]
        assert f"{180 + 40 * number} rows of 2 columns" in said


def test_picks_by_id_survive_sorting_and_a_spreadsheet_that_rounds_the_ids(model):
    truth = month(1)
    picks, shuffled = picked(model, truth, count=8), truth.sample(frac=1, random_state=0)
    assert picked(model, shuffled, count=8)["ticket"].equals(picks["ticket"])
    before = qbench.predict(model, truth, by="shop", audit=picks)
    saved = picks.assign(ticket=picks["ticket"].astype(float).map("{:.2E}".format))
    after = qbench.predict(model, shuffled, by="shop", audit=saved)
    pd.testing.assert_frame_equal(after, before, atol=1e-5)
    # Picks that were made with no id are found by one too.
    plain = picked(model, truth, count=8, id_column=None)
    with pytest.raises(InputError, match="--id-column"):
        qbench.predict(model, shuffled, by="shop", audit=plain)
    found = qbench.predict(model, shuffled, by="shop", audit=plain, id_column="ticket")
    expected = qbench.predict(model, truth, by="shop", audit=plain)
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    with pytest.raises(InputError, match=r"data row 1 .*not in DataFrame, by its 'ticket'"):
        qbench.predict(model, month(2), audit=picks)
    with pytest.raises(InputError, match=r"data row 5: 'shop' is 'shop 0', as in row 1"):
        picked(model, truth, count=8, id_column="shop")


@pytest.mark.parametrize("order", ["date", "ids"])
def test_added_rows_are_told_apart_and_get_picks_of_their_own(model, order):
    both = pd.concat([month(1), month(2, (200, 200, 200))], ignore_index=True)
    if order == "ids":
        both = both.drop(columns="date").assign(ticket=[f"t{n}" for n in both.index])
    first, grown = picked(model, both[:200], count=10), both.sample(frac=1, random_state=0)
    with pytest.warns(QbenchWarning, match="600 rows that no labelled pick stands for"):
        assert set(qbench.predict(model, grown, by="shop", audit=first)["source"]) == {"both"}
    second = picked(model, grown, count=10, audit=first)
    assert set(second["picked"]) == {"10 of 150"}
    assert second["ticket"].isin(both["ticket"][200:]).all()
    # A quarter of the rows are old, whatever their part of the labels.
    audits = [first.assign(label="ants"), second.assign(label="bees")]
    found = qbench.predict(model, grown, audit=audits)
    assert found["prevalence"].tolist() == pytest.approx([0.25, 0.75, 0], abs=0.03)
    with pytest.warns(QbenchWarning, match="200 rows that no labelled pick stands for"):
        qbench.predict(model, grown, by="shop", audit=second)


def test_picks_whose_rows_cannot_be_told_from_added_ones_stand_only_for_themselves(model):
    both = pd.concat([month(1), month(2)]).drop(columns="date")
    first = picked(model, both[:200], count=10)
    with pytest.warns(QbenchWarning) as said:
        qbench.predict(model, both.sort_values("text"), by="shop", audit=first)
    assert "only for themselves" in str(said[0].message) and "360 rows" in str(said[-1].message)


@pytest.fixture(scope="module")
def year():
    """Only February is mostly bees."""
    months = [month(n, (10, 180, 10) if n == 2 else (180, 10, 10)) for n in range(1, 13)]
    return pd.concat(months, ignore_index=True)


@pytest.mark.parametrize("picked_by", ["date:month", "date:quarter", None])
@pytest.mark.parametrize(
    ("id_column", "is_deleted", "separate"),
    [(None, False, True), ("ticket", True, True), ("ticket", False, False), (None, True, False)],
)
def test_other_months_do_not_stand_for_one_without_labels(
    model, year, picked_by, id_column, is_deleted, separate
):
    picks = picked(model, year, by=picked_by, total=240, id_column=id_column)
    is_february = picks["date"] == "2024-02-15"
    blank = picks.assign(label=picks["label"].mask(is_february))
    audit = picks[~is_february] if is_deleted else blank
    emq = qbench.fit(toy.table([60] * 3, seed=20, clarity=0.4), **QUICK | {"method": "emq"})
    found = qbench.predict(emq, unlabelled(year), by="date:quarter", audit=audit, separate=separate)
    bees = found[found["class"] == "bees"]
    assert bees["source"].tolist() == ["both", "audit", "audit", "audit"]
    assert bees["warnings"].iloc[0] == "partly audited"
    assert bees["prevalence"].iloc[0] == pytest.approx(1 / 3, abs=0.08)


def test_a_thinly_labelled_shop_keeps_its_weight_and_chance_blanks_change_nothing(model):
    truth = unlabelled(month(1, (400, 200, 200)))
    picks = qbench.pick(model, truth, count=200)
    picks["label"] = np.where(picks["shop"] == "shop 0", "bees", "ants")
    is_skipped = (picks["shop"] == "shop 0") & (picks.groupby("shop").cumcount() >= 5)
    found = qbench.predict(model, truth, audit=picks.assign(label=picks["label"].mask(is_skipped)))
    assert found["prevalence"].tolist() == pytest.approx([0.75, 0.25, 0], abs=0.03)
    by_chance = picks.assign(label=picks["label"][:120])
    pd.testing.assert_frame_equal(
        qbench.predict(model, truth, audit=by_chance).drop(columns=["warnings", "notes"]),
        qbench.predict(model, truth, audit=picks[:120].assign(picked="120 of 800")).drop(
            columns=["warnings", "notes"]
        ),
    )


@pytest.mark.parametrize("id_column", ["ticket", None])
def test_an_edited_pick_is_refused_by_the_column_that_differs(model, id_column):
    truth = month(1)
    picks = picked(model, truth, count=5, id_column=id_column)
    picks.loc[3, "text"] = "a name was taken out here"
    with pytest.raises(InputError, match=r"data row 4 .*'text' differs.*same in both") as refusal:
        qbench.predict(model, truth, audit=picks)
    assert ("its 'ticket' is in DataFrame" in str(refusal.value)) == bool(id_column)


def test_picks_that_may_not_stand_for_their_group_flag_it(model):
    truth = month(1).drop(columns="date")
    picks = picked(model, truth, count=12)
    gone = truth.index[(truth["shop"] == "shop 0") & ~truth["ticket"].isin(picks["ticket"])][:3]
    found = qbench.predict(model, truth.drop(gone), by="shop", audit=picks)
    assert set(found["group"][found["warnings"] != ""]) == {"shop 0"}
    # With none of the data's columns, only the hashes of ids show which rows these are.
    for id_column in ("ticket", None):
        bare = picked(model, truth, count=12, id_column=id_column)
        bare = bare.drop(columns=["text", "ticket", "shop"])
        found = qbench.predict(model, truth, by="shop", audit=bare)
        assert set(found["warnings"] != "") == {id_column is None}


def test_a_row_in_two_rounds_counts_once(model):
    truth = month(1)
    few, more = (picked(model, truth, count=count) for count in (4, 8))
    rest = more.assign(label=more["label"].mask(more["ticket"].isin(few["ticket"])))
    once, twice = (qbench.predict(model, truth, by="shop", audit=a) for a in (more, [few, rest]))
    pd.testing.assert_frame_equal(once, twice)
    with pytest.warns(QbenchWarning, match="no majority, such as audit 1, data row"):
        qbench.predict(model, truth, audit=[few.assign(label="ants"), more])
    with pytest.raises(InputError, match="already have"):
        picked(model, truth, count=4, audit=few)


def test_training_rows_are_no_audit_though_they_lost_their_columns(training, model):
    truth = month(1)
    first = picked(model, truth, count=10)
    second = picked(model, truth, total=20, audit=first)
    pasted = pd.concat([training, first[["text", "label"]].rename(columns={"label": "topic"})])
    with pytest.warns(QbenchWarning, match="trained on 40 of the 60"):
        found = qbench.predict(qbench.fit(pasted, **QUICK), truth, by="shop", audit=[first, second])
    assert found["checked"].sum() == 3 * 20


def test_rows_that_are_only_alike_still_count_unless_they_were_given_to_fit():
    rows = month(1).assign(answer=lambda rows: rows["text"].str[:4]).drop(columns="text")
    flags = {"method": "pcc", "prediction_column": "answer"}
    old, new = rows[["answer", "label"]][:100], rows[100:]
    first = picked(before := qbench.fit(old, **flags), new, count=5)
    audits = [first, picked(before, new, total=12, audit=first)]
    for fitted, count in ((before, 32), (qbench.fit([old, first], **flags), 12)):
        assert qbench.predict(fitted, new, by="shop", audit=audits)["checked"].sum() == 3 * count


def test_a_budget_is_spent_as_no_other_split_beats():
    variances, sizes, done = np.array([1, 4, 9, 0.01]), np.array([50, 50, 5, 50]), np.r_[3, 0, 0, 0]
    splits = np.array([s for s in itertools.product(range(14), repeat=4) if sum(s) == 13]) + done
    splits = splits[((splits > 0) & (splits <= sizes)).all(axis=1)]
    best = splits[(variances / splits).sum(axis=1).argmin()]
    assert (neyman_allocation(13, variances, sizes, done) + done).tolist() == best.tolist()
    assert (neyman_allocation(10**9, variances, sizes, done) + done).tolist() == sizes.tolist()


def test_a_total_says_what_to_expect_and_may_be_less_than_one_a_group(model):
    truth = month(1, (300, 200, 100))
    picks = qbench.pick(model, unlabelled(truth), by="shop", total=60)
    expected = float(re.search(r"about ±([\d.]+),", picks.attrs["notes"][1])[1])
    found = qbench.predict(model, truth, by="shop", audit=labelled(picks, truth))
    widest = (found["upper"] - found["lower"]).groupby(found["group"]).max() / 2
    assert len(picks) == 60 and widest.median() == pytest.approx(expected, rel=0.25)
    assert set(picked(model, truth, total=3)["picked"]) == {"3 of 600"}
    with pytest.raises(InputError, match=r"--count.*or --total"):
        picked(model, truth, count=3, total=3)


@pytest.mark.parametrize("how", ["model", "separate", "pooled"])
def test_two_of_three_classes_merged_mirror_the_third(model, how):
    truth = month(1)
    audit = None if how == "model" else picked(model, truth, count=15)
    flags = {"by": "shop", "audit": audit, "separate": how == "separate"}
    found = qbench.predict(model, truth, merge="bugs=Ants, bees", **flags).set_index("class")
    ours, theirs = found.loc["bugs"], found.loc["cats"]
    assert ours["prevalence"].to_numpy() == pytest.approx(1 - theirs["prevalence"].to_numpy())
    np.testing.assert_allclose(ours[["lower", "upper"]], 1 - theirs[["upper", "lower"]], atol=0.04)
    assert ("pooled" in found.attrs["notes"][0]) == (how == "pooled")


@pytest.mark.parametrize(
    ("merge", "message"),
    [
        ("bugs", "a name and its classes"),
        ("bugs=ants,beez", "Nearest: 'bees'"),
        ({"Ants": ["bees", "cats"]}, "a class's name"),
        ({"all": CLASSES}, "not all"),
        (["a=ants", "a=bees"], "twice"),
    ],
)
def test_a_bad_merge_is_refused(model, merge, message):
    with pytest.raises(InputError, match=message):
        qbench.predict(model, month(1), merge=merge)


class Read(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_figures_and_keeps_names_as_text(model, tmp_path):
    name = '<script>x</script>"><img src=x onerror=y>'
    truth = pd.concat([month(1, (180, 10, 10)), month(2, (10, 180, 10)), month(3, (10, 180, 10))])
    truth["shop"] = truth["shop"].replace("shop 0", name)
    flags = {"by": ["date:month", "shop"], "merge": {"<b>bugs</b>": CLASSES[:2]}}
    flags["audit"] = picked(model, truth, by=flags["by"], count=10)
    for _ in range(2):  # a page replaces the last one
        found = qbench.predict(model, truth, output=tmp_path / "page.html", **flags)
    page, changes = Read(tmp_path / "page.html"), qbench.changes(model, truth, **flags)
    assert name in page.text and "<b>bugs</b>" in page.text
    assert {"script", "img", "link"}.isdisjoint(page.tags) and "src" not in page.attributes
    assert page.tags.count("svg") == 4 * 4
    assert f"Of 32 changes from one period to the next, {changes['changed'].sum()} are" in page.text
    assert changes["changed"].sum() >= 8 and "120 rows in 12 of 12 groups" in page.text
    assert all(
        f"{row.prevalence:.1%} ({100 * row.lower:.1f}" in page.text for row in found.itertuples()
    )


def test_inspect_tells_what_a_model_learned_from_and_goes_by(cli, model):
    model.save("m")
    facts = qbench.inspect("m")
    assert facts["training"] == {"files": ["DataFrame"], "rows": 180, "groups": 0, "picks": 0}
    assert facts["columns"] == {"text": "text", "topic": "label"}
    assert all({w[:4] for w in facts["words"][name][:4]} == {name} for name in CLASSES)
    recalls = [each["recall"] for each in facts["classes"].values()]
    assert facts["held_out"]["accuracy"] == pytest.approx(np.mean(recalls), abs=1e-3)
    assert facts["versions"]["qbench"] == qbench.__version__
    assert "`qbench inspect`" in cli("report m", status=2).err
    rows = toy.grouped(1, 200, drift=0)[["noise", "x", "label"]].rename(columns={"x": "[red]x"})
    qbench.fit(rows, method="pcc", encoder="linear", set={"c": 1}, model="m")
    influence = json.loads(cli("inspect m --format json").out)["influence"]
    assert influence["[red]x"] > 4 * influence["noise"]
    assert f"[red]x: {influence['[red]x']:.1%}" in cli("inspect m").out


def test_a_file_is_parsed_once_whatever_the_audit_needs(model, training, tmp_path, monkeypatch):
    """Rows that were added, sorted, trained on and left blank each make the audit look again."""
    january = pd.concat([month(1), month(1).head(180).assign(text=training["text"].to_numpy())])
    january["ticket"] = np.random.default_rng(0).permutation(len(january)).astype(str)
    picks = picked(model, january, count=20)
    picks.loc[::7, "label"] = ""
    path = tmp_path / "all.csv"
    unlabelled(pd.concat([january, month(2)])).sort_values("text").to_csv(path, index=False)
    in_memory = qbench.predict(model, pd.read_csv(path, dtype=str), by="shop", audit=picks)

    opened = []
    open_text = tables.open_text

    def counting(file, *arguments):
        opened.append(file)
        return open_text(file, *arguments)

    monkeypatch.setattr(tables, "open_text", counting)
    # Several chunks, which go through a temporary file.
    monkeypatch.setattr(tables, "_ROWS_A_CHUNK", 250)
    monkeypatch.setattr("qbench.files.unlabelled._MOST_BYTES_KEPT_IN_MEMORY", 1)
    qbench.predict(model, path, by="shop", labels=tmp_path / "labels.csv")
    assert opened == [path]
    with pytest.warns(QbenchWarning, match="was trained on"):
        audited = qbench.predict(model, path, by="shop", audit=picks)
    assert opened == [path] * 2
    qbench.pick(model, path, by="shop", id_column="ticket", audit=picks, total=20)
    assert opened == [path] * 3
    pd.testing.assert_frame_equal(audited, in_memory)


def test_bad_picks_are_refused_before_any_row_is_encoded(model, monkeypatch):
    picks = picked(model, month(1), count=5)
    monkeypatch.setattr("qbench.model.fitted.Fitted.encode", None)
    with pytest.raises(InputError, match="this row is not in"):
        qbench.predict(model, unlabelled(month(2)), audit=picks)
