"""What a reader is shown of an estimate, and what is left to the data formats."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench

LONG_NAME = "International and Specific Audiences"


def rows(classes, counts):
    labels = np.repeat(np.arange(len(classes)), counts)
    scores = pd.DataFrame(0.9 * np.eye(len(classes))[labels] + 0.1 / len(classes), columns=classes)
    return scores.assign(label=np.array(classes)[labels])


def prepare(classes, counts, method):
    qbench.fit(rows(classes, 200), score_columns=classes, method=method, model="m")
    rows(classes, counts).drop(columns="label").to_csv("new.csv", index=False)


@pytest.mark.parametrize("classes", [[LONG_NAME, "Other"], ["Other", LONG_NAME]])
def test_two_classes_take_one_row_and_the_footers_stay_in_the_csv(cli, classes):
    prepare(classes, [100 if name == LONG_NAME else 300 for name in classes], "emq-drift")
    said = cli("predict m new.csv")
    header, _, row = said.out.splitlines()
    assert header.split() == ["file", "n", "class", "share", "interval"]
    assert f"{LONG_NAME}  0.25" in row and not said.err

    said = cli("predict m new.csv --format csv")
    table = pd.read_csv(io.StringIO(said.out))
    assert len(table) == 2 and {"drift", "correction"} < set(table) and not said.err
    assert "95% intervals" in table["notes"][0]


def test_the_page_opens_with_the_largest_class(cli):
    prepare(["ants", "bees", "cats"], [20, 50, 30], "cc")
    cli("predict m new.csv --output page.html")
    page = Path("page.html").read_text("utf-8")
    assert page.index(">bees<") < page.index(">cats<") < page.index(">ants<")


def test_the_page_gives_the_share_of_unfamiliar_rows(cli):
    rng = np.random.default_rng(0)
    train = pd.DataFrame(rng.normal(size=(400, 3)), columns=[*"xyz"]).assign(label=["a", "b"] * 200)
    train["x"] += 3 * (train["label"] == "b")
    new = train.drop(columns="label").add(rng.normal(0, 0.1, (400, 3)))
    new.loc[300:, "y"] += 30
    model = qbench.fit(train, method="cc", encoder="linear", set={"c": 1})
    with pytest.warns(qbench.QbenchWarning):
        qbench.predict(model, new.assign(half=new.index // 200), by="half", output="page.html")
    listed = re.findall(
        r"<bdi>(\d)</bdi></th><td>about (\d+)%", Path("page.html").read_text("utf-8")
    )
    assert [group for group, _ in listed] == ["1"] and 40 <= int(listed[0][1]) <= 60
