"""What the frozen encoders cost: python -m benchmarks.encoder_cost texts|english|images

`texts` times one English model in Flax and in ONNX Runtime. `english` times `fit` and `predict`
with each encoder of `benchmarks.encoder_choice`. `images` fits and predicts on ten thousand image
files. No embedding is cached.
"""

import io
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.measuring import as_a_new_user, command, in_new_process, interleaved, record
from qbench.data.downloads import local_copy
from qbench.data.loading import load_dataset
from qbench.features.hub import DEFAULT_MODEL
from qbench.nets.sentences import SAFETENSORS, SentenceEncoder

TEXTS = 500
LABELLED_TEXTS = 1000
NEW_TEXTS = 2000
LABELLED = 200  # these two count images
NEW = 10_000


def texts() -> list[dict]:
    tweets = list(load_dataset("airline-tweets").train.documents[:TEXTS])
    models = {
        "onnx": SentenceEncoder.named(DEFAULT_MODEL),
        "flax": SentenceEncoder.named("sentence-transformers/all-MiniLM-L6-v2", SAFETENSORS),
    }
    calls = {name: partial(each.embed, tweets) for name, each in models.items()}
    difference = float(np.abs(calls["onnx"]() - calls["flax"]()).max())
    return [interleaved(calls, 3) | {"texts": TEXTS, "largest_difference": difference}]


def write_tweets() -> dict[str, str]:
    """Write labelled and new tweets, and return the encoders to time on them."""
    from benchmarks.onnx_forms import candidates

    train = load_dataset("airline-tweets").train
    tweets = pd.DataFrame({"text": train.documents, "label": train.labels}).drop_duplicates("text")
    tweets = tweets.sample(LABELLED_TEXTS + NEW_TEXTS, random_state=0)
    tweets[:LABELLED_TEXTS].to_csv("labelled.csv", index=False)
    tweets[LABELLED_TEXTS:].drop(columns="label").to_csv("new.csv", index=False)
    return candidates(Path.cwd())


def english() -> list[dict]:
    rows = []
    with as_a_new_user():
        encoders = in_new_process(write_tweets)
        command("fit", "labelled.csv", "--model", "warm-up", "--set", "pretrained=no")
        for name, model in encoders.items():
            fitting, _ = command("fit", "labelled.csv", "--model", "m", "--set", f"model={model}")
            predicting, _ = command("predict", "m", "new.csv")
            rows.append({"encoder": name, "fit_seconds": fitting, "predict_seconds": predicting})
    return rows


def write_images(folder: Path) -> None:
    """Each cell in four turns, so that no two files are alike."""
    cells = pd.read_parquet(local_copy("real/malaria-slides/test.parquet")).sample(
        frac=1, random_state=0
    )
    for number in range(LABELLED + NEW):
        turns, row = divmod(number, len(cells))
        place = folder / (f"labelled/{cells['label'].iloc[row]}" if number < LABELLED else "new")
        place.mkdir(parents=True, exist_ok=True)
        image = Image.open(io.BytesIO(cells["image"].iloc[row])).convert("RGB")
        image.rotate(90 * turns).resize((640, 480)).save(place / f"{number}.jpg")


def images() -> list[dict]:
    with tempfile.TemporaryDirectory() as scratch:
        in_new_process(write_images, folder := Path(scratch))
        os.environ["QBENCH_CACHE"] = str(folder / "cache")
        command("fit", folder / "labelled", "--model", folder / "model")
        seconds, peak = command("predict", folder / "model", folder / "new")
    return [{"images": NEW, "seconds": seconds, "peak_gb": peak}]


if __name__ == "__main__":
    measure = {"texts": texts, "english": english, "images": images}[sys.argv[1]]
    record(f"{sys.argv[1]}_cost", measure(), "onnxruntime")
