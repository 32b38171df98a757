"""A frozen ResNet (He and others 2016), from weights under the names of timm and torchvision."""

from collections.abc import Mapping
from itertools import count, takewhile

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qbench.base.runtime import precise_jit

Convolution = tuple[np.ndarray, np.ndarray]  # a kernel (h, w, in, out) and a bias
Block = tuple[list[Convolution], Convolution | None]  # the residual path, and the shortcut
Weights = tuple[Convolution, list[list[Block]]]  # the stem, and the stages

_NORM_EPSILON = 1e-5


def published_weights(tensors: Mapping[str, np.ndarray]) -> Weights:
    """Each batch normalisation is folded into the convolution before it."""

    def folded(convolution: str, norm: str) -> Convolution:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _NORM_EPSILON)
        bias = tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"]
        return tensors[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale, bias

    def numbers(pattern: str, first: int) -> list[int]:
        return list(takewhile(lambda number: pattern.format(number) in tensors, count(first)))

    def block(at: str) -> Block:
        path = [folded(f"{at}.conv{n}", f"{at}.bn{n}") for n in numbers(at + ".conv{}.weight", 1)]
        projects = f"{at}.downsample.0.weight" in tensors
        return path, folded(f"{at}.downsample.0", f"{at}.downsample.1") if projects else None

    stages = [f"layer{number}" for number in numbers("layer{}.0.conv1.weight", 1)]
    blocks = [[block(f"{at}.{n}") for n in numbers(at + ".{}.conv1.weight", 0)] for at in stages]
    return folded("conv1", "bn1"), blocks


@precise_jit
def pooled_features(weights: Weights, pixels: Array) -> Array:
    """Normalised (images, height, width, 3) -> (images, features).

    They are the last stage's means, and each earlier stage's maxima, which keep a small detail.
    """
    (stem, stages), maxima = weights, []
    maps = jax.nn.relu(_convolved(pixels, stem, 2))
    border = ((0, 0), (1, 1), (1, 1), (0, 0))
    maps = jax.lax.reduce_window(maps, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), border)
    for stage, blocks in enumerate(stages):
        for number, (path, shortcut) in enumerate(blocks):
            stride, residual = 2 if stage and not number else 1, maps
            for place, convolution in enumerate(path):
                # The first 3×3 convolution strides: the first of two, or the second of three.
                step = stride if place == len(path) - 2 else 1
                residual = _convolved(jax.nn.relu(residual), convolution, step)
            maps = jax.nn.relu(
                residual + (_convolved(maps, shortcut, stride) if shortcut else maps)
            )
        maxima.append(maps.max(axis=(1, 2)))
    return jnp.hstack([maps.mean(axis=(1, 2)), *maxima[:-1]])


def _convolved(maps: Array, convolution: Convolution, stride: int) -> Array:
    kernel, bias = convolution
    padding, layout = [(len(kernel) // 2,) * 2] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        maps, jnp.asarray(kernel), (stride, stride), padding, dimension_numbers=layout
    ) + jnp.asarray(bias)
