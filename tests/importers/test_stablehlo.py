"""StableHLO's text gives the results of the program that printed it."""

import graphkiln
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jax_functions import CASES, CONVNET, convnet, floats


def assert_gives(model, args, expected):
    results = model({f"arg{i}": np.asarray(arg) for i, arg in enumerate(args)})
    assert len(results) == len(expected)
    for i, wanted in enumerate(map(np.asarray, expected)):
        actual = results[f"result{i}"]
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), i
        if wanted.dtype in (np.float32, np.float64, np.complex64, np.complex128):
            finite = np.abs(wanted[np.isfinite(wanted)])
            slack = 2e-5 * np.median(finite) if finite.size else 0
            np.testing.assert_allclose(actual, wanted, 2e-5, slack + 1e-6, err_msg=f"result {i}")
        else:
            assert np.array_equal(actual.astype(float), wanted.astype(float), equal_nan=True), (
                i,
                actual,
                wanted,
            )


@pytest.mark.parametrize("syntax", ["short", "generic"])
@pytest.mark.parametrize("name", CASES)
def test_gives_the_results_of_jax(load, name, syntax):
    function, args = CASES[name]
    lowered = jax.jit(function, keep_unused=True).lower(*args)
    if syntax == "short":
        text = lowered.as_text(debug_info=True)
    else:
        text = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    assert_gives(load("f.mlir", text), args, jax.tree.leaves(lowered.compile()(*args)))


def test_one_export_takes_any_batch(load):
    def function(images):
        scores = convnet(images, *CONVNET[1:])
        return (
            scores[1:].cumsum(0),
            jax.lax.top_k(scores.T, images.shape[0] // 2)[0],
            jnp.arange(images.shape[0]) * 2,
            jnp.pad(scores, 1).reshape(-1),
        )

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*b, 17, 15, 3"), np.float32)
    model = load("f.mlir", jax.export.export(jax.jit(function))(spec).mlir_module())
    for batch in (2, 6):
        images = floats(batch, 17, 15, 3)
        assert_gives(model, [images], function(images))
    with pytest.raises(graphkiln.InvalidArgumentError, match="do not match the polymorphic shapes"):
        model(floats(3, 17, 15, 3))
    with pytest.raises(graphkiln.InvalidArgumentError, match="arg0"):
        model(floats(2, 17, 16, 3))


def test_shardings_need_their_devices_and_change_no_result(load):
    mesh = jax.make_mesh((2, 2), ("rows", "columns"), axis_types=(AxisType.Auto,) * 2)

    def over(*axes):
        return NamedSharding(mesh, PartitionSpec(*axes))

    def function(a, b):
        return jax.lax.with_sharding_constraint(jnp.tanh(a @ b), over("columns"))

    args = floats(8, 6), floats(6, 4)
    text = (
        jax.jit(function, in_shardings=(over("rows", "columns"), over("columns")))
        .lower(*args)
        .as_text()
    )
    assert_gives(
        load("f.mlir", text, "--devices", "cpu,cpu,cpu,cpu"), args, [np.tanh(args[0] @ args[1])]
    )
    with pytest.raises(graphkiln.KilnError, match="devices"):
        load("f.mlir", text)(arg0=args[0], arg1=args[1])


def test_gives_the_results_of_tf2xla(load):
    @tf.function(jit_compile=True)
    def function(images, kernel, ids):
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(images, kernel, 1, "SAME")), 2, 2, "VALID")
        x = tf.reshape(x, [2, -1])
        while tf.reduce_sum(x) > 9:
            x = tf.nn.softmax(x) + tf.cumsum(x, 1) / 100
        return tf.gather(x, ids, axis=1), tf.argmax(x, 1), tf.math.top_k(x, 2).values, tf.sort(x)

    args = floats(2, 6, 6, 3), floats(3, 3, 3, 4), np.int32([3, 0, 5])
    tensors = list(map(tf.constant, args))
    text = function.experimental_get_compiler_ir(*tensors)(stage="stablehlo")
    assert_gives(load("f.mlir", text), args, function(*tensors))


def test_a_library_call_is_refused_by_name(load):
    model = load("f.mlir", jax.jit(jnp.linalg.cholesky).lower(floats(3, 3)).as_text())
    with pytest.raises(graphkiln.UnimplementedError, match=r"line \d+, column \d+.*lapack_spotrf"):
        model(np.eye(3, dtype=np.float32))


def test_a_saved_model_of_bytecode_says_how_to_get_the_text(tmp_path):
    from jax.experimental import jax2tf

    module = tf.Module()
    module.f = tf.function(
        jax2tf.convert(jnp.sin), input_signature=[tf.TensorSpec([2])], autograph=False
    )
    tf.saved_model.save(
        module, tmp_path, options=tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
    with (
        pytest.raises(graphkiln.UnimplementedError, match=r"XlaCallModule.*as_text"),
        graphkiln.load(tmp_path) as model,
    ):
        model(floats(2))
