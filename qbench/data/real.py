"""The sets `real/NAME` and `blind/NAME`, from their files to two halves of their groups."""

import html
import json
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.data.catalogue import DATASETS, Draw, Entry
from qbench.data.downloads import fetch, read_with

_NEWS_TOPICS = {  # short forms of the Policy Agendas names; codes of under 30 rows become "Other"
    **{1: "Macroeconomics", 2: "Civil Rights", 3: "Health", 5: "Labor", 6: "Education"},
    **{7: "Environment", 8: "Energy", 10: "Transportation", 12: "Law and Crime", 14: "Housing"},
    **{15: "Banking and Commerce", 16: "Defense", 17: "Science and Technology"},
    **{19: "International Affairs", 20: "Government Operations", 24: "State and Local Government"},
    **{26: "Weather and Natural Disasters", 28: "Arts and Entertainment"},
    **{29: "Sports and Recreation", 31: "Churches and Religion"},
}
_DIALOGUE_ACTS = {
    **{"S": "statement", "Q": "question", "B": "backchannel"},
    **{"D": "disruption", "F": "floor grabber"},
}
_STANCES = {"0": "none", "1": "against", "2": "favor"}
_AIR_BAND_LIMITS = (-np.inf, 35, 75, 115, 150, 250, np.inf)  # of PM2.5 in µg/m³
_FLIGHT_FEATURES = """
    carrier origin dest distance sched_dep_time sched_arr_time
    temp dewp humid wind_dir wind_speed wind_gust precip pressure visib
"""


def prepared_halves(entry: Entry, draw: Draw) -> list[pd.DataFrame]:
    """Read a set's files, and return its training rows and its test rows."""
    rows = read_with(READERS[entry.reader], *map(fetch, entry.sources))
    return halves(drawn(rows, draw), draw.is_in_time)


def drawn(rows: pd.DataFrame, draw: Draw) -> pd.DataFrame:
    """Keep the groups and rows that the draw asks for. No choice depends on a row's class."""
    if "text" in rows:
        texts = rows["text"].fillna("").map(lambda text: " ".join(text.split()))
        rows = rows.assign(text=texts.mask(texts == ""))
    needed = [name for name in ("text", "label", "group") if name in rows]
    rows = rows.dropna(subset=needed).astype(dict.fromkeys(needed, str))
    sizes = rows["group"].value_counts().sort_index()
    groups = _shuffled(sizes[sizes >= draw.fewest_rows]).index[: draw.most_groups]
    rows = _shuffled(rows[rows["group"].isin(groups)]).sort_values("group", kind="stable")
    rows = rows.groupby("group").head(draw.most_rows or len(rows))
    return rows[[*needed, *rows.columns.drop(needed)]]


def halves(rows: pd.DataFrame, is_in_time: bool) -> list[pd.DataFrame]:
    """Split by group. The earlier half of the groups trains, or else a random half."""
    groups = rows["group"].drop_duplicates().sort_values()
    training = (groups if is_in_time else _shuffled(groups)).iloc[: len(groups) // 2]
    is_training = rows["group"].isin(training)
    return [rows[kept].set_axis(range(1, kept.sum() + 1)) for kept in (is_training, ~is_training)]


def _shuffled(rows: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    # NumPy keeps RandomState's numbers the same in every release, unlike Generator's.
    return rows.iloc[np.random.RandomState(0).permutation(len(rows))]


def _texts(texts: pd.Series, labels: pd.Series, groups: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"text": texts, "label": labels, "group": groups})


def nsmc(path: Path) -> pd.DataFrame:
    """A file a film. As in the corpus, the ratings 5 to 8 have no class."""
    with zipfile.ZipFile(path) as archive:
        films = sorted(name for name in archive.namelist() if name.endswith(".json"))
        reviews = [review for film in films for review in json.loads(archive.read(film))]
    rows = pd.DataFrame(reviews).drop_duplicates("review_id")
    rating = rows["rating"].astype(int)
    labels = (rating > 4).map({False: "negative", True: "positive"}).mask(rating.between(5, 8))
    return _texts(rows["review"].map(html.unescape), labels, "film-" + rows["movie_id"])


def hatebr(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path)
    posts = rows.groupby("links_post", sort=False).ngroup() + 1
    texts = rows["comentario"].str.replace(r"(?<!\w)@[a-zA-Z0-9._]+", "@user", regex=True)
    labels = rows["label_final"].map(dict(enumerate(["not offensive", "offensive"])))
    return _texts(texts, labels, posts.map("post-{:02}".format))


def nyt(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path, sep=";", encoding_errors="replace")
    days = pd.to_datetime(rows["Date"], format="%d-%b-%y")
    starts = days.map(lambda day: f"{day.year}-{1 if day.month < 7 else 7:02}")
    return _texts(rows["Title"], rows["Topic.Code"].map(_NEWS_TOPICS).fillna("Other"), starts)


def fomc(*paths: Path) -> pd.DataFrame:
    sheets = [pd.read_excel(path, usecols=["sentence", "year", "label"]) for path in paths]
    rows = pd.concat(sheets, ignore_index=True).drop_duplicates()
    misread = {mark.encode().decode("cp1252"): mark for mark in "—–’"}
    labels = rows["label"].map(dict(enumerate(["dovish", "hawkish", "neutral"])))
    return _texts(rows["sentence"].replace(misread, regex=True), labels, rows["year"])


def mrda(*paths: Path) -> pd.DataFrame:
    """Closing marks go, since a question mark or a broken-off word tells the class."""
    lines = [line for path in paths for line in path.read_text("utf-8").splitlines()]
    rows = pd.Series(lines).str.split("|", expand=True)  # speaker, text, basic tag, finer tags
    unmarked = rows[1].str.replace(r"[!.?]+(?!\w)|-+(?!\S)", "", regex=True)
    return _texts(unmarked, rows[2].map(_DIALOGUE_ACTS), rows[0])


def flights(schedule: Path, hours: Path) -> pd.DataFrame:
    rows = pd.read_csv(schedule).dropna(subset=["arr_delay"])
    rows = rows.merge(pd.read_csv(hours), on=["origin", "time_hour"], suffixes=("", "_weather"))
    labels = (rows["arr_delay"] > 15).map({False: "on time", True: "delayed"})
    return rows[_FLIGHT_FEATURES.split()].round(2).assign(label=labels, group=_periods(rows, "D"))


def forested(path: Path) -> pd.DataFrame:
    """The coordinates would tell the county."""
    rows = pd.read_csv(path).drop(columns=["year", "lat", "lon"])
    labels = rows.pop("forested").map({"No": "not forested", "Yes": "forested"})
    return rows.rename(columns={"county": "group"}).assign(label=labels)


def cces(path: Path) -> pd.DataFrame:
    """The columns after `racerare` are scores that were computed from the others."""
    rows = pd.read_parquet(path)
    labels = rows["votetrump"].map({0: "other", 1: "Trump"})
    return rows.loc[:, "age":"racerare"].assign(label=labels, group=rows["state"])


def chem97(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path)
    grades = (rows["score"] // 2).map(dict(enumerate(DATASETS["real/chem97-schools"].order)))
    schools = "school-" + rows["school"].astype(str).str.zfill(4)
    return rows.loc[:, "gender":"gcsescore"].assign(label=grades, group=schools)


def beijing(path: Path) -> pd.DataFrame:
    rows = pd.read_csv(path)
    bands = pd.cut(rows["pm2.5"], _AIR_BAND_LIMITS, labels=DATASETS["real/beijing-months"].order)
    readings = rows.loc[:, "hour":].drop(columns="pm2.5")
    return readings.assign(label=bands, group=_periods(rows, "M"))


def electricity(path: Path) -> pd.DataFrame:
    """A row is a half hour. The rows are in order of time, and have no date."""
    rows = pd.read_csv(path)
    labels = rows.pop("class").map({0: "down", 1: "up"})
    return rows.round(6).assign(label=labels, group=_runs(rows, 7 * 48, "week"))


def weather(path: Path) -> pd.DataFrame:
    """A row is a day. The rows are in order of time, and have no date."""
    rows = pd.read_csv(path)
    labels = rows.pop("target").map({0: "no rain", 1: "rain"})
    return rows.assign(label=labels, group=_runs(rows, 91, "season"))


def stance(*paths: Path) -> pd.DataFrame:
    """Each file of tweets is followed by that of their labels, in a folder named for the topic."""
    parts = []
    for tweets, labels in zip(paths[::2], paths[1::2], strict=True):
        texts = tweets.read_text("utf-8").removesuffix("\n").split("\n")
        stances = [_STANCES[code] for code in labels.read_text("utf-8").split()]
        parts.append(pd.DataFrame({"text": texts, "label": stances, "group": tweets.parent.name}))
    return pd.concat(parts, ignore_index=True)


def _runs(rows: pd.DataFrame, length: int, name: str) -> list[str]:
    """Name each row's run of `length` consecutive rows."""
    return [f"{name}-{row // length + 1:03}" for row in range(len(rows))]


def _periods(rows: pd.DataFrame, period: str) -> pd.Series:
    return pd.to_datetime(rows[["year", "month", "day"]]).dt.to_period(period).astype(str)


# By their names in the catalogue. Each takes all of its set's files, and returns rows that have a
# label and a group.
READERS: dict[str, Callable[..., pd.DataFrame]] = {
    "nsmc": nsmc,
    "hatebr": hatebr,
    "nyt": nyt,
    "fomc": fomc,
    "mrda": mrda,
    "flights": flights,
    "forested": forested,
    "cces": cces,
    "chem97": chem97,
    "beijing": beijing,
    "electricity": electricity,
    "weather": weather,
    "stance": stance,
}
