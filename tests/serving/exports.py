"""SavedModels that TensorFlow itself writes."""

import tensorflow as tf

v1 = tf.compat.v1


def half_plus(folder, offset):
    """y = x / 2 + offset, with a signature for each method, in the style of an estimator."""
    utils = v1.saved_model
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None])
        spec = {
            "x": tf.io.FixedLenFeature([1], tf.float32),
            "shift": tf.io.FixedLenFeature([], tf.int64, 0),
        }
        features = tf.io.parse_example(examples, spec)
        x = tf.identity(features["x"] + tf.cast(features["shift"], tf.float32)[:, None])
        y = x * v1.Variable(0.5, name="a") + v1.Variable(float(offset), name="b")
        labels = tf.tile([["low", "high"]], [tf.shape(y)[0], 1])
        signatures = {
            "serving_default": utils.predict_signature_def({"x": x}, {"y": y, "twice": 2 * y}),
            "regress": utils.regression_signature_def(examples, y),
            "classify": utils.classification_signature_def(examples, labels, tf.concat([-y, y], 1)),
            "scores": utils.classification_signature_def(examples, None, y),
        }
        session.run(v1.global_variables_initializer())
        builder = utils.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def echo(folder, dtypes):
    module = tf.Module()
    signatures = {
        dtype.name: tf.function(lambda x: {"y": x}).get_concrete_function(
            tf.TensorSpec(None, dtype, "x")
        )
        for dtype in dtypes
    }
    tf.saved_model.save(module, str(folder), signatures)


def counter(folder):
    module = tf.Module()
    module.count = tf.Variable(0.0, name="count")
    add = tf.function(lambda x: {"count": module.count.assign_add(1 + x)})
    tf.saved_model.save(
        module, str(folder), add.get_concrete_function(tf.TensorSpec([], tf.float32, "x"))
    )


def vocabulary(folder, words):
    """Looks words up in an asset, and then gathers by a second input, which may be out of range."""
    file = folder.parent.with_suffix(".txt")
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{word}\n" for word in words))
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(lines, -1)

    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.int32)]
    )
    def look_up(word, index):
        return {"id": module.table.lookup(word), "square": tf.gather(tf.range(100) ** 2, index)}

    tf.saved_model.save(module, str(folder), look_up)
