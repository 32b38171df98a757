import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qbench
from tests.fresh import predicted_in_a_new_process

KEPT = Path(__file__).parents[1] / "formats/models-1"
EXPECTED = json.loads((KEPT / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_opens_in_a_new_process_and_predicts_as_it_did(name):
    shares = predicted_in_a_new_process(KEPT / f"{name}.qbench", EXPECTED[name]["sample"])
    np.testing.assert_allclose(shares, EXPECTED[name]["shares"], atol=1e-3)


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty", "pickle", "other zip"])
def test_a_damaged_or_foreign_file_is_refused(tmp_path, damage):
    whole, path = (KEPT / "pacc.qbench").read_bytes(), tmp_path / "model"
    forms = {
        "cut": whole[:-30],
        "flipped": whole[:200] + b"?" + whole[201:],
        "pickle": pickle.dumps({}),
    }
    path.write_bytes(forms.get(damage, b""))
    if damage == "other zip":
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("manifest.json", "{}")
    with pytest.raises(qbench.InputError, match="not a qbench model"):
        qbench.load(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    header = {"format": "qbench-model", "format_version": 99, "qbench_version": "9.0"}
    with zipfile.ZipFile(tmp_path / "model", "w") as file:
        file.writestr("manifest.json", json.dumps(header))
    with pytest.raises(qbench.InputError, match="Upgrade"):
        qbench.load(tmp_path / "model")
