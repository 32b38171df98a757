"""Tiny ResNets with seeded random weights, in the layout of timm's.

With timm installed, `python -m tests.tiny_resnet` writes its features for them, from its own
resizing and normalising.
"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

REFERENCE = Path(__file__).parent / "reference/tiny_resnet.json"
BLOCKS, CHANNELS, STEM = (2, 1, 1, 1), (4, 4, 8, 8), 64
PREPARATION = {"input_size": [3, 48, 48], "crop_pct": 0.9, "interpolation": "bicubic"}
PREPARATION |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def png(pixels):
    Image.fromarray(np.uint8(pixels)).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


_SHAPES = [(20, 20, 3), (70, 101, 3), (131, 60), (53, 53, 4)]
_PIXELS = [np.random.RandomState(0).randint(256, size=shape) for shape in _SHAPES]
_PIXELS[-1][..., 3] = 255  # opaque, since timm ignores transparency
IMAGES = list(map(png, _PIXELS))


def write(folder, kind="basic"):
    shapes, inward = {("conv1", "bn1"): (STEM, 3, 7, 7)}, STEM
    for stage, (blocks, width) in enumerate(zip(BLOCKS, CHANNELS, strict=True)):
        path = [(width, 3)] * 2 if kind == "basic" else [(width, 1), (width, 3), (4 * width, 1)]
        for at in (f"layer{stage + 1}.{number}" for number in range(blocks)):
            if at.endswith("0"):
                shapes[f"{at}.downsample.0", f"{at}.downsample.1"] = (path[-1][0], inward, 1, 1)
            for number, (outward, size) in enumerate(path, 1):
                shapes[f"{at}.conv{number}", f"{at}.bn{number}"] = (outward, inward, size, size)
                inward = outward
    rng, weights = np.random.RandomState(0), {}
    for (convolution, norm), shape in shapes.items():
        weights[f"{convolution}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for part, middle in {"weight": 1, "bias": 0.2, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = rng.uniform(middle - 0.3, middle + 0.3, shape[0])
    folder.mkdir(exist_ok=True)
    save_file({k: np.float32(v) for k, v in weights.items()}, folder / "model.safetensors")
    config = {"architecture": "resnet12", "pretrained_cfg": PREPARATION}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


if __name__ == "__main__":
    import torch
    from timm.data import create_transform
    from timm.models.resnet import BasicBlock, Bottleneck, ResNet

    prepare, features = create_transform(**PREPARATION | {"input_size": (3, 48, 48)}), {}
    pixels = torch.stack([prepare(Image.open(io.BytesIO(i)).convert("RGB")) for i in IMAGES])
    for kind, block in {"basic": BasicBlock, "bottleneck": Bottleneck}.items():
        model = ResNet(block, BLOCKS, num_classes=0, channels=CHANNELS).eval()
        with tempfile.TemporaryDirectory() as place:
            stored = load_file(Path(write(Path(place), kind), "model.safetensors"))
        model.load_state_dict({name: torch.tensor(array) for name, array in stored.items()})
        features[kind] = np.round(model(pixels).tolist(), 6).tolist()
    REFERENCE.write_text(json.dumps(features) + "\n")
