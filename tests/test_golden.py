"""Cell ids and estimates stay as they are, unless a method's version is raised.

After raising one, write that method's entries again: python -m tests.test_golden METHOD...
"""

import json
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qbench.cli import main
from tests import toy

GOLDEN = Path(__file__).parent / "reference/golden.json"
SHORT = "--set hidden_size=8 --set epochs=2"
WORDS = f"--encoder bag --set embedding_size=8 {SHORT}"
FORESTS = "--set trees=10 --set round_trees=5 --set rounds=2"
CLASSIFIED = "cc,pcc,acc,pacc,ha,emq,emq-bcts,kdey,hdy,dmy"
DQNS = "dqn-z-*,dqn-[ru]-avg"  # each pooling, and each kind of tuplet
GRIDS = {
    "tfidf": f"--dataset texts --method {CLASSIFIED} --encoder tfidf --intervals",
    "linear": f"--dataset numbers --method {CLASSIFIED} --encoder linear --protocol upp",
    "networks": f"--dataset texts --method pacc,ha,emq,dllp {WORDS} --set batch_size=16",
    "dqn": f"--dataset texts --method {DQNS} {WORDS} --set tuplet_size=4 --set batch_size=16",
    "dqn-doc": f"--dataset texts --method dqn-doc {WORDS} --set tuplet_size=4 --set head_steps=64",
    "bags": f"--dataset texts --method llp-rf*,meanmap,invcal,psvm,dllp --bag-size 4 {FORESTS}",
    "others": "--dataset texts --method uniform,prior,readme,forest --set trees=10 --set subsets=5",
    "auto": "--dataset texts,numbers --method auto --set pretrained=no --set trees=10",
}


def measured(grid):
    toy.dataset_folder(Path("texts"))
    Path("numbers").mkdir()
    for seed, split in enumerate(["train", "test"]):
        vectors, labels = toy.numbers([80, 60, 40], seed, 2)
        np.savez(f"numbers/{split}.npz", X=vectors.round(3), y=labels)
    with suppress(SystemExit):
        main(f"run {GRIDS[grid]} --repeats 2".split())
    cells = (
        pd.read_parquet("results/local").query("sample in (0, 1, 8)").groupby(["method", "dataset"])
    )
    return {
        f"{method} on {dataset}": {
            "id": own["cell_id"].iloc[0],
            **{
                name: np.stack(own[name]).round(5)[:, 0].tolist()
                for name in ("estimated", "lower", "upper")
                if own[name].notna().all()
            },
        }
        for (method, dataset), own in cells
    }


@pytest.mark.parametrize("grid", GRIDS)
def test_ids_and_estimates_are_unchanged(grid, cli):
    found = measured(grid)
    for name, expected in json.loads(GOLDEN.read_text())[grid].items():
        assert found[name]["id"] == expected.pop("id"), name
        # Processors that round differently part ways at the hybrid loss's kinks and at bins' edges.
        tolerance = {"ha": 0.03, "hdy": 2e-3}.get(name.split()[0], 3e-4)
        for column, values in expected.items():
            np.testing.assert_allclose(found[name][column], values, atol=tolerance, err_msg=name)


if __name__ == "__main__":
    golden = json.loads(GOLDEN.read_text())
    for grid in GRIDS:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            fresh = {
                name: own for name, own in measured(grid).items() if name.split()[0] in sys.argv
            }
        golden[grid] = golden.get(grid, {}) | fresh
    GOLDEN.write_text(json.dumps(golden).replace("}, ", "},\n") + "\n")
