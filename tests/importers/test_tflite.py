"""Converted models give the results of TFLite's reference kernels."""

import functools

import graphkiln
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from lite_models import MODELS, convert, dense, samples, weights


@functools.cache
def converted(name, kind):
    return convert(*MODELS[name], kind)


def reference(content, **options):
    interpreter = Interpreter(
        model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF, **options
    )
    interpreter.allocate_tensors()
    return interpreter


def feeds_for(runner, seed=99):
    details = runner.get_input_details()
    feeds = dict(
        zip(details, samples([each["shape"] for each in details.values()], seed), strict=True)
    )
    for key, each in details.items():
        scale, zero = each["quantization"]
        if scale:
            limits = np.iinfo(each["dtype"])
            feeds[key] = np.clip(np.rint(feeds[key] / scale) + zero, limits.min, limits.max).astype(
                each["dtype"]
            )
    return feeds


def assert_same(model, runner, feeds, tolerance=1e-5):
    expected = runner(**feeds)
    results = model(feeds)
    assert results.keys() == expected.keys()
    for key, wanted in expected.items():
        assert results[key].dtype == wanted.dtype
        np.testing.assert_allclose(
            results[key], wanted, tolerance, tolerance, err_msg=key, strict=True
        )


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize("name", MODELS)
def test_floats(load, name, kind):
    runner = reference(converted(name, kind)).get_signature_runner()
    assert_same(load("m.tflite", converted(name, kind)), runner, feeds_for(runner))


@pytest.mark.parametrize("name", ["mobile", "residual", "attention"])
def test_dynamic_range(load, name):
    runner = reference(converted(name, "dynamic")).get_signature_runner()
    assert_same(load("m.tflite", converted(name, "dynamic")), runner, feeds_for(runner), 5e-3)


def trace(content):
    """Each op of a run by the reference kernels, and every tensor by its number."""
    feeds = feeds_for(reference(content).get_signature_runner())
    interpreter = reference(content, experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner()(**feeds)
    return interpreter, {each["index"]: each["name"] for each in interpreter.get_tensor_details()}


@pytest.mark.parametrize("kind", ["int8", "uint8"])
@pytest.mark.parametrize("name", MODELS)
def test_each_integer_op_is_within_one_step(load, name, kind):
    interpreter, names = trace(converted(name, kind))
    model = load("m.tflite", converted(name, kind))
    ops = interpreter._get_ops_details()
    computed = {each["index"] for each in interpreter.get_input_details()}
    computed.update(index for op in ops for index in op["outputs"])
    for op in ops:
        feeds = {
            names[index]: interpreter.get_tensor(index)
            for index in op["inputs"]
            if index in computed
        }
        results = model.run(feeds, [names[index] for index in op["outputs"]])
        for index in op["outputs"]:
            actual, wanted = results[names[index]], interpreter.get_tensor(index)
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), op["op_name"]
            step = 1 if wanted.itemsize == 1 else 1e-5
            assert np.abs(actual.astype(float) - wanted).max() <= step, op["op_name"]


@pytest.mark.parametrize("name", MODELS)
def test_fused_integer_kernels_equal_the_interpreter(load, name):
    content = converted(name, "int8")
    feeds = feeds_for(reference(content).get_signature_runner())
    expected = load("m.tflite", content, "--interpret")(feeds)
    for key, actual in load("m.tflite", content)(feeds).items():
        assert np.abs(actual.astype(int) - expected[key]).max() <= (
            name not in ("mobile", "residual")
        ), key


def test_any_batch(load):
    content = convert(
        lambda x: tf.nn.relu(dense(tf.reshape(x, [tf.shape(x)[0], 12]), 5)), [(None, 3, 4)]
    )
    model = load("m.tflite", content)
    assert model.inputs["x0"].shape == (None, 3, 4)
    for batch in (1, 7):
        assert_same(
            model,
            reference(content).get_signature_runner(),
            {"x0": samples([(batch, 3, 4)], batch)[0]},
        )


def test_if_and_while(load):
    def function(x):
        total = tf.zeros([3])
        while tf.reduce_sum(total) < 20:
            total += tf.cond(total[0] > 2, lambda: x * x + 1, lambda: tf.abs(x) + 0.5)
        return total

    content = convert(function, [(3,)])
    runner = reference(content).get_signature_runner()
    assert_same(load("m.tflite", content), runner, feeds_for(runner))


def test_signatures_share_their_variables(load, tmp_path):
    class Counter(tf.Module):
        def __init__(self):
            self.total = tf.Variable(weights(3))

        @tf.function(input_signature=[tf.TensorSpec([3])])
        def add(self, x):
            return {"total": self.total.assign_add(x)}

        @tf.function(input_signature=[tf.TensorSpec([3])])
        def scale(self, x):
            return {"scaled": self.total * x, "same": x}

    counter = Counter()
    tf.saved_model.save(counter, tmp_path / "saved", {"add": counter.add, "scale": counter.scale})
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    for name in ("add", "scale"):
        model = load("m.tflite", content, signature=name)
        assert sorted(model.signatures) == ["add", "scale"]
        runner = reference(content).get_signature_runner(name)
        for seed in range(2):
            assert_same(model, runner, feeds_for(runner, seed))


def test_an_unknown_op_is_refused_by_name(load):
    content = convert(lambda x: tf.raw_ops.Zeta(x=x, q=x), [(3,)], allow_custom_ops=True)
    with pytest.raises(graphkiln.UnimplementedError, match="Zeta"):
        load("m.tflite", content)(np.ones(3, np.float32))


def test_a_file_that_is_cut_short_is_refused(load):
    content = converted("mobile", "int8")
    for size in (0, 7, 100, len(content) // 2, len(content) - 9):
        with pytest.raises(graphkiln.InvalidArgumentError, match=r"not a TFLite model|truncated"):
            load("m.tflite", content[:size])
