"""Measures one engine on one exported workload: engines.py ENGINE FOLDER THREADS SECONDS BIN.

Prints a JSON object. Times are in milliseconds and leave out importing the engine:
first_ms from model file to first result, median_ms and p99_ms once warm, and new_shape_ms, what
the first call at another batch size costs over a later one. error is relative to TensorFlow's
output.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]
Run = Callable[[Inputs], np.ndarray]
Load = Callable[[Path], Run]

TF_SERVER = """
import sys, tensorflow as tf
config = tf.compat.v1.ConfigProto(intra_op_parallelism_threads=int(sys.argv[2]))
tf.distribute.Server({"localhost": [sys.argv[1]]}, config=config).join()
"""


def tensor_names(inputs: Inputs) -> Inputs:
    return {f"{name}:0": x for name, x in inputs.items()}


def session(threads: int, target: str = "") -> Load:
    import tensorflow.compat.v1 as tf

    def load(folder: Path) -> Run:
        with tf.Graph().as_default():
            tf.import_graph_def(tf.GraphDef.FromString((folder / "model.pb").read_bytes()), name="")
            opened = tf.Session(target, config=tf.ConfigProto(intra_op_parallelism_threads=threads))
        return lambda inputs: opened.run("y:0", tensor_names(inputs))

    return load


def xla(threads: int) -> Load:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)

    def load(folder: Path) -> Run:
        graph = tf.compat.v1.GraphDef.FromString((folder / "model.pb").read_bytes())
        wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
        pruned = wrapped.prune(
            [f"{node.name}:0" for node in graph.node if node.op == "Placeholder"], "y:0"
        )
        compiled = tf.function(lambda *feeds: pruned(*feeds), jit_compile=True, autograph=False)
        return lambda inputs: compiled(*inputs.values()).numpy()

    return load


def tflite(threads: int) -> Load:
    from ai_edge_litert.interpreter import Interpreter

    def load(folder: Path) -> Run:
        interpreter = Interpreter(str(folder / "model.tflite"), num_threads=threads)
        interpreter.allocate_tensors()
        slots = {slot["name"]: slot["index"] for slot in interpreter.get_input_details()}
        output = interpreter.get_output_details()[0]["index"]

        def run(inputs: Inputs) -> np.ndarray:
            for name, x in inputs.items():
                interpreter.set_tensor(slots[name], x)
            interpreter.invoke()
            return np.asarray(interpreter.get_tensor(output))

        return run

    return load


def ort(threads: int) -> Load:
    import onnxruntime

    def load(folder: Path) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        opened = onnxruntime.InferenceSession(
            folder / "model.onnx", options, ["CPUExecutionProvider"]
        )
        names = {each.name.removesuffix(":0"): each.name for each in opened.get_inputs()}
        return lambda inputs: opened.run(None, {names[key]: x for key, x in inputs.items()})[0]

    return load


def openvino(threads: int) -> Load:
    import openvino as ov

    def load(folder: Path) -> Run:
        config = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_HYPER_THREADING": True,
        }
        requests: dict[int, Any] = {}

        def run(inputs: Inputs) -> np.ndarray:
            batch = len(next(iter(inputs.values())))
            if batch not in requests:  # OpenVINO is fastest with static shapes.
                core = ov.Core()
                model = core.read_model(str(folder / "model.pb"))
                model.reshape({name: list(x.shape) for name, x in tensor_names(inputs).items()})
                requests[batch] = core.compile_model(model, "CPU", config).create_infer_request()
            return np.asarray(requests[batch].infer(tensor_names(inputs), share_inputs=True)[0])

        return run

    return load


@contextmanager
def served(command: Callable[[str], list[str]]) -> Iterator[tuple[str, int]]:
    """Starts a server on a free loopback port; yields its target and process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(command(f"127.0.0.1:{port}"), stdout=sys.stderr) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            else:
                raise RuntimeError("the server exited before it listened")
            yield f"grpc://127.0.0.1:{port}", server.pid
        finally:
            server.kill()


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def peak_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def error(folder: Path, output: np.ndarray) -> float:
    expected = np.load(folder / "expected.npy")
    return (
        float(np.abs(output - expected).max() / np.abs(expected).max())
        if output.shape == expected.shape
        else np.inf
    )


def measure(
    load: Load, folder: Path, seconds: float, pid: int, resizable: bool
) -> dict[str, float]:
    inputs = dict(np.load(folder / "inputs.npz"))
    start = time.perf_counter()
    run = load(folder)
    run(inputs)
    result = {"first_ms": (time.perf_counter() - start) * 1e3, "error": error(folder, run(inputs))}
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds * 1e3:
        times.append(milliseconds(lambda: run(inputs)))
    result |= {
        "median_ms": np.median(times),
        "p99_ms": np.percentile(times, 99),
        "peak_mb": peak_megabytes(pid),
    }
    if resizable:
        longer = {name: np.concatenate([x, x[:1]]) for name, x in inputs.items()}
        first, *later = (milliseconds(lambda: run(longer)) for _ in range(4))
        result["new_shape_ms"] = max(0.0, first - float(np.median(later)))
    return result


def measure_kiln(
    kiln: Path, folder: Path, threads: int, seconds: float, scratch: Path
) -> dict[str, float]:
    command = [
        str(kiln),
        "bench",
        str(folder / "model.pb" if (folder / "model.pb").exists() else folder),
        "--fetch",
        "y:0",
        "--out",
        str(scratch / "out.npz"),
    ]
    for name, x in np.load(folder / "inputs.npz").items():
        np.save(scratch / f"{name}.npy", x)
        command += ["--feed", f"{name}={scratch / name}.npy"]
    command += ["--threads", str(threads), "--seconds", str(seconds), "--json"]
    peak = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(IndexError, OSError):  # It has just exited.
                peak = peak_megabytes(process.pid)
            time.sleep(0.1)
        result: dict[str, float] = json.loads(process.communicate()[0])
    return result | {"peak_mb": peak, "error": error(folder, np.load(scratch / "out.npz")["y:0"])}


def main(
    engine: str, folder: Path, threads: int, seconds: float, binaries: Path
) -> dict[str, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1" if engine == "tf_onednn" else "0"
    os.environ |= {
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENVINO_TELEMETRY_OPTOUT": "1",
    }  # Both report usage by default.
    servers: dict[str, Callable[[str], list[str]]] = {
        "tf_server": lambda address: [sys.executable, "-c", TF_SERVER, address, str(threads)],
        "kilnd": lambda address: [str(binaries / "kilnd"), "--listen", address],
    }
    libraries = {
        "tf": session,
        "tf_onednn": session,
        "xla": xla,
        "tflite": tflite,
        "ort": ort,
        "openvino": openvino,
    }
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if engine == "kiln":
            return measure_kiln(binaries / "kiln", folder, threads, seconds, scratch)
        if engine in servers:
            target, pid = stack.enter_context(served(servers[engine]))
            return measure(session(threads, target), folder, seconds, pid, resizable=True)
        return measure(
            libraries[engine](threads),
            folder,
            seconds,
            os.getpid(),
            resizable=engine != "tflite" and (folder / "model.pb").exists(),
        )


if __name__ == "__main__":
    print(
        json.dumps(
            main(
                sys.argv[1],
                Path(sys.argv[2]),
                int(sys.argv[3]),
                float(sys.argv[4]),
                Path(sys.argv[5]),
            )
        )
    )
