"""A tiny BERT with seeded random weights, in the layout of a published one.

With PyTorch and transformers installed, `python -m tests.tiny_bert` writes their output for it.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

REFERENCE = Path(__file__).parent / "reference/tiny_bert.json"
WORDS = ["[UNK]", "[PAD]"] + [f"{s}{i}" for s in ("the", "ants", "bees", "cats") for i in range(4)]
TEXTS = ["the0 ants1 bees2", "cats3", " ".join(WORDS[2:]) + " unknown the1 the2"]
WIDTH, INNER, LAYERS, POSITIONS = 16, 24, 2, 26


def write(folder, family="bert"):
    shapes = {
        "embeddings.word_embeddings.weight": (len(WORDS), WIDTH),
        "embeddings.position_embeddings.weight": (POSITIONS, WIDTH),
        "embeddings.token_type_embeddings.weight": (2, WIDTH),
    }
    parts = {
        f"attention.{own}": (WIDTH, WIDTH)
        for own in ("self.query", "self.key", "self.value", "output.dense")
    }
    parts |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
    parts |= {"attention.output.LayerNorm": (WIDTH,), "output.LayerNorm": (WIDTH,)}
    layers = {
        f"encoder.layer.{n}.{name}": shape for n in range(LAYERS) for name, shape in parts.items()
    }
    for name, shape in (layers | {"embeddings.LayerNorm": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.RandomState(0)
    weights = {
        f"{family}.{name}": rng.normal(name.endswith("Norm.weight"), 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    config = {
        **{"model_type": family, "hidden_act": "gelu", "layer_norm_eps": 1e-5, "pad_token_id": 1},
        **{"vocab_size": len(WORDS), "hidden_size": WIDTH, "intermediate_size": INNER},
        **{"num_hidden_layers": LAYERS, "num_attention_heads": 2},
        "max_position_embeddings": POSITIONS,
    }
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    folder.mkdir(exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)


if __name__ == "__main__":
    import torch
    from transformers import AutoModel

    numbers = [[WORDS.index(own) if own in WORDS else 0 for own in text.split()] for text in TEXTS]
    states = {}
    for kind in ("bert", "roberta"):
        with tempfile.TemporaryDirectory() as place:
            model = AutoModel.from_pretrained(write(Path(place), kind), add_pooling_layer=False)
            means = (model(torch.tensor([own]))[0][0].mean(0).tolist() for own in numbers)
            states[kind] = np.round(list(means), 6).tolist()
    REFERENCE.write_text(json.dumps(states) + "\n")
