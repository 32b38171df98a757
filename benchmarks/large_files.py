"""What reading a part of a large group costs and saves.

    python -m benchmarks.large_files errors [FOLDER]   FOLDER keeps the models, for another run
    python -m benchmarks.large_files times             on a machine that does nothing else

`errors` takes each real text set's test rows as one group, and draws the rows to read many times.
`times` runs whole commands with an empty cache of embeddings. What would take half an hour or more
is timed on a part, and scaled without the time that the command takes to start.
"""

import os
import re
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import command, in_new_process, record

SETS = ("real/mrda-speakers", "semeval2016-d", "semeval2016-e", "airline-tweets")
DRAWS = 25
TEXTS = 1_000_000
TEXTS_IN_A_PART = 30_000
IMAGE_GROUPS = 10
IMAGES_A_GROUP = 10_000
IMAGES_IN_A_PART = 320


def errors_on(name: str, folder: Path) -> list[dict[str, object]]:
    from scipy import sparse

    from qbench.data.loading import load_dataset
    from qbench.estimation.from_audit import split_into_parts
    from qbench.estimation.groups import Request, estimate_groups
    from qbench.estimation.measures import Measures
    from qbench.estimation.reading_noise import reading_noise
    from qbench.model.fitted import read_fitted
    from qbench.model.fitting import Recipe
    from qbench.model.large_groups import Encoding, cheap_form, encode_in_part
    from qbench.model.model_file import write_model
    from qbench.model.new_data import NewData

    dataset = load_dataset(name)
    path = folder / f"{name.removeprefix('real/')}.qbench"
    if not path.exists():
        recipe = Recipe.of("auto", None, 0, None, {})
        labels = pd.Categorical.from_codes(dataset.train.labels, dataset.classes, dataset.ordered)
        write_model(recipe.fit(*recipe.labelled_task(dataset.train.documents, labels)), path)
    fitted = read_fitted(path)
    texts = dataset.test.documents
    size = len(texts)
    exact = Encoding(*fitted.encode_and_measure(texts, None))
    cheap_model = cheap_form(fitted)
    assert cheap_model is not None
    keys = pd.DataFrame({"file": [name]})
    every_row = NewData(
        *exact, sparse.csr_array((size, 0)), np.zeros(size, int), keys, [(name, size)], None
    )
    measures = Measures.of(fitted, {})
    n_classes = measures.n_classes
    wanted = estimate_groups(fitted, every_row, None, Request(measures)).table

    rows = []
    for cheap in (cheap_model.encode(texts), None):
        draws = []
        for seed in range(DRAWS):
            drawing = replace(fitted, seed=seed)
            encoding, stand_ins = encode_in_part(
                drawing, exact.take, [np.arange(size)], np.ones(size), cheap
            )
            data = replace(every_row, **encoding._asdict(), stand_ins=stand_ins)
            found = estimate_groups(drawing, data, None, Request(measures)).table
            noise = reading_noise(drawing, data, split_into_parts(data, None), {}, measures, 0.95)
            draws.append(
                found.assign(
                    read=len(stand_ins.rows),
                    error=(found["prevalence"] - wanted["prevalence"]).abs(),
                    noise=noise.half_widths[0, :n_classes],
                    widening=found.eval("upper - lower") / wanted.eval("upper - lower"),
                    same_warning=found["warnings"] == wanted["warnings"],
                )
            )
        table = pd.concat(draws)
        rows.append(
            {
                "dataset": name,
                "cheap_members": cheap is not None,
                "rows": size,
                "read": table["read"].mean(),
                "draws": DRAWS,
                "rms": np.sqrt(np.square(table["error"]).mean()),
                "largest": table["error"].max(),
                "covered": (table["error"] <= table["noise"]).mean(),
                "widening": table["widening"].median(),
                "same_warning": table["same_warning"].mean(),
            }
        )
    return rows


def write_texts(count: int) -> None:
    """Write 2,000 labelled texts and `count` distinct new ones, each of two titles of a class."""
    from qbench.data.loading import load_dataset

    titles, labels, _ = load_dataset("agnews").train
    rng = np.random.default_rng(0)
    is_old = rng.random(len(labels)) < 0.1

    def drawn(among: np.ndarray, shares: np.ndarray, size: int) -> pd.DataFrame:
        parts = []
        for label, own_size in enumerate(rng.multinomial(size, shares)):
            first, second = rng.choice(titles[among & (labels == label)], (2, own_size))
            parts.append(pd.DataFrame({"text": first + ". " + second, "label": label}))
        return pd.concat(parts).sample(frac=1, random_state=0)

    drawn(is_old, np.full(4, 0.25), 2000).to_csv("texts-train.csv", index=False)
    months = [
        drawn(~is_old, rng.dirichlet(np.full(4, 10)), count // 11).assign(
            date=f"2024-{month:02}-15"
        )
        for month in range(1, 13)
    ]
    new = pd.concat(months)[["date", "text"]].drop_duplicates("text")
    new = new.iloc[np.sort(rng.permutation(len(new))[:count])]
    new.to_csv("texts.csv", index=False)
    new[:TEXTS_IN_A_PART].to_csv("texts-part.csv", index=False)
    new[:40].to_csv("texts-few.csv", index=False)


def write_images() -> None:
    """Write digits, each made distinct by noise: 200 labelled, one group, and parts of that."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    rng = np.random.default_rng(0)
    rows = np.append(np.arange(200), rng.integers(200, len(digits.target), IMAGES_A_GROUP))
    Path("images").mkdir()
    for number, row in enumerate(rows):
        pixels = 14 * digits.images[row] + rng.integers(30, size=(8, 8))
        Image.fromarray(pixels.astype(np.uint8)).save(f"images/{number}.png")
    paths = pd.DataFrame({"image": [f"images/{number}.png" for number in range(len(rows))]})
    paths[:200].assign(label=digits.target[:200]).to_csv("images-train.csv", index=False)
    paths[200:].to_csv("images.csv", index=False)
    paths[200:][:IMAGES_IN_A_PART].to_csv("images-part.csv", index=False)
    paths[200:][:4].to_csv("images-few.csv", index=False)


def predicted(
    model: str, *arguments: str, is_cold: bool = True
) -> tuple[float, float, pd.DataFrame]:
    """Return the seconds, the peak memory in GB and the table of one `predict`."""
    if is_cold:
        shutil.rmtree("cache/embeddings", ignore_errors=True)
    seconds, peak = command("predict", model, *arguments, "--output", "shares.csv")
    return seconds, peak, pd.read_csv("shares.csv")


def timed(kind: str, size: int, part_size: int, groups: int, *by: str) -> dict[str, object]:
    """Time the files of one kind. The file of `size` rows stands for `groups` such files."""
    model = f"{kind}.qbench"
    command("fit", f"{kind}-train.csv", "--model", model)
    predicted(model, f"{kind}-few.csv")  # which fills the cache of compiled code
    start, _, _ = predicted(model, f"{kind}-few.csv")
    seconds, peak, table = predicted(model, f"{kind}.csv", *by)
    said = re.search(r"read ([\d,]+) of .*±([\d.]+\d)", table["notes"][0])
    assert said is not None
    of_part, _, exact = predicted(model, f"{kind}-part.csv", "--every-row")
    gap = None
    if kind == "texts":  # the part is large enough to be read in part itself
        _, _, in_part = predicted(model, f"{kind}-part.csv", is_cold=False)
        gap = (in_part["prevalence"] - exact["prevalence"]).abs().max()
    return {
        "kind": kind,
        "rows": size * groups,
        "read": int(said[1].replace(",", "")) * groups,
        "seconds": start + (seconds - start) * groups,
        "every_row_seconds": start + (of_part - start) * size * groups / part_size,
        "peak_gb": peak,
        "noise": float(said[2]),
        "gap_on_the_part": gap,
    }


def times() -> list[dict[str, object]]:
    if data := os.environ.get("QBENCH_DATA"):
        os.environ["QBENCH_DATA"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        in_new_process(write_texts, TEXTS)
        in_new_process(write_images)
        os.environ["QBENCH_CACHE"] = str(Path(folder, "cache"))
        return [
            timed("texts", TEXTS, TEXTS_IN_A_PART, 1, "--by", "date:month"),
            timed("images", IMAGES_A_GROUP, IMAGES_IN_A_PART, IMAGE_GROUPS),
        ]


if __name__ == "__main__":
    if sys.argv[1:] == ["times"]:
        record("large_files_times", times(), "onnxruntime")
    elif sys.argv[1:2] == ["errors"]:
        from qbench.base.notices import muted

        with tempfile.TemporaryDirectory() as scratch, muted():
            kept = Path(sys.argv[2] if len(sys.argv) > 2 else scratch)
            record("large_files_errors", [row for name in SETS for row in errors_on(name, kept)])
    else:
        raise SystemExit(__doc__)
