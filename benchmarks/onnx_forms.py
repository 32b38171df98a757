"""Folders that hold a sentence encoder as an ONNX graph, in float32 or with int8 weights."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from qbench.features.hub import DEFAULT_MODEL, DEFAULT_TRANSFORMER, locate
from qbench.features.subwords import Published

_CONTRIBUTED = "com.microsoft"  # the domain of ONNX Runtime's own operators


def candidates(scratch: Path) -> dict[str, str]:
    """Return the `model` setting of each English encoder that might be the default, by name."""
    small = locate(DEFAULT_MODEL, "onnx/model_quantized.onnx")
    e5 = exported(DEFAULT_TRANSFORMER, scratch / "e5.onnx")
    small_e5 = quantised(e5, scratch / "e5-int8.onnx")
    # A folder's name gives E5 its prefix.
    return {
        "all-MiniLM-L6-v2": DEFAULT_MODEL,
        "all-MiniLM-L6-v2, int8": folder_of(DEFAULT_MODEL, small, scratch / "minilm-int8"),
        "e5-small-v2": folder_of(DEFAULT_TRANSFORMER, e5, scratch / "e5-small-v2"),
        "e5-small-v2, int8": folder_of(DEFAULT_TRANSFORMER, small_e5, scratch / "e5-small-int8"),
    }


def folder_of(model: str, graph: Path, folder: Path) -> str:
    """Put `graph` beside the model's tokenizer, so that `--set model=FOLDER` runs it."""
    folder.mkdir(parents=True)
    shutil.copyfile(graph, folder / "model.onnx")
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(locate(model, name), folder / name)
    return str(folder)


def quantised(graph: Path, path: Path) -> Path:
    """Write the graph with int8 weights, which have one scale for each output."""
    options = {"DefaultTensorType": TensorProto.FLOAT}
    quantize_dynamic(graph, path, ["MatMul"], per_channel=True, extra_options=options)
    return path


def exported(model: str, path: Path) -> Path:
    """Write a published BERT as a graph from unpadded token numbers to token states."""
    published = Published(model)
    sizes = published.sizes
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def constant(value: np.ndarray) -> str:
        constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
        return constants[-1].name

    def node(kind: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"value{len(nodes)}"], **attributes))  # type: ignore[arg-type]
        return nodes[-1].output[0]

    def read(name: str) -> np.ndarray:
        return published.read(name).astype(np.float32)

    def dense(states: str, name: str) -> str:
        product = node("MatMul", states, constant(read(f"{name}.weight").T.copy()))
        return node("Add", product, constant(read(f"{name}.bias")))

    def normalised_sum(first: str, second: str, name: str) -> str:
        scale = constant(read(f"{name}.LayerNorm.weight"))
        bias = constant(read(f"{name}.LayerNorm.bias"))
        total = node("Add", first, second)
        return node("LayerNormalization", total, scale, bias, epsilon=sizes.layer_norm_eps)

    words = read("word_embeddings.weight") + read("token_type_embeddings.weight")[0]
    length = node("Shape", "input_ids", start=1)
    start = constant(np.zeros(1, np.int64))
    positions = node("Slice", constant(read("position_embeddings.weight")), start, length)
    states = normalised_sum(node("Gather", constant(words), "input_ids"), positions, "embeddings")
    for number in range(sizes.num_hidden_layers):
        layer = f"layer.{number}"
        parts = [
            dense(states, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")
        ]
        heads = sizes.num_attention_heads
        attended = node("MultiHeadAttention", *parts, num_heads=heads, domain=_CONTRIBUTED)
        output = f"{layer}.attention.output"
        states = normalised_sum(states, dense(attended, f"{output}.dense"), output)
        inner = node("Gelu", dense(states, f"{layer}.intermediate.dense"), domain=_CONTRIBUTED)
        states = normalised_sum(states, dense(inner, f"{layer}.output.dense"), f"{layer}.output")

    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])
    shape: list[str | int] = ["texts", "tokens", sizes.hidden_size]
    result = helper.make_tensor_value_info(states, TensorProto.FLOAT, shape)
    graph = helper.make_graph(nodes, model, [ids], [result], constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIBUTED, 1)]
    onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=8), path)
    return path
