"""What a command says when a file would serve better in another way."""

import pandas as pd
import pytest


@pytest.fixture
def model(cli):
    scores = [0.1, 0.3, 0.2, 0.9, 0.6, 0.8] * 8
    table = pd.DataFrame({"p": scores, "label": ["ab"[score > 0.5] for score in scores]})
    table.assign(year=[2023, 2024] * 24, month=[1] * 24 + [12] * 24).to_csv("rows.csv")
    cli("fit rows.csv --score-columns p --method pcc --model m")


@pytest.mark.parametrize(
    ("by", "hints"),
    [
        ("year:year --by month", ["join 'year' and 'month' in one column"]),
        ("year --by month", ["join 'year' and 'month' in one column"]),
        ("year", ["give --by year:year"]),
        ("year:year", []),
    ],
)
def test_changes_say_how_to_put_years_and_months_in_order(cli, model, by, hints):
    said = " ".join(cli(f"predict m rows.csv --by {by} --changes c.csv").err.split())
    assert said.count("To set each") == len(hints) and all(hint in said for hint in hints)


def test_a_model_given_to_report_is_called_one(cli, model):
    assert "it is a model. Give it to `qbench predict`" in cli("report m", status=2).err
