"""Every service of a daemon with no client library between, and what /proc says of it."""

import itertools
import re
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import grpc
import harness
import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

ROOT = Path(__file__).resolve().parents[2]
MASTER = "/tensorflow.MasterService/"
PREDICT = "/tensorflow.serving.PredictionService/Predict"
RELOAD = "/tensorflow.serving.ModelService/HandleReloadConfigRequest"


def _messages():
    with tempfile.NamedTemporaryFile() as out:
        protos = ["proto/kiln.proto", "proto/master.proto", "proto/serving.proto"]
        flags = ["--include_imports", f"--descriptor_set_out={out.name}"]
        subprocess.run(["protoc", *flags, *protos], cwd=ROOT, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    classes = message_factory.GetMessages(files)
    return SimpleNamespace(**{name.rpartition(".")[2]: kind for name, kind in classes.items()})


pb = _messages()


def start(root, model, *flags):
    """It serves `model` from root/m, and runs jobs on root/files."""
    harness.publish(root / "m", 1, model)
    (root / "files").mkdir()
    flags += ("--model_name=m", f"--model_base_path={root}/m", f"--allow-models={root}/m")
    return harness.Daemon(
        *flags, f"--allow-files={root}/files", f"--state-dir={root}/state"
    ).started()


def channel(daemon):
    """With a connection of its own."""
    options = {
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.max_receive_message_length": -1,
    }
    return grpc.insecure_channel(daemon.address, list(options.items()))


def call(connection, path, request, reply=None, **options):
    body = request if isinstance(request, bytes) else request.SerializeToString()
    answer = connection.unary_unary(path)(body, **options)
    return reply.FromString(answer) if reply else answer


def calling_with_gzip(daemon, path, packed):
    """What sends a message that is compressed already, as no gRPC library will."""
    headers = ["content-type: application/grpc", "te: trailers", "grpc-encoding: gzip"]
    flags = ["--http2-prior-knowledge", "--include", *(f"-H{header}" for header in headers)]
    body = struct.pack(">BI", 1, len(packed)) + packed
    return lambda: harness.curl(f"http://{daemon.address}{path}", body, *flags).text


def open_session(connection, graph):
    request = pb.CreateSessionRequest(config={"isolate_session_state": True})
    text_format.Parse(graph, request.graph_def)
    return call(
        connection, MASTER + "CreateSession", request, pb.CreateSessionResponse
    ).session_handle


def field(number, body):
    """The bytes of one length-delimited field."""
    length, head = len(body), bytearray([number << 3 | 2])
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + body


def encode(array):
    shape = {"dim": [{"size": size} for size in array.shape]}
    return pb.TensorProto(dtype="DT_FLOAT", tensor_shape=shape, tensor_content=array.tobytes())


def decode(tensor):
    values = np.frombuffer(tensor.tensor_content, np.float32) if tensor.tensor_content else None
    values = np.float32(tensor.float_val) if values is None else values
    return values.reshape([dim.size for dim in tensor.tensor_shape.dim])


def http_socket(daemon):
    return socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2])), timeout=60)


def post_head(length, *headers):
    lines = ["POST /v1/models/m:predict HTTP/1.1", "Host: x", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Http2(socket.socket):
    """Starts and cancels gRPC calls faster than a library can, and reads no reply."""

    DATA, HEADERS, RESET, SETTINGS = 0, 1, 3, 4

    def __init__(self, daemon):
        super().__init__()
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.connect(("127.0.0.1", int(daemon.address.rpartition(":")[2])))
        self.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + self.frame(self.SETTINGS, 0, 0))
        self.recv(1024)
        self.sendall(self.frame(self.SETTINGS, 1, 0))
        self.streams = itertools.count(1, 2)

    @staticmethod
    def frame(kind, flags, stream, body=b""):
        return len(body).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + body

    def call(self, path, times):
        """Each call has one empty message."""
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "kilnd"}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        head = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in fields.items()).encode()
        streams = list(itertools.islice(self.streams, times))
        parts = (self.HEADERS, 4, head), (self.DATA, 1, bytes(5))
        self.sendall(b"".join(self.frame(k, f, s, body) for s in streams for k, f, body in parts))
        return streams

    def cancel(self, streams):
        self.sendall(b"".join(self.frame(self.RESET, 0, s, (8).to_bytes(4)) for s in streams))


def usage(daemon):
    folder = Path(f"/proc/{daemon.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return {
        "MiB": int(status["RssAnon"]) / 1024,
        "peak MiB": int(status["VmHWM"]) / 1024,
        "threads": int(status["Threads"]),
        "descriptors": len(list((folder / "fd").iterdir())),
    }
