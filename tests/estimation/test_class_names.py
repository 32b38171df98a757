import numpy as np
import pandas as pd
import pytest

import qbench
from qbench.features import pretrained
from tests import toy
from tests.features.test_pretrained import write_encoder

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
CLASSES = {name: " ".join(f"{name}{i}" for i in range(4)) for name in ("cats", "ants", "bees")}
TRAIN, NEW = toy.table([100, 100, 100]), toy.table([120, 60, 20], 1)
TRUE = [0.1, 0.6, 0.3]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return {"model": write_encoder(tmp_path_factory.mktemp("encoder")), "validation_folds": 2}


def with_labels(count):
    return TRAIN.assign(label=TRAIN["label"].where(TRAIN.index < count))


def test_descriptions_alone_give_unchecked_shares_and_an_audit_gives_intervals(cli, settings):
    TRAIN[["text"]].assign(topic=["a", "b"] * 150).to_csv("texts.csv", index=False)
    flags = [part for pair in CLASSES.items() for part in ("--class", "=".join(pair))]
    said = cli("fit texts.csv --model m --set", f"model={settings['model']}", *flags)
    assert "no label has checked them" in said.out
    with pytest.warns(qbench.QbenchWarning, match="no label has checked them"):
        found = qbench.predict("m", new := NEW[["text"]])
    assert found["class"].tolist() == list(CLASSES) and set(found["warnings"]) == {"unchecked"}
    np.testing.assert_allclose(found["prevalence"], TRUE, atol=0.05)
    assert found["lower"].isna().all()
    picks = qbench.pick("m", new, count=50)
    audit = picks.assign(label=NEW["label"].to_numpy()[picks["file_row"] - 1])
    found = qbench.predict("m", new, audit=audit, strict=True)
    assert (found["lower"] < TRUE).all() and (found["upper"] > TRUE).all()


@pytest.mark.parametrize(
    ("count", "checked_by", "explanation"),
    [(5, 0, "It counts"), (30, 30, "It counts"), (150, 150, "the classes' descriptions (")],
)
def test_labels_guide_then_check_then_train(settings, count, checked_by, explanation):
    model = qbench.fit(with_labels(count), classes=CLASSES, set=settings)
    facts = qbench.inspect(model)
    assert (facts["held_out"]["rows"] or 0) == checked_by
    assert explanation in facts["chosen"]
    np.testing.assert_allclose(model.predict(NEW["text"]), TRUE, atol=0.06)


def test_a_file_is_not_taken_to_be_balanced(settings):
    skewed = toy.table([270, 15, 15], 2)[["text"]]
    model = qbench.fit(skewed, classes=CLASSES, set=settings)
    np.testing.assert_allclose(model.predict(skewed), [0.05, 0.9, 0.05], atol=0.05)


def test_a_few_labels_overrule_descriptions_that_are_plainly_wrong(settings):
    swapped = dict(zip(CLASSES, np.roll(list(CLASSES.values()), 1), strict=True))
    model = qbench.fit(with_labels(60), classes=swapped, set=settings)
    np.testing.assert_allclose(model.predict(NEW["text"]), TRUE, atol=0.12)


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        (TRAIN, {"classes": ["ants"]}, "Name 2 to"),
        (TRAIN, {"classes": ["ants", "Ants=other"]}, "Two classes have the name"),
        (TRAIN, {"classes": ["ants=a", "bees=a"]}, "Two classes have the description"),
        (TRAIN, {"classes": ["ants", "bees"]}, "no --class names: 'cats'"),
        (TRAIN, {"method": "pacc"}, "with the method auto"),
        (TRAIN[:20], {}, "needs 30 or more"),
        (pd.DataFrame({"x": np.arange(50) / 7}), {}, "needs texts"),
    ],
)
def test_bad_input_is_refused(settings, table, keywords, message):
    with pytest.raises(qbench.InputError, match=message):
        qbench.fit(table, **{"classes": CLASSES, "set": settings} | keywords)


def test_without_the_extra_it_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(pretrained, "installed", lambda: False)
    with pytest.raises(qbench.InputError, match="pip install"):
        qbench.fit(TRAIN, classes=CLASSES)
