"""Version folders, policies, and the flags and files that configure them."""

import shutil

import pytest
from harness import config, node, publish, saved_model, scale, scale_graph, signature, wait_until

UNSUPPORTED = node("p", "PyFunc", "x") + node("q", "NoSuchOp", "p")


def factor(daemon, model="m"):
    return daemon.predict({"inputs": 1}, model).json.get("outputs")


def error_of(daemon, version):
    return daemon.curl(f"/v1/models/m/versions/{version}").json["model_version_status"][0]["status"]


def test_a_new_version_takes_over_and_gives_way_again(serve, base):
    daemon = serve()
    (base / "notes").mkdir()
    (base / "9").write_text("a file, and so no version")
    newer = publish(base, 2, scale(3))
    wait_until(lambda: daemon.states() == {2: "AVAILABLE", 1: "END"})
    assert factor(daemon) == 3
    assert daemon.predict({"inputs": 1}, "m/versions/1").status == 404
    shutil.rmtree(newer)
    wait_until(lambda: daemon.available() == {1})
    assert factor(daemon) == 2


def test_a_version_is_compiled_before_it_takes_traffic(serve):
    daemon = serve()
    reply = daemon.predict({"instances": [1]}, "m", "-H", "kiln-timing: 1")
    assert "compile;dur=0.000," in reply.headers["server-timing"]


def test_a_half_copied_version_waits_its_turn(serve, base):
    daemon = serve()
    (base / "2").mkdir()
    wait_until(lambda: daemon.states().get(2) == "END")
    assert error_of(daemon, 2)["error_code"] == "NOT_FOUND"
    (base / "2/saved_model.pbtxt").write_text(scale(3)[:100])
    wait_until(lambda: error_of(daemon, 2)["error_code"] == "INVALID_ARGUMENT")
    assert (factor(daemon), daemon.available()) == (2, {1})
    (base / "2/saved_model.pbtxt").write_text(scale(3))
    wait_until(lambda: daemon.available() == {2})
    assert factor(daemon) == 3


def test_a_broken_version_is_retried_as_often_as_asked(serve, base):
    publish(base, 2, "nonsense")
    daemon = serve("--max_num_load_retries=2", "--load_retry_interval_micros=1")
    assert factor(daemon) == 2
    wait_until(lambda: daemon.log.count("failed to load") == 3)
    publish(base, 3, scale(5))
    wait_until(lambda: daemon.available() == {3})
    assert daemon.log.count("failed to load") == 3


def test_the_last_version_outlives_its_folder(serve, base):
    daemon = serve()
    shutil.rmtree(base)
    wait_until(lambda: "waiting for a version" in daemon.log)
    assert factor(daemon) == 2


def test_unsupported_ops_are_all_reported_at_load(serve, base):
    graph = scale_graph(3) + UNSUPPORTED
    works, fails = signature({"x": "x"}, {"y": "y"}), signature({"x": "x"}, {"y": "q"}, "other")
    publish(base, 2, saved_model(graph, works, fails))
    daemon = serve()
    assert "unsupported ops: NoSuchOp, PyFunc" in daemon.log
    assert daemon.predict({"inputs": 1, "signature_name": "other"}).fails(501, "NoSuchOp, PyFunc")

    # A version that would break the signature in use does not take over.
    swapped = signature({"x": "x"}, {"y": "q"}), signature({"x": "x"}, {"y": "y"}, "other")
    publish(base, 3, saved_model(graph, *swapped))
    wait_until(lambda: daemon.states().get(3) == "END")
    assert error_of(daemon, 3)["error_code"] == "UNIMPLEMENTED"
    assert factor(daemon) == 3


def test_the_config_file_is_polled(launch, base, tmp_path):
    for version in (2, 3):
        publish(base, version, scale(version + 1))
    file = tmp_path / "config"
    file.write_text(
        "\ufeff# Ours.\r\n"
        + config(("m", base, "model_version_policy { latest { num_versions: 2 } }"))
    )
    daemon = launch(
        f"--model_config_file={file}", "--model_config_file_poll_wait_seconds=1"
    ).started()
    assert daemon.available() == {2, 3}

    file.write_text(config(("m", base, "model_verison_policy {}")))
    wait_until(lambda: "model_verison_policy" in daemon.log)
    assert daemon.available() == {2, 3}

    policy = "model_version_policy { specific { versions: [1, 2] } }"
    policy += ' version_labels { key: "a" value: 2 }'
    file.write_text(config(("m", base, policy), ("other", base)))
    wait_until(lambda: daemon.available() == {1, 2} and daemon.available("other"))
    assert [factor(daemon, path) for path in ("m/labels/a", "m/versions/1", "other")] == [3, 2, 4]

    file.write_text(config(("other", base)))
    wait_until(lambda: set(daemon.states().values()) == {"END"})
    assert daemon.predict({"inputs": 1}).status == 404


def test_a_label_moves_only_to_a_version_that_has_loaded(launch, base, tmp_path):
    def label(number):
        policy = f"model_version_policy {{ specific {{ versions: [{number}, 3] }} }}"
        file.write_text(
            config(("m", base, policy, f'version_labels {{ key: "a" value: {number} }}'))
        )

    file = tmp_path / "config"
    label(1)
    publish(base, 3, scale(4))
    broken = publish(base, 2, "nonsense")
    flags = [f"--model_config_file={file}", "--model_config_file_poll_wait_seconds=1"]
    daemon = launch(*flags, "--allow_version_labels_for_unavailable_models").started()
    label(2)
    wait_until(lambda: daemon.states().get(2) == "END")
    assert factor(daemon, "m/labels/a") == 2
    (broken / "saved_model.pbtxt").write_text(scale(3))
    wait_until(lambda: daemon.available() == {2, 3})
    assert factor(daemon, "m/labels/a") == 3


def test_a_start_waits_for_a_first_version(launch, tmp_path):
    daemon = launch("--model_name=m", f"--model_base_path={tmp_path}/later")
    stopped = launch("--model_name=m", f"--model_base_path={tmp_path}/never")
    wait_until(lambda: all("waiting for a version" in each.log for each in (daemon, stopped)))
    assert "listening" not in daemon.log
    publish(tmp_path / "later", 1, scale(2))
    assert factor(daemon.started()) == 2
    stopped.process.terminate()
    assert stopped.exit_status() == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (config(("m", "gs://bucket/m")), "sync sidecar"),
        (config(("m", "s3://bucket/m")), "sync sidecar"),
        (config(("m", "relative")), "absolute"),
        (config(("m", "BASE"), ("m", "BASE")), "two models"),
        (config(("m", "BASE")).replace('"tensorflow"', '"onnx"'), "model_platform"),
        (config(("m", "BASE", 'version_labels { key: "a" value: 1 }')), "not available"),
        (config(("m", "BASE/../broken")), "model m, version 1"),
        ("", "no model_config_list"),
    ],
)
def test_a_bad_start_says_why(launch, base, tmp_path, text, cause):
    publish(tmp_path / "broken", 1, "nonsense")
    (tmp_path / "config").write_text(text.replace("BASE", str(base)))
    daemon = launch(f"--model_config_file={tmp_path}/config", "--max_num_load_retries=0")
    assert daemon.exit_status() == 1
    assert cause in daemon.log


def test_flags_with_no_meaning_warn_once(serve):
    flags = ["--tensorflow_intra_op_parallelism=4", "--tensorflow_intra_op_parallelism=2"]
    flags += ["--enable_profiler", "--from_a_later_release", "1", "--ssl_config_file="]
    daemon = serve(*flags, "--enable_batching=false", name="tensorflow_model_server")
    for flag in (
        "--tensorflow_intra_op_parallelism",
        "--enable_profiler",
        "--from_a_later_release",
    ):
        assert daemon.log.count(flag) == 1
    assert factor(daemon) == 2


@pytest.mark.parametrize("flag", ["--token=file", "--tls_cert=file", "--use_alts_credentials"])
def test_flags_that_would_leave_it_open_are_refused(launch, base, flag):
    daemon = launch(f"--model_base_path={base}", flag, name="tensorflow_model_server")
    assert daemon.exit_status() == 1


def test_the_entry_point_follows_the_environment(launch, base, tmp_path):
    daemon = launch(
        *("--port=0", f"--grpc_socket_path={tmp_path}/s", "--http", "127.0.0.1:0"),
        name="tf_serving_entrypoint.sh",
        listen=None,
        environment={"MODEL_BASE_PATH": str(base.parent), "MODEL_NAME": "m"},
    ).started()
    assert (daemon.address, factor(daemon)) == (f"unix:{tmp_path}/s", 2)
