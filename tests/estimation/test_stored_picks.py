"""Picks that earlier releases wrote.

Those in picks-1 are 12 from each month, and do not say how they were picked. Those in picks-2 are 8
from each site and month, with ids.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import load_workbook

import qbench
from tests.fresh import audited_in_a_new_process

KEPT = Path(__file__).parents[1] / "formats/picks-1"
MODEL, DATA = KEPT / "model.qbench", KEPT / "new.csv"


def labelled(name, folder, kept=KEPT):
    """The made-up data has each row's class in its column `truth`."""
    if name.endswith(".csv"):
        picks = pd.read_csv(kept / name)
        picks.assign(label=picks["truth"]).to_csv(folder / name, index=False)
    else:
        book = load_workbook(kept / name)
        columns = {cells[0].value: cells[1:] for cells in book.active.iter_cols()}
        for label, truth in zip(columns["label"], columns["truth"], strict=True):
            label.value = truth.value
        book.save(folder / name)
    return folder / name


@pytest.mark.parametrize("name", ["picks.csv", "picks.xlsx"])
def test_they_give_the_answer_of_todays_picks(name, tmp_path):
    found = audited_in_a_new_process(MODEL, DATA, labelled(name, tmp_path))
    today = qbench.pick(MODEL, DATA, by="date:month", count=12)
    expected = qbench.predict(MODEL, DATA, audit=today.assign(label=today["truth"]))
    pd.testing.assert_frame_equal(found, expected)
    # The small months are mostly bees, so picks that were not weighed by month would miss.
    bees, truth = found.iloc[1], (pd.read_csv(DATA)["truth"] == "bees").mean()
    assert bees["lower"] < truth < bees["upper"] < (today["truth"] == "bees").mean()
    assert (bees["source"], bees["checked"], bees["warnings"]) == ("audit", 36, "")


@pytest.mark.parametrize("name", ["picks.csv", "picks.xlsx"])
def test_picks_with_ids_are_found_in_sorted_data(name, tmp_path):
    kept = KEPT.with_name("picks-2")
    pd.read_csv(kept / "new.csv").sort_values("id", ascending=False).to_csv(
        tmp_path / "sorted.csv", index=False
    )
    picks = labelled(name, tmp_path, kept)
    found = audited_in_a_new_process(kept / "model.qbench", tmp_path / "sorted.csv", picks)
    pinned = json.loads((KEPT.parents[1] / "reference/pinned.json").read_text())["audited whole"]
    for column in ("prevalence", "lower", "upper"):
        assert found[column].tolist() == pytest.approx(pinned[column], abs=2e-4)
    assert set(found["checked"]) == {64} and set(found["source"]) == {"audit"}
