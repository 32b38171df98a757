"""Large groups, of which a costly encoder reads a part; and training on a part of many texts."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.base.notices import overhearing
from qbench.methods.contracts import EncodedRows
from qbench.model import large_groups
from qbench.nets.sentences import SentenceEncoder
from qbench.sampling.stand_ins import StandIns, split
from tests import internals, tiny_resnet, toy
from tests.features.test_pretrained import write_encoder

# The training texts have the first 20 words of each class, and only the encoder knows the others.
WORDS = ["[UNK]"] + [f"{name}{number}" for name in ("ants", "bees") for number in range(40)]


def texts(counts, seed, vocabulary=40):
    rng = np.random.default_rng(seed)
    labels = toy.labels_of(counts, seed)
    stems = np.where(rng.random((len(labels), 5)) < 0.8, labels[:, None], 1 - labels[:, None])
    words = np.array(WORDS[1:])[40 * stems + rng.integers(vocabulary, size=stems.shape)]
    return pd.DataFrame({"text": list(map(" ".join, words)), "truth": toy.NAMES[labels]})


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    table = np.random.default_rng(0).normal(0, 0.2, (len(WORDS), 24)).astype(np.float32)
    table[1:, 0] += np.repeat([-1, 1], 40)
    return write_encoder(tmp_path_factory.mktemp("words") / "encoder", table, WORDS)


def fitted(encoder, rows=None, **flags):
    rows = texts([300, 300], 0, 20) if rows is None else rows
    settings = {"model": encoder} | flags.pop("set", {})
    return qbench.fit(rows.rename(columns={"truth": "label"}), set=settings, **flags)


@pytest.fixture(scope="module")
def model(encoder):
    return fitted(encoder)


@pytest.fixture(scope="module")
def new():
    sites = {"a": [2800, 1200], "b": [1500, 2500], "c": [60, 40]}
    tables = [
        texts(n, seed, 24).assign(site=site) for seed, (site, n) in enumerate(sites.items(), 1)
    ]
    return pd.concat(tables, ignore_index=True)


@pytest.fixture(autouse=True)
def small_groups_count_as_large(monkeypatch):
    monkeypatch.setattr(large_groups, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(large_groups, "_FEWEST_TEXTS_SPARED", 1000)
    monkeypatch.setattr(large_groups, "_FEWEST_IMAGES_SPARED", 100)
    monkeypatch.setattr(large_groups, "_PILOT_ROWS", 200)


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the encoder is given."""
    seen = set()
    transform = SentenceEncoder.transform

    def noting(self, texts):
        seen.update(texts)
        return transform(self, texts)

    monkeypatch.setattr(SentenceEncoder, "transform", noting)
    return seen


def rows_read(table):
    said = re.search(r"read ([\d,]+) of", " ".join(table.attrs["notes"]))
    return said and int(said[1].replace(",", ""))


def noise_of(table):
    return float(re.search(r"up to ±([\d.]+\d)", " ".join(table.attrs["notes"]))[1])


def test_weighted_means_are_unbiased_and_their_variance_is_known():
    rng = np.random.default_rng(0)
    points = rng.random((600, 1))
    values = points**2 + rng.normal(0, 0.3, (600, 1))
    weights = rng.lognormal(size=600) * (1 + 3 * (values[:, 0] > 0.5))
    mass = weights * (1 + points[:, 0])
    pairs = [split(rows, 2, points, mass) for rows in split(np.arange(600), 40, points, mass)]
    errors, by_formula, by_halves = [], [], []
    for _ in range(1000):
        drawn = StandIns.draw(pairs, weights, rng.exponential(size=600) / weights)
        read = values[drawn.rows]
        errors.append(np.average((read[drawn.stratum] - values)[:, 0], weights=weights))
        by_formula.append(drawn.variance_of_mean(read, np.arange(len(read))))
        moved = read[drawn.half_sample(rng)] - read
        by_halves.append(np.average(moved[:, 0], weights=drawn.weights) ** 2)
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))
    assert np.mean(by_formula) == pytest.approx(np.var(errors), rel=0.2)
    assert np.mean(by_halves) == pytest.approx(np.var(errors), rel=0.2)


def test_a_part_is_read_and_its_noise_is_in_the_intervals(model, new, embedded):
    found = qbench.predict(model, new, by="site")
    assert len(embedded) <= rows_read(found) < 1400
    assert embedded >= set(new.query("site == 'c'")["text"])
    exact = qbench.predict(model, new, by="site", every_row=True)
    assert embedded == set(new["text"]) and not rows_read(exact)
    assert list(found["n"]) == list(exact["n"]) and list(found["warnings"]) == list(
        exact["warnings"]
    )
    assert 0 < abs(found["prevalence"] - exact["prevalence"]).max() < 1.5 * noise_of(found) < 0.03
    # Now that every text is cached, the same rows are still read.
    pd.testing.assert_frame_equal(qbench.predict(model, new, by="site"), found)
    whole = qbench.predict(model, new)
    total = np.average(found["prevalence"][::2], weights=found["n"][::2])
    assert whole["prevalence"][0] == pytest.approx(total, abs=1.5 * noise_of(whole))


def test_without_cheap_members_intervals_and_changes_widen_by_the_noise(encoder, new):
    plain = qbench.fit(
        texts([3000, 3000], 0, 24).rename(columns={"truth": "label"}),
        method="pacc",
        encoder="pretrained",
        set={"model": encoder},
    )
    two = new.query("site != 'c'")
    found, exact = (qbench.predict(plain, two, by="site", every_row=e) for e in (False, True))
    half, exact_half = ((each["upper"] - each["lower"]) / 2 for each in (found, exact))
    assert np.sqrt(half**2 - exact_half**2).max() == pytest.approx(noise_of(found), abs=0.002)
    widths = [
        qbench.changes(plain, two, by="site", census=True, every_row=every).eval("upper - lower")
        for every in (False, True)
    ]
    assert (widths[0] ** 2 - widths[1] ** 2 > (2 * noise_of(found)) ** 2).all()


def test_weights_decide_which_rows_are_read(model, new):
    weighted = new.assign(w=np.where(new["truth"] == "bees", 9.0, new.index % 3))
    found, exact = (
        qbench.predict(model, weighted, weight_column="w", every_row=every)
        for every in (False, True)
    )
    assert rows_read(found) < 1400 and exact["prevalence"][1] > 0.8
    assert found["prevalence"][1] == pytest.approx(exact["prevalence"][1], abs=0.015)


def test_a_rare_class_gets_more_rows(model):
    def rows_needed(share):
        is_bee = np.random.default_rng(0).random(50_000) < share
        posteriors = np.eye(2, dtype=np.float32)[is_bee * 1].clip(1e-3, 1 - 1e-3)
        exact = large_groups.Encoding(EncodedRows(posteriors), np.empty((50_000, 0)))
        counting = replace(model._fitted, model=model._fitted.model.untempered)
        pools = [np.arange(50_000)]
        _, drawn = large_groups.encode_in_part(counting, exact.take, pools, np.ones(50_000), None)
        return len(drawn.rows)

    # At 1%, a noise of a fifth of the share takes about 9,000 rows.
    assert rows_needed(0.12) < 3000 and 5000 < rows_needed(0.01) < 25_000


def test_checked_rows_are_read_and_picks_are_those_of_every_row(model, new, embedded, monkeypatch):
    picks = qbench.pick(model, new, by="site", count=60)
    assert len(embedded) < 1400
    picks["label"] = picks["truth"]
    embedded.clear()
    found = qbench.predict(model, new, by="site", audit=picks)
    assert rows_read(found) < 1600 and embedded >= set(picks["text"])
    exact = qbench.predict(model, new, by="site", audit=picks, every_row=True)
    assert abs(found["prevalence"] - exact["prevalence"]).max() < 0.015
    monkeypatch.setattr(large_groups, "_FEWEST_TEXTS_SPARED", 10**9)
    assert qbench.pick(model, new, by="site", count=60)["file_row"].equals(picks["file_row"])


def test_labels_and_a_focus_read_every_row(model, new, embedded, tmp_path):
    qbench.predict(model, new, labels=tmp_path / "labels.csv")
    assert embedded == set(new["text"])
    embedded.clear()
    qbench.pick(model, new, count=20, focus="bees")
    assert embedded == set(new["text"])


def test_unfamiliar_and_blank_rows_are_still_found(model, new):
    odd = new.query("site == 'a'").reset_index(drop=True)
    odd.loc[:1199, "text"] = [f"wasps{number} hornets" for number in range(1200)]
    with pytest.warns(qbench.QbenchWarning) as said:
        found = qbench.predict(model, odd)
    messages = " ".join(str(each.message) for each in said)
    assert rows_read(found) and "1,200 of 4,000 texts" in messages
    assert found["unfamiliar"][0] == pytest.approx(0.3, abs=0.07)
    examples = re.search(r"data rows ([\d, ]+) of", messages)[1].split(",")
    assert max(map(int, examples)) <= 1200


def test_several_labels_and_other_columns_are_read_in_part(encoder, new):
    rows = texts([300, 300], 0, 20).assign(size=np.arange(600) % 7 / 2)
    is_large = rows["size"] + np.random.default_rng(0).normal(size=600) > 2
    rows["truth"] = rows["truth"].mask(is_large, rows["truth"] + "|large")
    several = fitted(encoder, rows, label_separator="|")
    table = new.assign(size=new.index % 7 / 2)
    found, exact = (qbench.predict(several, table, every_row=every) for every in (False, True))
    assert rows_read(found) < 2000
    assert abs(found["prevalence"] - exact["prevalence"]).max() < 0.025


def test_images_are_read_in_part(tmp_path):
    def images(counts, seed):
        labels = np.repeat([0, 1], counts)
        noise = np.random.default_rng(seed).integers(100, size=(len(labels), 8, 8, 3))
        pixels = noise + 150 * labels[:, None, None, None]
        return pd.DataFrame({"image": list(map(tiny_resnet.png, pixels)), "label": labels})

    settings = {"image_model": tiny_resnet.write(tmp_path / "resnet"), "trees": 10}
    model = qbench.fit(images([40, 40], 0), set=settings)
    found = qbench.predict(model, images([1200, 400], 1)[["image"]])
    assert rows_read(found) < 400 and found["prevalence"][1] == pytest.approx(0.25, abs=0.02)


def test_auto_trains_the_encoder_on_an_affordable_part(encoder):
    # Each text has words of its own, from which TF-IDF learns nothing.
    rows = texts([400, 400], 0)
    is_bee = rows["truth"] == "bees"
    words = ["[UNK]"] + [f"w{number}" for number in range(800)]
    table = np.random.default_rng(0).normal(0, 0.5, (801, 24)).astype(np.float32)
    table[1:, 0] += np.where(is_bee, 1, -1)
    own = write_encoder(Path(encoder).with_name("own"), table, words)
    documents = np.array([f"{word} and the" for word in words[1:]], object)
    model = qbench.quantifier("auto", model=own, pretrained_words=900).fit(documents, rows["truth"])
    assert len(internals.held_out(model).labels) == 300
    assert (internals.posteriors_of(model, documents).argmax(axis=1) == is_bee).mean() > 0.9


def test_auto_drops_an_encoder_that_adds_nothing_on_the_part(tmp_path):
    documents, labels = toy.texts([400, 400], clarity=0.3)
    blind = write_encoder(tmp_path / "blind", np.ones((1, 24), np.float32), ["[UNK]"])
    with overhearing() as said:
        model = qbench.quantifier("auto", model=blind, pretrained_words=2000).fit(documents, labels)
    assert "which adds little" in str(said) and len(internals.held_out(model).labels) == 800
