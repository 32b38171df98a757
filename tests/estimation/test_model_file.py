import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qbench
from tests.fresh import predicted_in_a_new_process

KEPT = Path(__file__).parents[1] / "formats/models-1"
# Stored models get the mended drift rule, so these answer a little otherwise than they did.
MENDED = KEPT.parents[1] / "reference/mended_models.json"
FILES = sorted(KEPT.parent.glob("models-*/*.qbench"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_format_opens_in_a_new_process_and_predicts_as_it_did(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    shares = predicted_in_a_new_process(path, expected["sample"])
    mended = json.loads(MENDED.read_text()).get(f"{path.parent.name}/{path.stem}")
    np.testing.assert_allclose(shares, mended or expected["shares"], atol=1e-3)


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize(
    "name", ["auto", "pacc", "emq-bcts", "kdey", "hdy", "dmy", "readme", "prior"]
)
def test_a_migrated_model_still_gives_intervals_and_can_be_saved(name, tmp_path):
    sample = json.loads((KEPT / "expected.json").read_text())[name]["sample"]
    qbench.load(KEPT / f"{name}.qbench").save(tmp_path / "again")
    shares, lower, upper = qbench.load(tmp_path / "again").predict_interval(sample)
    assert (shares == qbench.load(KEPT / f"{name}.qbench").predict(sample)).all() and (
        lower < upper
    ).all()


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
