"""Plugins are built here, against the header alone."""

import subprocess
from pathlib import Path

import graphkiln
import numpy as np
import pytest
from graphkiln._daemon import find_kilnd

ROOT = Path(__file__).resolve().parents[3]
EXAMPLE = ROOT / "examples/plugin"
X = np.float32([4, 8])


@pytest.fixture
def build(tmp_path):
    def build_library(source, name="plugin.so"):
        command = ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", "-xc", "-", "-o", tmp_path / name]
        subprocess.run(command, input=source, text=True, check=True)
        return tmp_path / name

    return build_library


def plugin(body="", name="RunningMean", args="x: float32 -> y: float32", version=1):
    return f"""#include <graphkiln/plugin.h>
    static void Compute(void* state, KilnCall* call) {{ {body}; }}
    static const KilnOp op = {{"{name}", "{args}", "decay: float", 0, 0, Compute, 0}};
    const KilnPlugin kiln_plugin = {{{version}, 1, &op}};"""


def load(library, model=EXAMPLE / "model.pbtxt"):
    return graphkiln.load(model, flags=["--plugin", str(library)])


def start_up_error(library):
    command = [find_kilnd(None), "--listen", f"unix:{library}.socket", "--plugin", library]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert done.returncode > 0
    assert library.name in done.stderr
    return done.stderr


def test_the_example_keeps_its_state_through_a_failure(build):
    with load(build((EXAMPLE / "running_mean.c").read_text())) as model:
        assert model(X)["mean"].tolist() == [1, 2]
        with pytest.raises(
            graphkiln.InvalidArgumentError, match=r'"mean" \(RunningMean\).*as many'
        ):
            model(X[:1])
        assert model(X)["mean"].tolist() == [1.75, 3.5]


def test_a_failure_to_create_names_the_node(build, tmp_path):
    path = tmp_path / "model.pbtxt"
    path.write_text((EXAMPLE / "model.pbtxt").read_text().replace("0.75", "7"))
    library = build((EXAMPLE / "running_mean.c").read_text())
    with load(library, path) as model, pytest.raises(graphkiln.KilnError, match=r'"mean".*a decay'):
        model(X)


def test_the_op_is_unknown_without_its_plugin():
    with (
        graphkiln.load(EXAMPLE / "model.pbtxt") as model,
        pytest.raises(graphkiln.UnimplementedError, match="RunningMean"),
    ):
        model(X)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "output"),
        ("call->input(call, 1)", "input 1"),
        ("call->output(call, -1, 0, 0)", "output -1"),
        ("int64_t dims[] = {-3}; call->output(call, 0, 1, dims)", "-3"),
        ('call->attr(call, "rate")', "rate"),
        ('call->fail(call, 0, "gave up")', "gave up"),
    ],
)
def test_misuse_fails_only_the_run(build, body, message):
    with load(build(plugin(body))) as model:
        for _ in range(2):
            with pytest.raises(graphkiln.KilnError, match=f"RunningMean.*{message}"):
                model(X)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (plugin(version=2), "version 2 of the plugin interface"),
        ("int other;", "defines no kiln_plugin"),
        (plugin(name="Relu"), "already an op"),
        (plugin(args="x: float33 -> y: float32"), "float33"),
        (plugin("void missing(); missing()"), "undefined symbol: missing"),
    ],
)
def test_a_mismatched_plugin_stops_the_start(build, source, message):
    assert message in start_up_error(build(source))


def test_a_damaged_plugin_stops_the_start(build):
    library = build(plugin())
    library.write_bytes(library.read_bytes()[:5000])
    assert "truncated" in start_up_error(library)
    library.write_text("not a library\n" * 20)
    assert "invalid ELF header" in start_up_error(library)
