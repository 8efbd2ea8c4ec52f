"""Networks of other kinds than those of models.py, to show how well the tuning carries over.

Use: compare.py --workloads bench/held_out.py --models unet speech vit
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers
from models import Workload, from_keras, normal


def unet(widths: tuple[int, ...] = (19, 38, 77, 154)) -> Workload:
    """Segmentation at batch 3: odd channel counts, transposed convolutions and concatenations."""

    def block(x: Any, width: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", use_bias=False)(x)
            x = layers.ReLU()(layers.BatchNormalization()(x))
        return x

    x = image = keras.Input((88, 120, 3))
    skips = []
    for width in widths[:-1]:
        skips.append(block(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = block(x, widths[-1])
    for skip in reversed(skips):
        x = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = block(layers.Concatenate()([skip, x]), skip.shape[-1])
    classes = layers.Conv2D(5, 1, activation="softmax")(x)
    return from_keras(keras.Model(image, classes), normal(3, 88, 120, 3))


def speech() -> Workload:
    """Three seconds of mel frames to letters: 1-D convolutions, then a bidirectional GRU."""
    x = frames = keras.Input((301, 80))
    x = layers.Conv1D(192, 11, strides=2, padding="same", activation="relu")(x)
    for taps in (13, 17, 25):
        y = layers.SeparableConv1D(192, taps, padding="same", use_bias=False)(x)
        x = layers.ReLU()(x + layers.BatchNormalization()(y))
    x = layers.Conv1D(256, 3, dilation_rate=2, padding="same", activation="relu")(x)
    x = layers.Bidirectional(layers.GRU(160, return_sequences=True))(x)
    letters = layers.Dense(29, activation="log_softmax")(x)
    return from_keras(keras.Model(frames, letters), normal(2, 301, 80))


def vit(depth: int = 12, width: int = 192, heads: int = 3) -> Workload:
    """A tiny vision transformer over 196 patches, from Keras's own attention and norm layers."""
    image = keras.Input((224, 224, 3))
    x = layers.Reshape((196, width))(layers.Conv2D(width, 16, strides=16)(image))
    x = x + normal(1, 196, width)
    for _ in range(depth):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(heads, width // heads)(y, y)
        y = layers.Dense(4 * width)(layers.LayerNormalization()(x))
        x = x + layers.Dense(width)(keras.activations.gelu(y, approximate=True))
    x = layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x))
    return from_keras(keras.Model(image, layers.Dense(1000)(x)), normal(2, 224, 224, 3))


WORKLOADS: dict[str, Callable[[], Workload]] = {"unet": unet, "speech": speech, "vit": vit}
