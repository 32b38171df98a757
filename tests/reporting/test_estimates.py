import pandas as pd

from qbench.reporting.estimates import rendered


def test_a_long_class_name_stays_beside_its_share():
    name = "International and Specific Audiences"
    table = pd.DataFrame({"group": "test.parquet", "class": [name, "Other"], "n": 1535})
    table = table.assign(prevalence=[0.25, 0.75], lower=0.2, upper=0.8, drift=0.04, correction=1)
    table["warnings"] = ""
    table.attrs = {"grouped_by": "file", "notes": []}
    lines = str(rendered(table, "table", 80)).splitlines()
    assert any(name in line and "0.250" in line for line in lines)
    assert any(line.split() == ["test.parquet", "0.04", "1.00"] for line in lines)
