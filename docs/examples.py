"""Write the made-up files that the guides use into a new folder: `python docs/examples.py FOLDER`.

They are a shop's support tickets, each angry, sad or happy. Angry ones grow commoner in April 2024.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import softmax

MOODS = {
    "angry": "furious outrageous useless rude unacceptable scam refund never",
    "sad": "sorry pity missed unhappy hoped lost disappointed sadly",
    "happy": "thanks great lovely perfect quick pleased helpful excellent",
}
COMMON_WORDS = "the a my your order was is and it for with this to I you of parcel shop today when"
CLASSES = np.array(list(MOODS))
USUAL_SHARES = [0.15, 0.25, 0.6]
LATER_SHARES = [0.35, 0.2, 0.45]


def text(mood: str, rng: np.random.Generator) -> str:
    """Return common words and three telling ones, of which a few belong to another mood."""
    moods = [mood if rng.random() < 0.7 else rng.choice(CLASSES) for _ in range(3)]
    words = [rng.choice(MOODS[each].split()) for each in moods]
    words += list(rng.choice(COMMON_WORDS.split(), 9))
    return " ".join(rng.permutation(words))


def tickets(first_day: str, last_day: str, count: int, rng: np.random.Generator) -> pd.DataFrame:
    dates = pd.date_range(first_day, last_day, periods=count)
    shares = [
        LATER_SHARES if date >= pd.Timestamp("2024-04-01") else USUAL_SHARES for date in dates
    ]
    labels = [rng.choice(CLASSES, p=each) for each in shares]
    texts = [text(label, rng) for label in labels]
    return pd.DataFrame({"date": dates.date, "text": texts, "label": labels})


def with_scores(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Add what another classifier might say: its probabilities, and its answer."""
    is_class = table[["label"]].to_numpy() == CLASSES
    scores = softmax(2 * (2 * is_class + rng.normal(size=is_class.shape)), axis=1)
    columns = {f"p_{name}": scores[:, number].round(4) for number, name in enumerate(CLASSES)}
    return table.assign(**columns, llm=CLASSES[scores.argmax(axis=1)])


def write_photos(folder: Path, count: int, brightness: int, rng: np.random.Generator) -> None:
    folder.mkdir(parents=True)
    for number in range(count):
        pixels = brightness + rng.integers(100, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def write(folder: Path) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    labelled = tickets("2023-01-01", "2023-12-31", 600, rng)
    answers = tickets("2024-01-01", "2024-06-30", 2400, rng)
    answers.insert(0, "ticket", 1001 + answers.index)
    answers.insert(2, "product", rng.choice(["app", "web"], len(answers)))
    new = answers.drop(columns="label")

    # Two tickets are joined, so that a row has one mood or two.
    pairs = labelled.groupby(labelled.index // 2).agg(
        text=("text", " ".join), label=("label", lambda labels: "|".join(sorted(set(labels))))
    )
    # In each bag, one mood is commoner than elsewhere.
    mixed = labelled["label"].map(list(MOODS).index) + rng.normal(size=len(labelled))
    bags = labelled.assign(branch="B" + (mixed.rank() // 30.01).astype(int).astype(str))
    new_scored = with_scores(answers, rng)
    is_checked = answers.index.isin(rng.choice(answers.index, 150, replace=False))
    judged = new_scored[["ticket", "product", "llm"]].assign(label=answers["label"][is_checked])
    tables = {
        "labelled": labelled,
        "new": new,
        "spring": new[pd.to_datetime(new["date"]) < "2024-04-01"],
        "answers": answers,
        "scored": with_scores(labelled, rng),
        "new-scored": new_scored.drop(columns="label"),
        "judged": judged,
        "several": pairs,
        "bags": bags[["branch", "text"]],
        "shares": pd.crosstab(bags["branch"], bags["label"], normalize="index").reset_index(),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    write_photos(folder / "photos/night", 20, 0, rng)
    write_photos(folder / "photos/day", 20, 150, rng)
    write_photos(folder / "new-photos", 10, 150, rng)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
