"""The prefix that a pretrained model expects before each text."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import qbench
from qbench.features import hub
from qbench.features.subwords import Published, identity_of
from qbench.nets.sentences import SentenceEncoder
from tests import tiny_bert, toy
from tests.features.test_pretrained import TABLE, WORDS, unit, write_encoder

TEXT = np.array(["the2"], object)


@pytest.mark.parametrize(
    ("model", "prefix"),
    [
        (hub.DEFAULT_TRANSFORMER, "query: "),
        ("intfloat/multilingual-e5-base@v1", "query: "),
        ("models/E5_large/", "query: "),
        ("intfloat/multilingual-e5-large-instruct", ""),
        ("e5-small-rivals/minilm", ""),
        (hub.DEFAULT_MODEL, ""),
    ],
)
def test_e5_is_known_by_its_name(model, prefix, monkeypatch):
    monkeypatch.setattr(hub, "declared", lambda *_: {})
    assert hub.prefix_of(model) == prefix


def test_the_same_weights_with_a_prefix_share_neither_embeddings_nor_results(tmp_path):
    words = ["[UNK]", "query", ":", *WORDS[3:]]
    plain, e5 = (
        SentenceEncoder.named(write_encoder(tmp_path / name, words=words))
        for name in ("plain", "e5-small")
    )
    for encoder, tokens in [(plain, [3]), (e5, [1, 2, 3]), (plain, [3])]:
        expected = unit(TABLE[tokens].mean(axis=0))
        np.testing.assert_allclose(encoder.transform(TEXT)[0], expected, atol=1e-6)
    assert plain.digest == e5.digest and plain.identity != e5.identity


@pytest.mark.parametrize(("default", "tokens"), [("sort", ["ants0", "the2"]), (None, ["the2"])])
def test_a_declared_default_prompt_is_followed(tmp_path, default, tokens):
    plain, folder = (tiny_bert.write(tmp_path / name) for name in ("plain", "prompted"))
    declared = {"prompts": {"find": "bees0 ", "sort": "ants0 "}, "default_prompt_name": default}
    Path(folder, "config_sentence_transformers.json").write_text(json.dumps(declared))
    numbers = Published(folder).subwords(8).transform(TEXT)[0]
    assert [tiny_bert.WORDS[number - 1] for number in numbers if number] == tokens
    assert (identity_of(folder) == identity_of(plain)) == (default is None)


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize("encoder", ["pretrained", "transformer"])
def test_a_model_stored_without_a_prefix_keeps_its_answers(tmp_path, monkeypatch, encoder):
    settings = (
        {"model": write_encoder(tmp_path / "e5-small")}
        if encoder == "pretrained"
        else {"base_model": tiny_bert.write(tmp_path / "e5-small"), "epochs": 1}
    )
    sample = toy.texts([16, 4], 1)[0]
    with monkeypatch.context() as earlier:
        for module in ("nets.sentences", "features.subwords"):
            earlier.setattr(f"qbench.{module}.prefix_of", lambda _: "")
        fitted = qbench.quantifier("pcc", encoder, **settings).fit(*toy.texts([150, 150]))
        answer = fitted.predict(sample)
    fitted.save(tmp_path / "new")

    def without_prefix(fields):
        return {name: value for name, value in fields.items() if name != "prefix"}

    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        for name in new.namelist():
            content = new.read(name)
            if name.endswith(".json"):
                assert b'"prefix"' in content
                content = json.dumps(json.loads(content, object_hook=without_prefix))
            old.writestr(name, content)
    assert (qbench.load(tmp_path / "old").predict(sample) == answer).all()
