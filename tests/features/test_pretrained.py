import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import qbench
from qbench.features import hub
from qbench.nets import sentences
from tests import tiny_bert, toy

WORDS = ["[UNK]"] + [f"{stem}{i}" for stem in ["the", *toy.NAMES] for i in range(4)]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 24)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    return write_encoder(tmp_path / "encoder")


def write_encoder(folder, table=TABLE, words=WORDS):
    """An encoder whose states are rows of the table."""
    folder.mkdir(exist_ok=True)
    sentences._load.cache_clear()
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 24])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    vocabulary = {word: number for number, word in enumerate(words)}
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
        sentences.SentenceEncoder.named(folder),
        np.array(["the0 the1", "the2"], object),
    )
    expected = np.stack([TABLE[1:3].mean(axis=0), TABLE[3]])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(encoder.transform(texts), expected, atol=1e-6)
    sentences._load.cache_clear()
    monkeypatch.setattr("onnxruntime.InferenceSession", None)  # it is not even started
    np.testing.assert_allclose(encoder.transform(texts[::-1]), expected[::-1], atol=1e-6)


def test_a_model_without_onnx_gives_the_reference_implementations_states_in_flax(tmp_path):
    encoder = sentences.SentenceEncoder.named(tiny_bert.write(tmp_path, "roberta"))
    expected = np.array(json.loads(tiny_bert.REFERENCE.read_text())["roberta"])
    found = encoder.transform(np.array(tiny_bert.TEXTS, object))
    np.testing.assert_allclose(found, list(map(unit, expected)), atol=1e-5)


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


def test_the_kernel_features_multiply_to_the_gaussian_kernel(folder):
    from qbench.methods.encoders import Pretrained, PretrainedKernel

    texts = np.array(toy.texts([20, 20])[0], object)
    plain, mapped = (own(model=folder).vectors(texts)[1] for own in (Pretrained, PretrainedKernel))
    distances = np.square(plain[:, None] - plain).sum(axis=2)
    np.testing.assert_allclose(mapped @ mapped.T, np.exp(-distances), atol=1e-3)


def test_other_weights_under_the_same_name_are_refused(folder):
    with pytest.raises(qbench.InputError, match="changed since fitting"):
        sentences.SentenceEncoder(folder, "other").transform(np.array(["the0"], object))


def test_another_tokenizer_does_not_get_the_cached_embeddings(tmp_path):
    text = np.array(["the0"], object)
    for words, row in ((WORDS, 1), (WORDS[::-1], -2)):
        encoder = sentences.SentenceEncoder.named(write_encoder(tmp_path / "own", words=words))
        np.testing.assert_allclose(encoder.transform(text)[0], unit(TABLE[row]), atol=1e-6)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, TABLE[1]),
        ({"pooling_mode_max_tokens": True}, TABLE[1:3].max(axis=0)),
        ({"pooling_mode": "lasttoken"}, TABLE[2]),
    ],
)
def test_a_models_own_pooling_is_followed(folder, declared, expected):
    Path(folder, "1_Pooling").mkdir()
    Path(folder, "1_Pooling/config.json").write_text(json.dumps(declared))
    embedded = sentences.SentenceEncoder.named(folder).transform(np.array(["the0 the1"], object))
    np.testing.assert_allclose(embedded[0], unit(expected), atol=1e-6)


def test_the_default_model_is_asked_for_at_a_fixed_revision(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision, **__: revision)
    assert len(str(hub.locate(hub.DEFAULT_MODEL, "tokenizer.json"))) == 40
    assert str(hub.locate("some/model@v2", "tokenizer.json")) == "v2"


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
@pytest.mark.parametrize("method", ["auto", "pacc --encoder pretrained"])
def test_other_weights_make_a_new_cell(cli, folder, tmp_path, method):
    toy.dataset_folder(tmp_path / "toy")
    run = f"run --dataset toy --set model=encoder --method {method}"
    cli(run)
    assert "0 to run" in cli(f"{run} --dry-run").out
    write_encoder(Path(folder), table=2 * TABLE)
    assert "1 to run" in cli(f"{run} --dry-run").out


def test_an_encoder_folder_without_its_files_stops_auto(cli, tmp_path):
    toy.dataset_folder(tmp_path / "toy")
    (tmp_path / "encoder").mkdir()
    said = cli("run --dataset toy --set model=encoder --method auto", status=2).err
    assert "encoder has no" in said and "--set pretrained=no" in said
