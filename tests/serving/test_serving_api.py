"""Every method through TensorFlow Serving's own client, and those on Examples through curl too."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import exports
import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from harness import config, wait_until
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_log_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

pytestmark = pytest.mark.tensorflow

Code = grpc.StatusCode
DTYPES = [tf.float32, tf.float64, tf.float16, tf.bfloat16, tf.bool, tf.string, tf.int8, tf.uint8]
DTYPES += [tf.int16, tf.uint16, tf.int32, tf.uint32, tf.int64, tf.uint64]
# Folders of published models, each with a model.json.
PUBLISHED = [
    path.parent
    for path in sorted(Path(os.environ.get("KILN_MODELS", os.devnull)).glob("*/model.json"))
    if json.loads(path.read_text())["format"] == "saved_model"
]


def connect(daemon):
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    channel = grpc.insecure_channel(daemon.started().address, options)
    daemon.stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
    daemon.admin = model_service_pb2_grpc.ModelServiceStub(channel)
    return daemon


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    exports.half_plus(root / "m/1", 2)
    exports.half_plus(root / "m/2", 3)
    exports.echo(root / "echo/1", DTYPES)
    exports.counter(root / "counter/1")
    exports.vocabulary(root / "words/1", ["ash", "elm"])
    return root


@pytest.fixture(scope="module")
def daemon(launch_for_module, root):
    policy = 'model_version_policy { all {} } version_labels { key: "old" value: 1 }'
    models = [(name, root / name) for name in ("echo", "counter", "words")]
    (root / "config").write_text(config(("m", root / "m", policy), *models))
    (root / "batching").write_text("max_batch_size { value: 16 } num_batch_threads { value: 4 }")
    flags = [f"--model_config_file={root}/config", "--allow_version_labels_for_unavailable_models"]
    flags += ["--enable_batching", f"--batching_parameters_file={root}/batching"]
    return connect(launch_for_module(*flags, name="tensorflow_model_server"))


def prediction(inputs, name="m", output_filter=(), **spec):
    tensors = {key: tf.make_tensor_proto(value) for key, value in inputs.items()}
    return predict_pb2.PredictRequest(
        model_spec={"name": name, **spec}, inputs=tensors, output_filter=output_filter
    )


def predict(daemon, *args, **options):
    outputs = daemon.stub.Predict(prediction(*args, **options), 120).outputs
    return {key: tf.make_ndarray(value) for key, value in outputs.items()}


def refusal(method, request):
    with pytest.raises(grpc.RpcError) as caught:
        method(request, 120)
    return caught.value.code(), caught.value.details()


def examples(*values, shift=None):
    listed = [{"features": {"feature": {"x": {"float_list": {"value": [x]}}}}} for x in values]
    if shift is None:
        return {"example_list": {"examples": listed}}
    context = {"features": {"feature": {"shift": {"int64_list": {"value": [shift]}}}}}
    return {"example_list_with_context": {"examples": listed, "context": context}}


X = {"x": [[1.0], [4.0]]}


@pytest.mark.parametrize(
    ("spec", "version"), [({}, 2), ({"version": {"value": 1}}, 1), ({"version_label": "old"}, 1)]
)
def test_predict(daemon, spec, version):
    response = daemon.stub.Predict(prediction(X, **spec))
    assert response.outputs["y"].float_val == [1.5 + version, 3 + version]
    assert set(response.outputs) == {"y", "twice"}
    used = response.model_spec
    assert (used.name, used.signature_name, used.version.value) == ("m", "serving_default", version)
    assert set(predict(daemon, X, output_filter=["twice"], **spec)) == {"twice"}


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_every_dtype_comes_back_in_its_list(daemon, dtype, shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape) - 2
    x = x.astype("S") if dtype == tf.string else x.astype(dtype.as_numpy_dtype)
    y = daemon.stub.Predict(prediction({"x": x}, "echo", signature_name=dtype.name)).outputs["y"]
    assert (y.dtype, y.tensor_content) == (dtype.as_datatype_enum, b"")
    assert (tf.make_ndarray(y).shape, tf.make_ndarray(y).tolist()) == (
        shape,
        np.asarray(x).tolist(),
    )


@pytest.mark.parametrize(
    ("request_", "code", "start"),
    [
        (prediction(X, "x"), Code.NOT_FOUND, "Servable not found for request: Latest(x)"),
        (
            prediction(X, version={"value": 0}),
            Code.NOT_FOUND,
            "Servable not found for request: Specific(m, 0)",
        ),
        (
            prediction(X, version_label="new"),
            Code.INVALID_ARGUMENT,
            "Unrecognized servable version label: new",
        ),
        (
            prediction(X, signature_name="s"),
            Code.FAILED_PRECONDITION,
            'Serving signature key "s" not found.',
        ),
        (prediction(X, ""), Code.INVALID_ARGUMENT, "Missing ModelSpec"),
        (prediction({}), Code.INVALID_ARGUMENT, "input size does not match"),
        (
            prediction(X | {"z": 1}),
            Code.INVALID_ARGUMENT,
            "input tensor alias not found in signature: z",
        ),
        (prediction({"x": [[1]]}), Code.INVALID_ARGUMENT, "input x: expected float32"),
        (
            prediction(X, output_filter=["z"]),
            Code.INVALID_ARGUMENT,
            "output tensor alias not found",
        ),
        (prediction(X, output_filter=["y", "y"]), Code.INVALID_ARGUMENT, "duplicate output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_predict_refuses(daemon, request_, code, start):
    got, text = refusal(daemon.stub.Predict, request_)
    assert (got, text[: len(start)]) == (code, start)


def test_classify(daemon):
    def request(signature, **options):
        return classification_pb2.ClassificationRequest(
            model_spec={"name": "m", "signature_name": signature}, **options
        )

    def classify(signature):
        rows = daemon.stub.Classify(
            request(signature, input=examples(2, 4, shift=2))
        ).result.classifications
        return [[[each.label, each.score] for each in row.classes] for row in rows]

    body = {"context": {"shift": 2}, "examples": [{"x": 2.0}, {"x": [4.0]}]}
    for signature, expected in {
        "classify": [[["low", -5], ["high", 5]], [["low", -6], ["high", 6]]],
        "scores": [[["", 5]], [["", 6]]],
    }.items():
        assert classify(signature) == expected
        reply = daemon.curl("/v1/models/m:classify", body | {"signature_name": signature})
        assert reply.json == {"results": expected}
    for signature in ("s", "regress", ""):
        assert (
            refusal(daemon.stub.Classify, request(signature, input=examples(1)))[0]
            == Code.INVALID_ARGUMENT
        )
    assert "Input is empty" in refusal(daemon.stub.Classify, request("classify"))[1]


def test_regress(daemon):
    spec = {"name": "m", "signature_name": "regress", "version_label": "old"}
    response = daemon.stub.Regress(
        regression_pb2.RegressionRequest(model_spec=spec, input=examples(1, 2))
    )
    assert [each.value for each in response.result.regressions] == [2.5, 3]
    assert response.model_spec.version.value == 1

    def regress(*listed):
        return daemon.curl(
            "/v1/models/m/versions/1:regress", {"signature_name": "regress", "examples": listed}
        )

    unused = {"a": "text", "b": [{"b64": "/w=="}], "c": []}
    assert regress({"x": 1.0, **unused}, {"x": 1.0, "shift": True}).json == {"results": [2.5, 3]}
    assert regress({"x": 1}).status == 400  # The literal makes it an integer.
    assert regress({"x": [1.0, 2]}).fails(400, "several kinds")
    assert regress({"x": [[1.0]]}).fails(400, "got a list")
    assert regress().fails(400, "Input is empty")


def test_multi_inference(daemon):
    def request(*tasks):
        listed = [
            {
                "model_spec": {"name": name, "signature_name": signature},
                "method_name": f"tensorflow/serving/{method}",
            }
            for name, signature, method in tasks
        ]
        return inference_pb2.MultiInferenceRequest(tasks=listed, input=examples(2))

    regress, classify = ("m", "regress", "regress"), ("m", "classify", "classify")
    first, second = daemon.stub.MultiInference(request(regress, classify)).results
    assert first.regression_result.regressions[0].value == 4
    assert second.classification_result.classifications[0].classes[1].score == 4
    assert (second.model_spec.signature_name, second.model_spec.version.value) == ("classify", 2)
    for tasks in ([], [regress, regress], [regress, ("echo", "classify", "classify")]):
        assert refusal(daemon.stub.MultiInference, request(*tasks))[0] == Code.INVALID_ARGUMENT
    assert (
        refusal(daemon.stub.MultiInference, request(("m", "regress", "x")))[0] == Code.UNIMPLEMENTED
    )


@pytest.mark.parametrize(("name", "version"), [("m", 2), ("words", 1)])
def test_metadata_is_the_files_own(daemon, root, name, version):
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": name})
    assert refusal(daemon.stub.GetModelMetadata, request)[0] == Code.INVALID_ARGUMENT
    request.metadata_field.append("signature_def")
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert daemon.stub.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    saved = SavedModel.FromString((root / f"{name}/{version}/saved_model.pb").read_bytes())
    assert dict(signatures.signature_def) == dict(saved.meta_graphs[0].signature_def)


def test_status_and_reload(launch, root, tmp_path):
    flags = ["--enable_serialization_as_tensor_content=true", "--file_system_poll_wait_seconds=0"]
    daemon = connect(launch("--model_name=m", f"--model_base_path={root}/m", *flags))
    assert (
        daemon.stub.Predict(prediction(X)).outputs["y"].tensor_content
        == np.float32([3.5, 5]).tobytes()
    )

    def status(name):
        return get_model_status_pb2.GetModelStatusRequest(model_spec={"name": name})

    def states(name):
        return {
            each.version: each.state
            for each in daemon.admin.GetModelStatus(status(name)).model_version_status
        }

    def reload(*models):
        return text_format.Parse(
            f"config {{ {config(*models)} }}", model_management_pb2.ReloadConfigRequest()
        )

    state = get_model_status_pb2.ModelVersionStatus
    assert states("m") == {2: state.AVAILABLE}
    assert refusal(daemon.admin.GetModelStatus, status("n")) == (
        Code.NOT_FOUND,
        "Could not find any versions of model n",
    )
    (tmp_path / "1").mkdir()
    for model, code in [
        (("m", root / "m", 'version_labels { key: "a" value: 1 }'), Code.FAILED_PRECONDITION),
        (("n", "gs://bucket"), Code.UNIMPLEMENTED),
        (("n", root / "missing"), Code.NOT_FOUND),
    ]:
        assert refusal(daemon.admin.HandleReloadConfigRequest, reload(model))[0] == code
        assert states("m") == {2: state.AVAILABLE}

    request = reload(("n", root / "m", "model_version_policy { specific { versions: 1 } }"))
    assert daemon.admin.HandleReloadConfigRequest(request).status.error_code == 0
    assert (states("m"), states("n")) == ({2: state.END}, {1: state.AVAILABLE})
    for name in ("another", "n"):
        request = reload((name, tmp_path))
        assert "version 1" in refusal(daemon.admin.HandleReloadConfigRequest, request)[1]
        assert states("n") == {1: state.AVAILABLE}


def test_a_reply_tells_its_times(daemon):
    _, call = daemon.stub.Predict.with_call(prediction(X), metadata=[("kiln-timing", "1")])
    assert "run;dur=" in dict(call.trailing_metadata())["server-timing"]


def test_state_is_touched_by_neither_warm_up_nor_sessions(daemon):
    assert predict(daemon, {"x": 0.0}, "counter")["count"] == 1
    target = f"grpc://{daemon.address}"
    with tf.Graph().as_default(), tf.compat.v1.Session(target) as session:
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="count")
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32))
        session.run(tf.raw_ops.AssignVariableOp(resource=handle, value=100.0))
        assert daemon.curl("/graph?session=1").status == 200
    tf.compat.v1.Session.reset(target)
    assert predict(daemon, {"x": 0.0}, "counter")["count"] == 2


def test_concurrent_requests_get_their_own_rows_and_errors(daemon):
    def ask(i):
        rows = 1 + i % 3
        request = prediction({"word": ["elm"] * rows, "index": [i] * rows}, "words")
        if i >= 100:
            return refusal(daemon.stub.Predict, request)[0] == Code.INVALID_ARGUMENT
        outputs = daemon.stub.Predict(request).outputs
        return outputs["square"].int_val == [i * i] * rows and outputs["id"].int64_val == [1] * rows

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(ask, [i * 7 % 105 for i in range(1000)]))


def test_a_warm_up_file_is_replayed_and_may_refuse_a_version(launch, tmp_path):
    def export(version, *logs):
        exports.half_plus(tmp_path / "staging", version)
        (tmp_path / "staging/assets.extra").mkdir()
        with tf.io.TFRecordWriter(
            f"{tmp_path}/staging/assets.extra/tf_serving_warmup_requests"
        ) as file:
            for log in logs:
                file.write(prediction_log_pb2.PredictionLog(**log).SerializeToString())
        (tmp_path / "staging").rename(tmp_path / str(version))

    seven = prediction({"x": [[1.0]] * 7})
    regress = {"model_spec": {"signature_name": "regress"}, "input": examples(1)}
    export(1, {"predict_log": {"request": seven}}, {"regress_log": {"request": regress}})
    export(2, {"predict_log": {"request": prediction({"wrong": 1})}})
    daemon = connect(launch("--model_name=m", f"--model_base_path={tmp_path}"))
    assert daemon.states() == {2: "END", 1: "AVAILABLE"}
    assert "warm-up request 1" in daemon.log
    _, call = daemon.stub.Predict.with_call(seven, metadata=[("kiln-timing", "1")])
    assert "compile;dur=0.000," in dict(call.trailing_metadata())["server-timing"]


def test_an_asset_that_was_cut_short_is_read_again(launch, tmp_path):
    exports.vocabulary(tmp_path / "m/1", ["ash"])
    daemon = connect(launch("--model_name=m", f"--model_base_path={tmp_path}/m"))
    (tmp_path / "m/1/assets/m.txt").write_text("ash\nelm\n")
    wait_until(lambda: predict(daemon, {"word": ["elm"], "index": [0]})["id"] == [1])


def to_json(array):
    if array.dtype.kind != "S":
        return array.tolist()
    return np.vectorize(lambda text: {"b64": base64.b64encode(text).decode()}, "O")(array).tolist()


@pytest.mark.parametrize("protocol", ["grpc", "rest"])
@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_published_models(launch, tmp_path, folder, protocol):
    facts = json.loads((folder / "model.json").read_text())
    (tmp_path / "1").symlink_to((folder / facts["path"]).resolve())
    daemon = connect(launch("--model_name=m", f"--model_base_path={tmp_path}", "--enable_batching"))
    given, expected = np.load(folder / "inputs.npz"), np.load(folder / "expected.npz")
    inputs = {name: given[key] for key, name in facts["feeds"].items()}
    if protocol == "grpc":
        texts = {key: x.astype(object) for key, x in inputs.items() if x.dtype.kind == "S"}
        outputs = predict(daemon, inputs | texts, signature_name=facts["signature"])
    else:
        columns = {key: to_json(x) for key, x in inputs.items()}
        outputs = daemon.predict({"signature_name": facts["signature"], "inputs": columns}).json[
            "outputs"
        ]
        outputs = (
            outputs
            if isinstance(outputs, dict)
            else dict.fromkeys(facts["fetches"].values(), outputs)
        )
    for key, name in facts["fetches"].items():
        want = expected[key]
        got = np.asarray(outputs[name]).astype(
            want.dtype.kind if want.dtype.kind == "S" else want.dtype
        )
        assert got.shape == want.shape
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, facts["rtol"], facts["atol"])
        else:
            np.testing.assert_array_equal(got, want)
