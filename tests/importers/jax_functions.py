"""Seeded JAX functions, each with its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

rng = np.random.default_rng(0)
jax.config.update("jax_enable_x64", True)


def floats(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def ints(low, high, *shape, dtype=np.int32):
    return rng.integers(low, high, shape).astype(dtype)


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)


def transformer_block(x, qkv, out, up, down):
    batch, length, width = x.shape
    q, k, v = jnp.moveaxis((layer_norm(x) @ qkv).reshape(batch, length, 3, 4, width // 4), 2, 0)
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4
    weights = jax.nn.softmax(
        jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -jnp.inf)
    )
    x += jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ out
    return x + jax.nn.gelu(layer_norm(x) @ up) @ down


def convolve(x, kernel, stride=1, **options):
    axes = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), "SAME", dimension_numbers=axes, **options
    )


def convnet(images, first, depthwise, dense):
    x = jax.nn.relu(convolve(images, first, 2))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x = jax.nn.relu6(convolve(x, depthwise, feature_group_count=x.shape[-1]))
    x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID")
    return jax.nn.log_softmax(x.mean((1, 2)) @ dense)


def recurrent(xs, state, weights):
    def step(h, x):
        h = jnp.tanh(jnp.concatenate([h, x], -1) @ weights)
        return h, h.sum(-1)

    return lax.scan(step, state, xs)


def gradient_of(function):
    def loss(args):
        return sum(jnp.square(leaf).sum() for leaf in jax.tree.leaves(function(*args)))

    return lambda *args: jax.grad(loss)(args)


def collatz(n):
    def turn(state):
        n, steps = state
        return lax.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return lax.while_loop(lambda state: state[0] > 1, turn, (n, 0))


def each(*names, module=lax):
    return lambda *args: [getattr(module, name)(*args) for name in names]


SPECIAL = np.float32([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 3e9, -3e9, np.inf, -np.inf, np.nan])
EDGES = np.int32([0, 1, -1, 7, -7, 31, 32, 33, 2**31 - 1, -(2**31)])
TRANSFORMER = (
    floats(2, 9, 32),
    floats(32, 96) / 6,
    floats(32, 32) / 6,
    floats(32, 64) / 6,
    floats(64, 32) / 8,
)
CONVNET = (floats(2, 17, 15, 3), floats(3, 3, 3, 8) / 3, floats(3, 3, 1, 8) / 3, floats(8, 5) / 9)
RECURRENT = (floats(7, 3, 4), floats(3, 5), floats(9, 5) / 3)
TIED = np.concatenate([SPECIAL, ints(-3, 3, 25).astype(np.float32)])
COMPLEX = floats(3, 8) + 1j * floats(3, 8)
WEIGHTS = floats(40, 30)
MASK = floats(15, 11) > 0

CASES = {
    "transformer_block": (transformer_block, TRANSFORMER),
    "convnet": (convnet, CONVNET),
    "scan": (recurrent, RECURRENT),
    "gradient_of_transformer_block": (gradient_of(transformer_block), TRANSFORMER),
    "gradient_of_convnet": (gradient_of(convnet), CONVNET),
    "gradient_of_scan": (gradient_of(recurrent), RECURRENT),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(x, descending=True)), [TIED]),
    "sort_by_two_keys": (
        lambda *xs: lax.sort(xs, 0, num_keys=2),
        [ints(0, 3, 11, 2), ints(0, 3, 11, 2), floats(11, 2)],
    ),
    "top_k": (lambda x: lax.top_k(x, 3), [floats(4, 9)]),
    "top_k_in_the_total_order": (lambda x: (lax.top_k(-x, 11), lax.top_k(x > 0, 2)), [SPECIAL]),
    "long_running_totals": (
        lambda *xs: [x.cumsum()[-1] for x in xs],
        [np.ones(4000, np.float16), np.full(10**5, 0.1, np.float32)],
    ),
    "padding_adds_nothing": (
        lambda x: lax.reduce_window(x, np.float32(1), lax.add, (3,), (1,), "SAME"),
        [floats(5)],
    ),
    "other_products": (lambda z, m: (z @ z[0], m @ m.T), [COMPLEX, floats(4, 2) > 0]),
    "arg_reductions": (lambda x: (x.argmax(0), x.argmin(1), x.argmax()), [TIED[:36].reshape(4, 9)]),
    "reductions": (
        lambda x: (x.prod(1), x.max((0, 2)), x.min(), (x > 0).any(0), (x > 0).all(2)),
        [floats(3, 4, 5)],
    ),
    "running_totals": (
        lambda x: (x.cumsum(1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)),
        [floats(5, 19)],
    ),
    "dilated_window": (
        lambda x: lax.reduce_window(
            x, 0.0, lax.add, (2, 3), (2, 1), ((1, 0), (2, 2)), (2, 1), (1, 2)
        ),
        [floats(5, 6)],
    ),
    "updates_in_a_loop": (
        lambda x: lax.fori_loop(
            0,
            6,
            lambda i, s: (
                s[0].at[i].set(s[0][i - 1] * 2),
                s[0],
                s[2].at[i].add(s[2][::-1][i]),
                s[3].at[i].set(s[1][i]),
            ),
            (x, x, x, x),
        ),
        [floats(6, 3)],
    ),
    "while_and_cond": (collatz, [np.int32(27)]),
    "switch": (
        lambda i, x: [lax.switch(i + n, [jnp.sin, jnp.abs, jnp.square], x) for n in range(5)],
        [np.int32(-1), floats(3)],
    ),
    "unary": (
        each(
            "abs",
            "neg",
            "sign",
            "floor",
            "ceil",
            "round",
            "exp",
            "expm1",
            "log",
            "log1p",
            "tanh",
            "logistic",
            "sqrt",
            "rsqrt",
            "cbrt",
            "erf",
            "is_finite",
        ),
        [SPECIAL],
    ),
    "trigonometry": (
        each(
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "sinh",
            "cosh",
            "asinh",
            "atanh",
            "erfc",
            "erf_inv",
        ),
        [floats(9) / 3],
    ),
    "binary": (
        each(
            "add",
            "sub",
            "mul",
            "div",
            "rem",
            "max",
            "min",
            "atan2",
            "pow",
            "eq",
            "ne",
            "lt",
            "ge",
            "nextafter",
        ),
        np.meshgrid(SPECIAL[2:], SPECIAL[2:]),
    ),
    "integers": (
        each(
            "add",
            "mul",
            "div",
            "rem",
            "shift_left",
            "shift_right_logical",
            "shift_right_arithmetic",
            "bitwise_xor",
            "max",
        ),
        np.meshgrid(EDGES, EDGES),
    ),
    "unsigned": (
        each("sub", "div", "rem", "shift_right_arithmetic", "lt"),
        np.meshgrid(*[EDGES.astype(np.uint8)] * 2),
    ),
    "bits": (each("population_count", "clz", "bitwise_not", "neg", "abs", "sign"), [EDGES]),
    "booleans": (
        each("bitwise_and", "bitwise_or", "bitwise_xor", "lt", "max"),
        [floats(9) > 0, floats(9) > 0],
    ),
    "conversions": (
        lambda x: [
            x.astype(t)
            for t in ("int32", "uint8", "int64", "bool", "float16", "bfloat16", "float64")
        ],
        [SPECIAL],
    ),
    "bitcasts": (
        lambda x: [lax.bitcast_convert_type(x, t) for t in ("float32", "uint8")],
        [ints(2**24, 2**30, 3)],
    ),
    "reduce_precision": (
        lambda x: lax.reduce_precision(x, 5, 3),
        [np.concatenate([SPECIAL, floats(20) * 100])],
    ),
    "clamp": (lambda x, high: lax.clamp(np.float32(-0.5), x, high), [floats(9), floats(9)]),
    "shapes": (
        lambda x: (
            x.T[::2, 1:, ::-1],
            jnp.tile(x, (1, 2, 1)),
            jnp.roll(x, 2, 1),
            lax.pad(x, np.float32(7), ((1, -1, 0), (0, 2, 1), (-1, 0, 2))),
        ),
        [floats(3, 4, 5)],
    ),
    "empty": (
        lambda x: (
            x.sum(0),
            x.T @ x,
            jnp.sort(x),
            jnp.concatenate([x, jnp.ones((1, 3), "float32")]),
        ),
        [floats(0, 3)],
    ),
    "dynamic_slices": (
        lambda x, i: (
            lax.dynamic_slice(x, (i[0], i[1]), (2, 3)),
            lax.dynamic_update_slice(x, x[:2, :2] * 9, (i[1], i[0])),
        ),
        [floats(4, 5), np.int32([1, 9])],
    ),
    "gathers": (
        lambda x, i: (
            x[i],
            x[:, i],
            x[i, i],
            jnp.take_along_axis(x, i % 4, 1),
            x.at[i + 3].get(mode="fill", fill_value=-1),
            jax.vmap(lambda r, j: r[j])(x, i),
        ),
        [floats(4, 5), ints(-4, 4, 4, 2)],
    ),
    "scatters": (
        lambda x, i, u: (
            x.at[i].add(u),
            x.at[i].max(u),
            x.at[i].mul(u),
            x.at[jnp.int32([3, 9, 0])].set(u[:3]),
            jax.vmap(lambda r, j: r.at[j].add(1))(u, i),
        ),
        [floats(4, 5), ints(-4, 7, 6), floats(6, 5)],
    ),
    "convolutions": (
        lambda x, k: (
            lax.conv_general_dilated(
                x, k, (1, 2), ((2, -1), (0, 3)), (2, 1), (1, 2), feature_group_count=2
            ),
            lax.conv_transpose(
                x,
                k[:, :, 0, 0].T.reshape(2, 1, 4, 1),
                (2, 2),
                "SAME",
                dimension_numbers=("NCHW", "HWIO", "NHWC"),
            ),
            lax.conv(x[:, :2, 0], k[:, :, 0], (1,), "VALID"),
        ),
        [floats(2, 4, 7, 8), floats(4, 2, 3, 2)],
    ),
    "int8_products": (
        lambda a, b, x, k: (
            jnp.matmul(a, b, preferred_element_type="int32"),
            convolve(x, k, preferred_element_type="int32"),
        ),
        [
            ints(-128, 128, *shape, dtype=np.int8)
            for shape in [(5, 70), (70, 33), (1, 6, 6, 5), (3, 3, 5, 7)]
        ],
    ),
    "complex": (
        lambda z: (z * z.conj() / (z + 2), abs(z), z @ z.T, jnp.exp(z).imag),
        [COMPLEX.astype(np.complex64)],
    ),
    "fft": (
        lambda x: (jnp.fft.rfft(x), jnp.fft.irfft(jnp.fft.rfft(x)), jnp.fft.ifft2(x)),
        [floats(3, 8)],
    ),
    "random": (
        lambda seed: (
            jax.random.bits(key := jax.random.key(seed), (5,), "uint32"),
            jax.random.normal(key, (7,), "float32"),
        ),
        [np.int32(3)],
    ),
    "constants": (
        lambda x: (
            x @ WEIGHTS,
            jnp.where(MASK, x[0, :11], 0),
            x[0, :8] * COMPLEX[0],
            jnp.float16(WEIGHTS[:4]) + 1,
        ),
        [floats(2, 40)],
    ),
}
