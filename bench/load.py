"""A kilnd that serves one workload, and gRPC load on it from nghttp2's h2load.

The load shares the daemon's cores, and h2load takes far less of them than a gRPC library would.
"""

import re
import subprocess
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np
import tensorflow as tf
from compare import TOLERANCE
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

PREDICT = "/tensorflow.serving.PredictionService/Predict"


class Workload:
    """An export of compare.py as a SavedModel, and a request for its first row."""

    def __init__(self, export: Path) -> None:
        model = SavedModel()
        meta = model.meta_graphs.add()
        meta.meta_info_def.tags.append("serve")
        meta.graph_def.ParseFromString((export / "model.pb").read_bytes())
        signature = meta.signature_def["serving_default"]
        signature.outputs["y"].name = "y:0"
        signature.outputs["y"].dtype = tf.float32.as_datatype_enum
        request = PredictRequest(model_spec={"name": "m"})
        for key, rows in np.load(export / "inputs.npz").items():
            request.inputs[key].CopyFrom(tf.make_tensor_proto(rows[:1]))
            declared = signature.inputs[key]
            declared.name, declared.dtype = f"{key}:0", request.inputs[key].dtype
            declared.tensor_shape.CopyFrom(tf.TensorShape([None, *rows.shape[1:]]).as_proto())
        self.saved_model: bytes = model.SerializeToString()
        self.request: bytes = request.SerializeToString()
        self.expected = np.load(export / "expected.npy")[:1]

    def publish(self, base: Path, version: int) -> None:
        (base / "staging").mkdir(parents=True)
        (base / "staging/saved_model.pb").write_bytes(self.saved_model)
        (base / "staging").rename(base / str(version))


@dataclass
class Outcome:
    """h2load cannot see a call's status, so the codes are from the daemon's metrics."""

    seconds: float
    codes: Counter[str]
    broken: int  # Calls that h2load saw reset or cut off.
    latencies_ms: np.ndarray

    @property
    def rate(self) -> float:
        return self.codes["OK"] / self.seconds

    def rate_within(self, deadline_ms: float) -> float:
        """A lower bound: it takes every late reply for one that was OK."""
        return self.rate - int(np.sum(self.latencies_ms > deadline_ms)) / self.seconds


class Server:
    def __init__(self, process: subprocess.Popen[str], workload: Workload, folder: Path) -> None:
        self.process, self.workload, self.folder = process, workload, folder
        self.url = self.await_line(r"status page at (\S+)/")
        self.address = self.await_line(r"listening on (\S+)")
        message = workload.request
        (folder / "body").write_bytes(b"\0" + len(message).to_bytes(4) + message)

    def await_line(self, pattern: str) -> str:
        assert self.process.stderr
        for line in self.process.stderr:
            if found := re.search(pattern, line):
                return found[1]
        raise SystemExit(f"kilnd ended before it logged {pattern}")

    def check_answer(self) -> None:
        with grpc.insecure_channel(self.address, [("grpc.enable_http_proxy", 0)]) as channel:
            reply = PredictResponse.FromString(channel.unary_unary(PREDICT)(self.workload.request))
        expected = self.workload.expected
        error = np.abs(tf.make_ndarray(reply.outputs["y"]) - expected).max()
        if not error <= TOLERANCE * np.abs(expected).max():
            raise SystemExit("the output is wrong")

    def codes(self) -> Counter[str]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = direct.open(f"{self.url}/metrics").read().decode()
        found = re.findall(r'kiln_requests_total\{code="(\w+)",method="Predict"\} (\S+)', text)
        return Counter({code: int(float(count)) for code, count in found})

    def resident_mib(self) -> float:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * 4096 / 2**20

    def load(self, clients: int, seconds: float, *flags: object) -> Outcome:
        """Each client has a connection, and by default calls again as soon as it has its answer."""
        log = self.folder / "latencies"
        log.unlink(missing_ok=True)
        command = ["h2load", f"--clients={clients}", f"--duration={seconds * 1000:.0f}ms", *flags]
        command += [f"--data={self.folder}/body", f"--log-file={log}"]
        command += ["--header=content-type: application/grpc", "--header=te: trailers"]
        before = self.codes()
        text = subprocess.check_output([*map(str, command), f"http://{self.address}{PREDICT}"])
        broken = sum(map(int, re.findall(rb"(\d+) failed", text)))
        return Outcome(seconds, self.codes() - before, broken, np.loadtxt(log, usecols=2) / 1000)


@contextmanager
def serve(kilnd: Path, workload: Workload, folder: Path, *flags: str) -> Iterator[Server]:
    """Its versions are in `folder`/m."""
    if not (folder / "m").exists():
        workload.publish(folder / "m", 1)
    command = [str(kilnd), "--listen=0", "--http=0", "--slow-ms=1e9", *flags]
    command += ["--model_name=m", f"--model_base_path={folder}/m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process, workload, folder)
            server.check_answer()
            yield server
        finally:
            process.kill()
