import subprocess
import sys

import pytest

pytestmark = pytest.mark.tensorflow

SCRIPT = """
import sys
import {}, {}
import numpy as np

tf = tensorflow


class Model(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(np.random.default_rng(3).normal(size=(4, 2)).astype("f4"))
        pairs = tf.lookup.KeyValueTensorInitializer(["cat", "dog"], [1.0, 2.0])
        self.table = tf.lookup.StaticHashTable(pairs, -1.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 4]), tf.TensorSpec([None], tf.string)])
    def serve(self, x, word):
        y = tf.tanh(x @ self.kernel) * self.table.lookup(word)[:, None]
        return dict(y=y, greeting="hello " + word)


original = Model()
tf.saved_model.save(original, sys.argv[1], original.serve)
x, words = tf.random.stateless_normal([3, 4], [1, 2]), ["dog", "emu", "cat"]
with tf.GradientTape() as tape:
    tape.watch(x)
    expected = original.serve(x, words)

with graphkiln.load(sys.argv[1]) as model:
    got = model(x=x, word=tf.constant(words))
    _, gradients = model.gradients(dict(x=x, word=words), "y", ["x", "Variable"])
np.testing.assert_allclose(got["y"], expected["y"], atol=1e-5)
assert got["greeting"].tolist() == expected["greeting"].numpy().tolist()
for name, gradient in tape.gradient(expected["y"], dict(x=x, Variable=original.kernel)).items():
    np.testing.assert_allclose(gradients[name], gradient, atol=1e-5)

with tf.Graph().as_default() as graph:
    tf.square(tf.compat.v1.placeholder(tf.bfloat16, name="x"), name="y")
with graphkiln.Client(sys.argv[2]) as client:
    y = client.run(graphkiln.Graph(graph.as_graph_def()), dict(x=[3]), "y")["y"]
assert tf.constant(y).dtype == tf.bfloat16 and y.tolist() == [9]
"""


@pytest.mark.parametrize("order", [("graphkiln", "tensorflow"), ("tensorflow", "graphkiln")])
def test_a_saved_model_gives_tensorflows_answers_in_one_process(order, daemon, tmp_path):
    script = tmp_path / "both.py"
    script.write_text(SCRIPT.format(*order))
    subprocess.check_call([sys.executable, script, tmp_path / "model", daemon.address])
