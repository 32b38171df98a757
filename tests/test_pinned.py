"""Estimates, intervals and audits stay as they are, to a tolerance far below any that matters.

After a change that is meant to move them, write those cases again, and read the difference:
python -m tests.test_pinned CASE...
"""

import json
import re
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
PINNED = Path(__file__).parent / "reference/pinned.json"
FORMATS = Path(__file__).parent / "formats"
PICKS = FORMATS / "picks-2"
FIGURES = ["prevalence", "change", "lower", "upper", "drift", "correction", "effective_n"]
TOLERANCE = 2e-4  # single precision and EM's stopping rule move a share by under 1e-4
# Training rounds to bfloat16, so products that are summed in another order part ways a little.
TOLERANCES = {"trained lstm": 1e-3, "page": 0.11, "audited page": 0.11}  # pages round to 0.1


@cache
def stored(name):
    return qbench.load(FORMATS / f"{name}.qbench")


def figures(table):
    assert "unlike" not in " ".join(table.get("warnings", []))
    return {name: table[name].to_numpy(float) for name in FIGURES if name in table}


def rows(counts, seed, drift=0.0):
    """Like the training rows of the model in picks-2. Drift moves them off the class means."""
    vectors, labels = toy.numbers(counts, seed, gap=1.5)
    vectors[:, 3:] += drift
    return pd.DataFrame(vectors.round(3), columns=list("abcde")).assign(truth=labels)


def months(drift):
    """Unequal in size and in shares. The last one has moved far more than the others."""
    counts = [[70, 50, 60], [15, 10, 15], [90, 110, 100], [80, 50, 50], [260, 20, 20]]
    parts = [
        rows(each, month, drift).assign(date=f"2024-0{month}-15")
        for month, each in enumerate(counts, 1)
    ]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(weight=1 + np.arange(len(table)) % 4 / 2)


def estimated(model, table, **options):
    return figures(qbench.predict(stored(model), table, **options))


def with_interval(model, documents, **options):
    found = model.predict_interval(documents, **options)
    return dict(zip(["prevalence", "lower", "upper"], found, strict=True))


def page(table, **options):
    """The numbers in its tables: the totals, the changes and the ranks."""
    qbench.predict(stored("picks-2/model"), table, output="page.html", census=True, **options)
    found = {}
    for section in Path("page.html").read_text("utf-8").split("<h2>"):
        if section.startswith(("All rows together", "Ranking")):
            cells = " ".join(re.findall(r"(?s)<td\b.*?</td>", section))
            numbers = re.findall(r"\d+\.?\d*", re.sub(r"<[^>]*>", " ", cells))
            found[section.split()[0].partition("<")[0]] = np.array(numbers, float)
    assert len(found) == 2
    return found


def older_numbers(model, drift):
    vectors = toy.numbers([90, 30], 5, gap=2)[0] + [0, 0, drift, drift, drift]
    return with_interval(stored(model), vectors)


def older_groups(model, drift):
    table = toy.grouped(4, [60, 200], 7, drift)
    return estimated(model, table[["x", "noise", "group"]], by="group")


def several_labels():
    has = np.random.default_rng(0).random((120, 3)) < [0.6, 0.4, 0.2]
    texts = [" ".join(["the", f"word{n % 30}", *toy.NAMES[:3][row]]) for n, row in enumerate(has)]
    table = pd.DataFrame({"text": texts, "half": np.arange(120) // 60})
    return estimated("models-3/several-labels", table, by="half")


def stored_picks(sites="pqrs"):
    picks = pd.read_csv(PICKS / "picks.csv")
    return picks.assign(label=picks["truth"])[picks["site"].isin(list(sites))]


def audited(function=qbench.predict, sites="pqrs", **options):
    model = stored("picks-2/model")
    return figures(function(model, PICKS / "new.csv", audit=stored_picks(sites), **options))


def scores(n_classes, count, seed):
    """A classifier's calibrated scores. Each seed has other shares."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(n_classes, count, p=rng.dirichlet(np.full(n_classes, 20)))
    odds = np.exp(2 * (rng.normal(size=(count, n_classes)) + 2 * np.eye(n_classes)[labels]))
    return odds / odds.sum(axis=1, keepdims=True), labels


def many_classes():
    model = qbench.from_posteriors("emq-drift", *scores(18, 900, 0))
    flatter = scores(18, 600, 1)[0] ** 0.7
    return with_interval(model, flatter / flatter.sum(axis=1, keepdims=True))


def audited_in_many_groups(n_classes, by):
    """Only the first groups are pinned, since each depends on all the others."""
    names = [f"p{number}" for number in range(n_classes)]
    training, new = (
        pd.DataFrame(posteriors, columns=names).assign(truth=labels)
        for posteriors, labels in (scores(n_classes, 1464, seed) for seed in (0, 1))
    )
    model = qbench.fit(training, label_column="truth", score_columns=names, method="pcc")
    place = np.arange(len(new))
    new = new.assign(date=[f"2024-{n % 12 + 1:02}-15" for n in place], site=place % 61)
    new = new.assign(arm=place % 2)
    picks = qbench.pick(model, new, by=by, count=6)
    found = qbench.predict(model, new, by=by, audit=picks.assign(label=picks["truth"]))
    return figures(found[:21])


def chosen_on_groups(method):
    """A user's scores need no folds, so these fits depend on the groups' errors alone."""
    training, new = (
        table.assign(p_bees=1 / (1 + np.exp(1.125 - 1.5 * table["x"])))
        for table in (toy.grouped(12, 100, 1, 0.3), toy.grouped(3, 150, 2, 0.3))
    )
    model = qbench.fit(training, score_columns="p_bees", method=method)
    return figures(qbench.predict(model, new, by="group"))


def lstm_shares(model):
    samples = (toy.texts(counts, 3)[0] for counts in ([40, 8], [24, 24], [4, 44]))
    return {"prevalence": np.array([model.predict(sample) for sample in samples])}


def trained_lstm():
    settings = {"embedding_size": 8, "hidden_size": 8, "steps": 25, "learning_rate": 0.01}
    return lstm_shares(qbench.quantifier("pcc", "lstm", **settings).fit(*toy.texts([60, 60])))


auto = partial(estimated, "picks-2/model")
MONTHLY = {"by": "date:month"}
MERGED = {"merge": "insects=ants,bees"}
CASES = {
    "alone": lambda: auto(rows([240, 40, 20], 1)),
    "alone, small": lambda: auto(rows([12, 6, 2], 2)),
    "alone, unmoved": lambda: auto(rows([100, 100, 100], 3)),
    "alone, some drift": lambda: auto(rows([240, 100, 60], 4, 0.25)),
    "alone, much drift": lambda: auto(rows([240, 100, 60], 5, 0.5)),
    "alone, with copies": lambda: auto(pd.concat([rows([60, 25, 15], 6, 0.4)] * 4)),
    "weights": lambda: with_interval(
        stored("picks-2/model"), rows([90, 30, 30], 7), level=0.8, weights=1 + np.arange(150) % 2
    ),
    "months": lambda: auto(months(0), **MONTHLY),
    "months, drift": lambda: auto(months(0.25), **MONTHLY, **MERGED),
    "months, survey weights": lambda: auto(months(0.25), **MONTHLY, weight_column="weight"),
    "changes": lambda: figures(
        qbench.changes(stored("picks-2/model"), months(0.25), **MONTHLY, **MERGED, census=True)
    ),
    "page": lambda: page(months(0.25), **MONTHLY),
    "format 1": partial(older_numbers, "models-1/auto", 0),
    "format 2, texts": lambda: with_interval(stored("models-2/auto"), toy.texts([30, 90], 4)[0]),
    "format 2, groups": partial(older_groups, "models-2/auto-groups", 0.3),
    "format 3": partial(older_numbers, "models-3/auto", 0),
    "format 3, drift": partial(older_numbers, "models-3/auto", 0.4),
    "format 3, groups": partial(older_groups, "models-3/auto-groups", 0),
    "format 3, groups, drift": partial(older_groups, "models-3/auto-groups", 0.5),
    "several labels": several_labels,
    "many classes": many_classes,
    "auto on groups": partial(chosen_on_groups, "auto"),
    "tempered on groups": partial(chosen_on_groups, "emq-tempered"),
    "audited whole": audited,
    "audited separately": partial(audited, by="site", separate=True),
    "audited, pooled": partial(audited, by=["site", "date:month"], **MERGED),
    "audited, weights": partial(audited, by="site", weight_column="weight"),
    "audited in part": partial(audited, sites="pqr", by=["site", "date:month"]),
    "audited in part, separately": partial(audited, sites="pq", by="site", separate=True),
    "audited changes": partial(audited, qbench.changes, by=["site", "date:month"], census=True),
    "audited page": lambda: page(PICKS / "new.csv", by="site", audit=stored_picks()),
    "audited, many classes": partial(audited_in_many_groups, 7, "date:month"),
    "audited, many sites": partial(audited_in_many_groups, 2, ["site", "arm"]),
    "stored lstm": lambda: lstm_shares(stored("models-1/dqn-lstm")),
    "trained lstm": trained_lstm,
}


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_unchanged(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = CASES[case]()
    tolerance = TOLERANCES.get(case, TOLERANCE)
    for name, expected in json.loads(PINNED.read_text())[case].items():
        np.testing.assert_allclose(found[name], expected, rtol=0, atol=tolerance, err_msg=name)


if __name__ == "__main__":
    pinned = json.loads(PINNED.read_text())
    warnings.simplefilter("ignore", qbench.QbenchWarning)
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            found = CASES[case]()
        pinned[case] = {name: np.round(v.astype(float), 5).tolist() for name, v in found.items()}
    PINNED.write_text(json.dumps(pinned).replace("]}, ", "]},\n").replace('], "', '],\n  "') + "\n")
