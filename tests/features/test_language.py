import json
import zipfile

import numpy as np
import pytest

import qbench
from qbench.features import hub
from qbench.features.pretrained import is_english
from qbench.methods import encoders
from qbench.nets import sentences
from tests.features.test_pretrained import write_encoder
from tests.observed import embeddings_of

pytestmark = pytest.mark.usefixtures("own_registry")

PROSE = ["The soup was cold and we waited for an hour", "I would come back for the view alone"]
HEADLINES = ["Oil prices climb", "Rovers sign keeper", "Bank to cut jobs", "Storm nears coast"]
FOREIGN = {
    "German": ["Die Suppe war kalt, also will ich nie wieder in das Lokal", "Was für ein Abend"],
    "Portuguese": ["A sopa estava fria e não volto a este lugar", "As mesas do fundo são boas"],
    "Korean": ["국이 식어서 다시는 안 갑니다", "경치가 정말 좋았어요"],
    "Chinese": ["汤是凉的，我们等了一个小时", "风景很好"],
}


def texts(*parts):
    return np.array([text for part in parts for text in part] * 20, object)


@pytest.mark.parametrize("english", [PROSE, HEADLINES, ["ok", "yes", ""], PROSE * 10 + ["Ça va"]])
def test_english_is_known_however_terse(english):
    assert is_english(texts(english))


@pytest.mark.parametrize("language", FOREIGN)
def test_another_language_is_known_also_beside_english(language):
    assert not is_english(texts(FOREIGN[language]))
    assert not is_english(texts(FOREIGN[language], PROSE))


@pytest.mark.parametrize(
    ("settings", "written", "expected"),
    [
        ({}, PROSE, hub.DEFAULT_MODEL),
        ({}, FOREIGN["Korean"], hub.MULTILINGUAL_MODEL),
        ({"multilingual": "yes"}, PROSE, hub.MULTILINGUAL_MODEL),
        ({"multilingual": "no"}, FOREIGN["Korean"], hub.DEFAULT_MODEL),
        ({"model": "mine"}, FOREIGN["Korean"], "mine"),
    ],
)
def test_only_the_default_model_gives_way(settings, written, expected):
    assert encoders.Pretrained(**settings).model_for(texts(written)) == expected


def test_auto_stores_the_multilingual_model_for_another_language(tmp_path, monkeypatch):
    folder = write_encoder(tmp_path / "many", words=["[UNK]", "국이", "경치가"])
    monkeypatch.setattr(encoders, "MULTILINGUAL_MODEL", folder)
    training = texts(FOREIGN["Korean"]), ["bad", "good"] * 20
    qbench.quantifier().fit(*training).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as stored:
        assert json.dumps(folder).encode() in stored.read("manifest.json")


def test_an_english_encoder_warns_of_another_language(tmp_path, monkeypatch):
    monkeypatch.setattr(sentences, "DEFAULT_MODEL", folder := write_encoder(tmp_path / "english"))
    with pytest.warns(qbench.QbenchWarning, match="do not look English"):
        embeddings_of(texts(FOREIGN["German"]), folder)


def test_a_model_of_english_refuses_texts_in_another_language(tmp_path, monkeypatch):
    folder = write_encoder(tmp_path / "english", words=["[UNK]", "soup", "view"])
    monkeypatch.setattr(encoders, "DEFAULT_MODEL", folder)
    training = [f"{text} {row}" for row, text in enumerate(texts(PROSE))], ["bad", "good"] * 20
    model = qbench.quantifier("cc", "pretrained", model=folder, c=1).fit(*training)
    assert model.predict(texts(PROSE)).tolist() == [0.5, 0.5]
    with pytest.raises(qbench.InputError, match="Most of the texts do not look English"):
        model.predict(texts(FOREIGN["German"]))
