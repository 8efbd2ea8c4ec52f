"""Seeded TensorFlow functions, and their conversion to TFLite."""

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def weights(*shape):
    """Channels differ in size, so that their scales do."""
    scales = rng.uniform(0.3, 1.5, shape[-1]) / np.sqrt(np.prod(shape[:-1]))
    return tf.constant(rng.standard_normal(shape) * scales, tf.float32)


def samples(shapes, seed):
    random = np.random.default_rng(seed)
    return [random.uniform(-1.5, 2.5, shape).astype(np.float32) for shape in shapes]


def convert(function, shapes, kind="float", **settings):
    specs = [tf.TensorSpec(shape, name=f"x{i}") for i, shape in enumerate(shapes)]
    holder = tf.Module()
    holder.function = tf.function(function, input_signature=specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [holder.function.get_concrete_function()], holder
    )
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "uint8"):
        converter.representative_dataset = lambda: (
            {f"x{i}": x for i, x in enumerate(samples(shapes, seed))} for seed in range(8)
        )
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(kind)
    for name, value in settings.items():
        setattr(converter, name, value)
    return converter.convert()


def conv(x, size, channels, stride=1, padding="SAME", dilation=1, groups=1):
    kernel = weights(size, size, x.shape[-1] // groups, channels)
    return tf.nn.conv2d(x, kernel, stride, padding, dilations=dilation) + weights(channels)


def depthwise(x, size, stride=1, multiplier=1):
    kernel = weights(size, size, x.shape[-1], multiplier) * 4
    return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "SAME") + weights(
        x.shape[-1] * multiplier
    )


def dense(x, units):
    return x @ weights(x.shape[-1], units) + weights(units)


def mobile(images):
    x = tf.nn.relu6(conv(images, 3, 16, 2))
    for stride in (1, 2, 1):
        y = conv(tf.nn.relu6(depthwise(tf.nn.relu6(conv(x, 1, 72)), 3, stride)), 1, 16)
        x = x + y if stride == 1 else y
    return tf.nn.softmax(dense(tf.reduce_mean(tf.nn.relu6(conv(x, 1, 70)), [1, 2]), 19))


def residual(images):
    x = tf.nn.relu(conv(tf.pad(images, [[0, 0], [3, 3], [3, 3], [0, 0]]), 7, 24, 2, "VALID"))
    x = tf.nn.max_pool2d(x, 3, 2, "SAME")
    x = tf.nn.relu(conv(x, 1, 40, 2) + conv(tf.nn.relu(conv(x, 3, 35, 2)), 3, 40))
    return dense(tf.reshape(tf.nn.avg_pool2d(x, 2, 1, "SAME"), [2, -1]), 10)


def odd_convolutions(x):
    up = tf.nn.conv2d_transpose(x, weights(3, 3, 5, 6), [1, 18, 14, 5], 2)
    return conv(x, 3, 7, dilation=2), conv(x, 2, 8, groups=2), depthwise(x, 5, 2, multiplier=3), up


def attention(x):
    q, k, v = (tf.transpose(tf.reshape(dense(x, 32), [2, 7, 4, 8]), [0, 2, 1, 3]) for _ in range(3))
    mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 3) @ v
    centred = mixed - tf.reduce_mean(mixed, -1, keepdims=True)
    return tf.nn.gelu(centred * tf.math.rsqrt(tf.reduce_mean(centred**2, -1, keepdims=True) + 0.1))


def activations(x):
    functions = [
        tf.sigmoid,
        tf.tanh,
        tf.nn.leaky_relu,
        tf.abs,
        tf.exp,
        tf.nn.log_softmax,
        tf.nn.elu,
        tf.negative,
    ]
    return [x * tf.nn.relu6(x + 3) * (1 / 6), tf.nn.l2_normalize(x, -1), *[f(x) for f in functions]]


def arithmetic(x, y):
    functions = [
        tf.add,
        tf.subtract,
        tf.multiply,
        tf.maximum,
        tf.minimum,
        tf.math.squared_difference,
    ]
    return [
        tf.reduce_max(x, 1),
        tf.reduce_sum(x, [0, 2]),
        tf.reduce_min(x),
        *[f(x, y) for f in functions],
    ]


def movements(x, y):
    return [
        tf.concat([x, y * 3], 1),
        tf.stack([x, y], 2),
        *tf.split(x, [1, 3], 2),
        x[:, ::-2, 1:, 0],
        tf.gather(x, [2, 0, 2], axis=1),
        tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "REFLECT"),
        tf.nn.space_to_depth(x, 2),
        tf.nn.depth_to_space(y, 2),
        tf.tile(y, [1, 2, 1, 1]),
        tf.image.resize(x, [9, 7]),
        tf.image.resize(y, [9, 7], "nearest"),
    ]


MODELS = {
    "mobile": (mobile, [(1, 33, 31, 3)]),
    "residual": (residual, [(2, 30, 30, 3)]),
    "odd_convolutions": (odd_convolutions, [(1, 9, 7, 6)]),
    "attention": (attention, [(2, 7, 48)]),
    "activations": (activations, [(5, 37)]),
    "arithmetic": (arithmetic, [(3, 4, 19), (4, 1)]),
    "movements": (movements, [(1, 6, 4, 4), (1, 6, 4, 4)]),
}
