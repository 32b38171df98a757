import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

import qbench
from qbench.features import hub
from qbench.nets import sentences
from tests import internals, tiny_bert, toy
from tests.observed import embeddings_of

pytestmark = pytest.mark.usefixtures("own_registry")

WORDS = ["[UNK]"] + [f"{stem}{i}" for stem in ["the", *toy.NAMES] for i in range(4)]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 24)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    return write_encoder(tmp_path / "encoder")


def write_encoder(folder, table=TABLE, words=WORDS):
    """An encoder whose states are rows of the table."""
    folder.mkdir(exist_ok=True)
    internals.forget_encoders()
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
    texts = ["the0 the1", "the2"]
    expected = np.stack([TABLE[1:3].mean(axis=0), TABLE[3]])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(embeddings_of(texts, folder), expected, atol=1e-6)
    internals.forget_encoders()
    monkeypatch.setattr("onnxruntime.InferenceSession", None)  # it is not even started
    np.testing.assert_allclose(embeddings_of(texts[::-1], folder), expected[::-1], atol=1e-6)


def test_an_int8_graph_embeds_a_text_alike_whatever_its_neighbours(folder):
    path = Path(folder, "model.onnx")
    model = onnx.load(path)
    model.graph.node[0].output[0] = "exact"
    rounding = ["rounded", "scale", "zero"]
    model.graph.node.append(helper.make_node("DynamicQuantizeLinear", ["exact"], rounding))
    model.graph.node.append(helper.make_node("DequantizeLinear", rounding, ["states"]))
    onnx.save(model, path)
    encoder = sentences.SentenceEncoder.named(folder)
    alone = [encoder.embed([word])[0] for word in WORDS[1:]]
    np.testing.assert_array_equal(encoder.embed(WORDS[1:]), alone)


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
    fitted = qbench.quantifier("pcc", "pretrained", model=folder, c=1).fit(*toy.texts([20, 20]))
    write_encoder(Path(folder), table=2 * TABLE)
    with pytest.raises(qbench.InputError, match="changed since fitting"):
        fitted.predict(["the0"])


def test_another_tokenizer_does_not_get_the_cached_embeddings(tmp_path):
    for words, row in ((WORDS, 1), (WORDS[::-1], -2)):
        found = embeddings_of(["the0"], write_encoder(tmp_path / "own", words=words))
        np.testing.assert_allclose(found[0], unit(TABLE[row]), atol=1e-6)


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
    embedded = embeddings_of(["the0 the1"], folder)
    np.testing.assert_allclose(embedded[0], unit(expected), atol=1e-6)


def declare(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(exist_ok=True)
        Path(folder, name).write_text(json.dumps(content))


def modules(*kinds):
    return [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{place}_{kind}" * bool(place)}
        for place, kind in enumerate(kinds)
    ]


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, 256),
        ({"sentence_bert_config.json": {"max_seq_length": 128}}, 128),
        ({"sentence_bert_config.json": {"max_seq_length": 384}}, 384),
        ({"sentence_bert_config.json": {"max_seq_length": 8192}}, 512),
        ({"tokenizer_config.json": {"model_max_length": 100}}, 100),
        ({"tokenizer_config.json": {"model_max_length": 1e30}}, 256),
        ({"config.json": {"model_type": "mpnet", "max_position_embeddings": 66}}, 64),
    ],
)
def test_a_models_own_length_limit_is_followed(folder, files, limit):
    declare(folder, files)
    text = np.array(["the0 " * 50 + "the1 " * 600], object)
    encoder = sentences.SentenceEncoder.named(folder)
    # An encoder that was stored without a limit reads 256 tokens, and shares no cached vector.
    stored = sentences.SentenceEncoder(folder, encoder.digest)
    for each, tokens in ((stored, 256), (encoder, limit)):
        expected = unit(50 * TABLE[1] + (tokens - 50) * TABLE[2])
        np.testing.assert_allclose(each.transform(text)[0], expected, atol=1e-5)


def test_a_model_that_asks_for_lower_case_gets_it(folder):
    declare(folder, {"sentence_bert_config.json": {"do_lower_case": True}})
    encoder = sentences.SentenceEncoder.named(folder)
    for each, row in ((replace(encoder, lower_case=False), 0), (encoder, 1)):
        found = each.transform(np.array(["THE0"], object))
        np.testing.assert_allclose(found[0], unit(TABLE[row]), atol=1e-6)


@pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
def test_dense_modules_are_applied_and_stored(folder, tmp_path):
    text = np.array(["the0 the1"], object)
    embeddings_of(text, write_encoder(tmp_path / "plain"))  # cached
    rng = np.random.default_rng(1)
    first, bias, second = (np.float32(rng.normal(size=size)) for size in [(9, 24), 9, (5, 9)])
    listed = modules("Transformer", "Pooling", "Dense", "Normalize", "Dense", "Normalize")
    declare(folder, {"modules.json": listed})
    for name, activation, tensors in [
        ("2_Dense", "activation.Tanh", {"linear.weight": first, "linear.bias": bias}),
        ("4_Dense", "activation.Tanh", {"linear.weight": second}),
    ]:
        declare(folder, {f"{name}/config.json": {"activation_function": f"torch.nn.{activation}"}})
        save_file(tensors, Path(folder, name, "model.safetensors"))
    expected = unit(np.tanh(second @ unit(np.tanh(first @ TABLE[1:3].mean(axis=0) + bias))))
    found = embeddings_of(text, folder)
    np.testing.assert_allclose(found[0], expected, atol=1e-5)
    fitted = qbench.quantifier("pcc", "pretrained", model=folder, c=1).fit(*toy.texts([20, 20]))
    fitted.save(tmp_path / "model")
    assert (qbench.load(tmp_path / "model").predict(text) == fitted.predict(text)).all()


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"modules.json": modules("Transformer", "Pooling", "LayerNorm")}, "'LayerNorm'"),
        ({"modules.json": modules("StaticEmbedding")}, "'StaticEmbedding'"),
        ({"modules.json": [1]}, "not in the layout"),
        (
            {
                "modules.json": modules("Transformer", "Pooling", "Dense"),
                "2_Dense/config.json": {"activation_function": "torch.nn.Mish"},
            },
            "2_Dense .* not a plain layer",
        ),
    ],
)
def test_modules_that_cannot_be_run_are_refused(folder, files, said):
    declare(folder, files)
    with pytest.raises(qbench.InputError, match=said):
        qbench.quantifier("pcc", "pretrained", model=folder).fit(*toy.texts([20, 20]))


def test_the_default_model_is_asked_for_at_a_fixed_revision(monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, revision, **__: revision)
    assert len(str(hub.locate(hub.DEFAULT_MODEL, "tokenizer.json"))) == 40
    assert str(hub.locate(f"some/model@{'c' * 40}", "tokenizer.json")) == "c" * 40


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
