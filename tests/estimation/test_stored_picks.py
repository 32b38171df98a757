"""Picks that an earlier release wrote, 12 from each month. They do not say how they were picked."""

from pathlib import Path

import pandas as pd
import pytest
from openpyxl import load_workbook

import qbench
from tests.fresh import audited_in_a_new_process

KEPT = Path(__file__).parents[1] / "formats/picks-1"
MODEL, DATA = KEPT / "model.qbench", KEPT / "new.csv"


def labelled(name, folder):
    """The made-up data has each row's class in its column `truth`."""
    if name.endswith(".csv"):
        picks = pd.read_csv(KEPT / name)
        picks.assign(label=picks["truth"]).to_csv(folder / name, index=False)
    else:
        book = load_workbook(KEPT / name)
        for _, _, truth, label, *_ in book.active.iter_rows(min_row=2):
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
