import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import qbench
from qbench.features import pretrained
from tests import toy

WORDS = ["[UNK]"] + [f"{stem}{i}" for stem in ["the", *toy.NAMES] for i in range(4)]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 24)).astype(np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An encoder whose states are rows of TABLE."""
    folder = tmp_path_factory.mktemp("encoder")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 24])],
        [numpy_helper.from_array(TABLE, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)


def test_an_embedding_is_the_unit_mean_of_its_own_tokens_and_is_cached(folder, monkeypatch):
    encoder, texts = (
        pretrained.SentenceEncoder.named(folder),
        np.array(["the0 the1", "the2"], object),
    )
    expected = np.stack([TABLE[1:3].mean(axis=0), TABLE[3]])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(encoder.transform(texts), expected, atol=1e-6)
    monkeypatch.setattr(pretrained, "_embed", lambda _, missing: [] if not missing else 1 / 0)
    np.testing.assert_allclose(encoder.transform(texts[::-1]), expected[::-1], atol=1e-6)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pacc", {"encoder": "pretrained"}),
        ("dqn-u-avg", {"encoder": "pretrained", "steps": 200, "tuplet_size": 8, "batch_size": 64}),
        ("auto", {}),
    ],
)
def test_it_serves_each_kind_of_method(folder, tmp_path, method, settings):
    fitted = qbench.quantifier(method, model=folder, **settings).fit(*toy.texts([150, 150]))
    fitted.save(tmp_path / "model")
    shares = qbench.load(tmp_path / "model").predict(toy.texts([160, 40], 1)[0])
    np.testing.assert_allclose(shares, [0.8, 0.2], atol=0.08)


def test_other_weights_under_the_same_name_are_refused(folder):
    with pytest.raises(qbench.InputError, match="changed since fitting"):
        pretrained.SentenceEncoder(folder, "other").transform(np.array(["the0"], object))
