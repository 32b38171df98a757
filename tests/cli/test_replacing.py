"""Outputs replace only qbench's own, and `--labels` says which row has whose label."""

import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import qbench
from tests import toy

PREDICT = "predict m new.csv --by shop"
COMMANDS = {
    "a.csv": f"{PREDICT} --output",
    "a.json": f"{PREDICT} --output",
    "a.txt": f"{PREDICT} --output",
    "a.html": f"{PREDICT} --output",
    "labels.csv": f"{PREDICT} --labels",
    "changes.csv": f"{PREDICT} --changes",
    "changes.json": f"{PREDICT} --changes",
    "plot.png": f"{PREDICT} --plot",
    "picks.csv": "pick m new.csv --count 5 --output",
}


@pytest.fixture(scope="module")
def model():
    return qbench.fit(toy.table([40, 40]), method="pcc", encoder="tfidf", set={"c": 10})


@pytest.fixture(autouse=True)
def new(cli, model):
    model.save("m")
    rows = toy.table([30, 30], seed=1)
    rows = rows.assign(id=[f"t{n}" for n in range(60)], shop=np.resize(["x", "y"], 60))
    rows.drop(columns="label").to_csv("new.csv", index=False)
    return rows


@pytest.mark.parametrize("name", COMMANDS)
def test_only_an_unedited_output_is_replaced(cli, new, name, monkeypatch):
    path = Path(name)
    command = f"{COMMANDS[name]} {name}"
    path.touch()
    cli(command)
    first = path.read_bytes()
    new.drop(columns="label")[:40].to_csv("new.csv", index=False)
    cli(command)
    second = path.read_bytes()
    assert second != first
    monkeypatch.setenv("QBENCH_CACHE", "emptied")
    cli(command)  # the same content needs no record
    for theirs in (second + b"checked", Path("new.csv").read_bytes()):
        path.write_bytes(theirs)
        assert "Choose another path" in cli(command, status=2).err
        assert path.read_bytes() == theirs


def test_one_corrected_label_stops_every_output(cli):
    cli(f"{PREDICT} --labels labels.csv")
    corrected = Path("labels.csv").read_text().replace("ants", "bees", 1)
    Path("labels.csv").write_text(corrected)
    cli(f"{PREDICT} --output a.csv --labels labels.csv", status=2)
    assert Path("labels.csv").read_text() == corrected and not Path("a.csv").exists()


@pytest.mark.parametrize("flag", ["--output new.csv", "--changes c.csv"])
def test_what_needs_no_data_is_refused_before_the_model_is_read(cli, flag):
    said = cli(f"predict absent absent.csv {flag}", status=2).err
    assert "new.csv exists" in said or "needs two groups" in said


@pytest.mark.parametrize("flags", ["--by one --changes c.csv", "--by shop --by id --plot p.png"])
def test_a_limit_that_the_data_breaks_leaves_no_file(cli, new, flags):
    new.assign(one="all").to_csv("new.csv", index=False)
    before = set(Path().iterdir())
    cli(f"predict m new.csv --output a.csv --labels l.csv {flags}", status=2)
    assert set(Path().iterdir()) == before


def test_no_output_goes_into_an_input_folder(cli):
    Path("months").mkdir()
    shutil.copy("new.csv", "months/january.csv")
    for name in ("january.csv", "results.csv"):
        assert "input folder" in cli(f"predict m months --output months/{name}", status=2).err


def test_a_report_replaces_only_its_own_files(cli):
    results = Path(__file__).parents[1] / "formats/results-2"
    for metric in ("mae", "rae"):
        cli(f"report --metric {metric} --output report.md", results)
    Path("report.md").write_text("My notes")
    cli("report --output report.md", results, status=2)
    assert Path("report.md").read_text() == "My notes"


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
@pytest.mark.parametrize("name", ["a.html", "labels.csv", "picks.csv"])
def test_an_output_is_no_more_readable_than_the_data(cli, name):
    Path(name).touch()
    Path(name).chmod(0o644)
    for mode in (0o644, 0o600):
        Path("new.csv").chmod(mode)
        cli(COMMANDS[name], name)
        assert stat.S_IMODE(Path(name).stat().st_mode) == mode


def test_labels_from_the_audit_and_from_the_file_are_kept(cli, new):
    cli(f"{PREDICT} --labels plain.csv")
    plain = pd.read_csv("plain.csv")
    assert list(plain) == ["file", "row", "label", "probability", "id"]
    opposite = plain["label"].map({"ants": "bees", "bees": "ants"})
    new.assign(label=opposite.str.upper()[:30]).to_csv("new.csv", index=False)
    picks = qbench.pick("m", "new.csv", count=12)
    picked = picks["file_row"].to_numpy()[1:] - 1
    picks.assign(label=["", *["bees"] * 11]).to_csv("picks.csv", index=False)
    cli("predict m new.csv --audit picks.csv --labels labels.csv")
    written = pd.read_csv("labels.csv")
    expected = pd.DataFrame({"label": plain["label"], "source": "model"})
    expected[:30] = pd.DataFrame({"label": opposite[:30], "source": "file"})
    expected.loc[picked] = ["bees", "audit"]
    pd.testing.assert_frame_equal(written[["label", "source"]], expected)
    assert written["model_label"].equals(plain["label"])
    agrees = written["label"] == plain["label"]
    own = plain["probability"].where(agrees, 1 - plain["probability"])
    np.testing.assert_allclose(written["probability"], own, atol=2e-4)


def test_several_labels_of_a_row_are_kept(new):
    rows = toy.table([30, 30, 30]).replace({"label": {"cats": "ants|bees"}})
    flags = {"method": "pcc", "encoder": "tfidf", "set": {"c": 10}, "label_separator": "|"}
    typed = new[:4].assign(label=["bees|ants", "none", "bees", ""])
    qbench.predict(qbench.fit(rows, **flags), typed, labels="labels.csv")
    written = pd.read_csv("labels.csv")
    assert written["label"][:3].tolist() == ["ants|bees", "none", "bees"]
    assert written["source"].tolist() == ["file"] * 3 + ["model"]


@pytest.mark.parametrize("flags", ["", "--by id", "--id-column id", "--by id --id-column id"])
def test_labels_have_the_ids_of_every_file(cli, new, flags):
    new[:58].to_csv("a.csv", index=False)
    new[58:].rename(columns={"id": "ID"}).to_csv("b.csv", index=False)
    cli(f"predict m a.csv b.csv --labels labels.csv {flags}")
    assert pd.read_csv("labels.csv")["id"].equals(new["id"])


def test_labels_name_the_texts_of_a_folder(cli, new):
    Path("texts/inner").mkdir(parents=True)
    names = {"texts/b.txt": "bees", "texts/inner/a.txt": "ants", "texts/z.txt": "bees"}
    for name, label in names.items():
        Path(name).write_text(" ".join(new["text"][new["label"] == label]))
    cli("predict m new.csv texts --labels labels.csv")
    written = pd.read_csv("labels.csv")[60:]
    assert dict(zip(written["path"], written["label"], strict=True)) == names


def test_labels_name_the_images_of_a_table(cli):
    rows = pd.DataFrame({"photo": [f"{n}.png" for n in range(24)], "label": ["dark", "light"] * 12})
    for number, name in enumerate(rows["photo"]):
        Image.new("L", (8, 8), number + 200 * (number % 2)).save(name)
    rows.to_csv("photos.csv", index=False)
    rows[["photo"]][::-1].to_csv("new.csv", index=False)
    cli("fit photos.csv --model m --method pcc --encoder linear --set c=1")
    cli("predict m new.csv --labels labels.csv")
    assert (
        pd.read_csv("labels.csv")[["photo", "label"]].values.tolist() == rows[::-1].values.tolist()
    )


def test_a_damaged_record_of_plugins_is_refused(cli):
    shutil.copytree(Path(__file__).parents[1] / "formats/results-2", "results")
    Path("results/_plugins.json").write_text("{")
    assert "_plugins.json is damaged" in cli("report results", status=2).err
