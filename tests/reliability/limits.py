"""Sends a daemon that has 2 GB input past each of its limits, and times the refusals.

Each case prepares its input, and returns what sends it and gives the error's text. The time
includes the sending.
"""

import argparse
import contextlib
import http.client
import struct
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path
from types import SimpleNamespace

import graphkiln
import graphs
import grpc
import harness
import numpy as np
import wire
from graphs import const, node, op
from wire import MASTER, field, pb

MEMORY = 2_000_000_000
MIB = 1 << 20
INT = "type: DT_INT32"
CASES = []


def case(expected, *flags, waits=0):
    """The error must say `expected`. A limit on time is allowed the seconds that it `waits`."""

    def add(prepare):
        CASES.append((prepare.__name__.replace("_", " "), prepare, expected, flags, waits))

    return add


def running(rig, graph, feeds=None, fetches="y"):
    return lambda: rig.client.run(graphkiln.Graph(graph), feeds or {}, fetches)


def registering(rig, graph):
    pieces = [field(1, graph[at : at + MIB]) for at in range(0, len(graph), MIB)]
    return lambda: rig.channel.stream_unary("/kiln.v1.Kiln/RegisterGraph")(iter(pieces))


def posting(rig, body, *headers, length=None):
    def post():
        with wire.http_socket(rig.daemon) as connection:
            connection.sendall(wire.post_head(length or len(body), *headers) + body)
            reply = http.client.HTTPResponse(connection)
            reply.begin()
            return reply.read().decode()

    return post


def scoring(rig, name, content, **options):
    model, rows = rig.folder / "linear.pbtxt", rig.folder / name
    model.write_text(graphs.linear())
    rows.write_bytes(content)
    jobs = rig.client.jobs
    return lambda: jobs.wait(jobs.submit(model, rows, rig.folder / "out", **options))


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record_head(length):
    head = struct.pack("<Q", length)
    return head + masked_crc(head)


def ints(name, *values):
    return const(name, list(values), [len(values)], "int32")


def filled(name, *shape):
    dims = f"{name}/dims"
    return ints(dims, *shape) + const(f"{name}/one", 1) + op(name, "Fill", dims, f"{name}/one")


def gzipped_zeros(mebibytes):
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
    trailer = struct.pack("<II", 0, mebibytes * MIB % 2**32)
    return head + block * (mebibytes - 1) + packer.flush()[:-8] + trailer


def endless_runs(rig, count):
    feed = {"name": "x", "tensor": wire.encode(np.float32(1))}
    run = pb.RunRequest(graph_def=graphs.ENDLESS.encode(), feeds=[feed], fetches=["never"])
    start = rig.channel.unary_stream("/kiln.v1.Kiln/Run")
    return [start(run.SerializeToString()) for _ in range(count)]


@case("--max-memory-bytes")
def tensors_together(rig):
    def store(name):
        handle = node(name, "VarHandleOp", dtype=graphs.FLOAT, shape="shape { unknown_rank: true }")
        fill = graphs.placeholder("k") + ints("dims", 200, MIB) + op("x", "Fill", "dims", "k")
        graph = handle + fill + node("set", "AssignVariableOp", name, "x", dtype=graphs.FLOAT)
        return rig.client.run(graphkiln.Graph(graph), {"k": 1}, [], targets=["set"])

    store("a")
    store("b")
    return lambda: store("c")


@case("--max-tensor-bytes")
def one_result(rig):
    return running(rig, filled("y", 300, MIB))


@case("--max-tensor-bytes")
def one_feed(rig):
    tensor = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 300 * MIB}]}}
    feed = {"name": "x", "tensor": tensor, "content_bytes": 1200 * MIB}
    start = {"graph_def": graphs.echo().encode(), "feeds": [feed], "fetches": ["y"]}
    requests = [pb.PipelineRequest(start=start).SerializeToString()]
    return lambda: str(list(rig.channel.stream_stream("/kiln.v1.Kiln/Pipeline")(iter(requests))))


@case("repeated bytes")
def a_repeated_value(rig):
    return running(rig, const("y", 1, [2000, MIB]))


@case("under 2 GiB")
def a_reply(rig):
    names = [f"y{i}" for i in range(9)]
    graph = filled("x", 64, MIB) + "".join(op(name, "Identity", "x") for name in names)
    request = pb.RunStepRequest(session_handle=wire.open_session(rig.channel, graph), fetch=names)
    return lambda: wire.call(rig.channel, MASTER + "RunStep", request)


@case("--max-message-bytes")
def an_http_body(rig):
    return posting(rig, b"", length=2**31)


@case("--max-message-bytes")
def an_inflated_http_body(rig):
    return posting(rig, gzipped_zeros(3000), "Content-Encoding: gzip")


@case("--max-message-bytes", "--max-message-bytes=64M")
def a_grpc_message(rig):
    request = field(15, bytes(65 * MIB))
    return lambda: wire.call(rig.channel, wire.PREDICT, request)


@case("--max-message-bytes")
def an_inflated_grpc_message(rig):
    return wire.calling_with_gzip(rig.daemon, wire.PREDICT, gzipped_zeros(3000))


@case("a third")
def a_message_that_hides_its_inflated_size(rig):
    return wire.calling_with_gzip(rig.daemon, wire.PREDICT, gzipped_zeros(3000)[:-4] + bytes(4))


@case("too long")
def an_inflated_health_check(rig):
    return wire.calling_with_gzip(rig.daemon, "/grpc.health.v1.Health/Check", gzipped_zeros(3000))


@case("--max-memory-bytes")
def the_parts_of_a_message(rig):
    request = field(2, field(1, b"x") + field(2, field(8, b"") * 40_000_000))
    return lambda: wire.call(rig.channel, wire.PREDICT, request)


@case("--max-memory-bytes")
def the_parts_of_a_text_graph(rig):
    return registering(rig, b"node{}" * 20_000_000)


@case("--max-memory-bytes")
def the_values_of_a_json_body(rig):
    return posting(rig, b'{"inputs": [' + b"[]," * 30_000_000 + b"[]]}")


@case("--max-memory-bytes")
def nodes(rig):
    """Memory is the tighter limit on them."""
    return registering(rig, field(1, field(1, b"n") + field(2, b"NoOp")) * 10_000_001)


@case("--max-nodes", "--max-nodes=100000")
def nodes_by_their_flag(rig):
    return registering(rig, field(1, field(1, b"n") + field(2, b"NoOp")) * 10_000_001)


@case("nodes")
def inlined_calls(rig):
    ends = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    functions = f'function {{ signature {{ name: "f0" {ends} }} ret {{ key: "y" value: "x" }} }}'
    for level in range(1, 30):
        body = node("a", f"f{level - 1}", "x") + node("b", f"f{level - 1}", "a:y:0")
        functions += f"""function {{ signature {{ name: "f{level}" {ends} }}
            {body.replace("node {", "node_def {")} ret {{ key: "y" value: "b:y:0" }} }}"""
    return running(rig, const("x", 1) + node("y", "f29", "x") + f"library {{ {functions} }}")


@case("nodes")
def the_arguments_of_a_function(rig):
    args = "".join(
        f'input_arg {{ name: "a{i}" type: DT_FLOAT number_attr: "N" }}' for i in range(200)
    )
    library = f'library {{ function {{ signature {{ name: "f" {args} }} }} }}'
    return running(rig, node("y", "f", N="i: 65536") + library)


@case("attributes")
def the_attributes_that_a_function_passes_on(rig):
    passed = dict.fromkeys(["a", "b", "c", "d", "message"], 'placeholder: "s"')
    body = op("a", "CheckNumerics", "b:output:0", **passed)
    ends = 'attr { name: "s" type: "string" } output_arg { name: "y" type: DT_FLOAT }'
    body = (body + const("b", 1)).replace("node {", "node_def {")
    library = f"""library {{ function {{ signature {{ name: "f" {ends} }} {body}
        ret {{ key: "y" value: "a:output:0" }} }} }}"""
    return running(rig, node("y", "f", s=f's: "{"a" * MIB}"') + library)


@case("--max-rank")
def rank(rig):
    return running(rig, const("y", 1, [1] * 65))


@case("--max-nesting")
def nested_json(rig):
    return posting(rig, b"[" * MIB)


@case("--max-nesting")
def a_nested_graph(rig):
    attr = b""
    for _ in range(1000):
        attr = field(1, b"f") + field(2, field(10, field(2, attr)))
    return registering(rig, field(1, field(1, b"n") + field(2, b"NoOp") + field(5, attr)))


@case("too deep")
def a_nested_text_graph(rig):
    return registering(rig, b"node { " + b"attr { value { func { " * 100_000)


@case("--max-sessions")
def sessions(rig):
    for _ in range(1024):
        wire.open_session(rig.channel, graphs.echo())
    return lambda: wire.open_session(rig.channel, graphs.echo())


@case("callables")
def callables(rig):
    handle = wire.open_session(rig.channel, graphs.echo())
    request = pb.MakeCallableRequest(session_handle=handle, options={"feed": ["x"], "fetch": ["y"]})
    for _ in range(4096):
        wire.call(rig.channel, MASTER + "MakeCallable", request)
    return lambda: wire.call(rig.channel, MASTER + "MakeCallable", request)


@case("fewer tensors")
def descriptions(rig):
    shape = "shape {" + "dim { size: 1 }" * 64 + "}"
    graph = node("x", "Placeholder", dtype=INT, shape=shape)
    info = pb.GraphInfo.FromString(registering(rig, graph.encode())())
    request = pb.DescribeTensorsRequest(graph_id=info.graph_id, names=["x"] * 1_000_000)
    return lambda: wire.call(rig.channel, "/kiln.v1.Kiln/DescribeTensors", request)


def stepping(rig, graph, **request):
    request = pb.RunStepRequest(session_handle=wire.open_session(rig.channel, graph), **request)
    return lambda: wire.call(rig.channel, MASTER + "RunStep", request)


@case("--max-memory-bytes")
def the_same_strings_fetched_often(rig):
    strings = f'tensor_shape {{ dim {{ size: 1000 }} }} string_val: "{"a" * 1000}"'
    value = f"tensor {{ dtype: DT_STRING {strings} }}"
    graph = node("c", "Const", dtype="type: DT_STRING", value=value)
    return stepping(rig, graph, fetch=["c"] * 1900)


@case("--max-memory-bytes")
def fetches(rig):
    return stepping(rig, const("c", 1), fetch=["c"] * 1_000_000)


@case("metadata")
def the_names_in_a_trace(rig):
    count, ends = (
        2500,
        'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }',
    )
    body = node("s", "AddN", *["x"] * count, T=graphs.FLOAT, N=f"i: {count}").replace(
        "node", "node_def", 1
    )
    function = f'signature {{ name: "f" {ends} }} {body} ret {{ key: "y" value: "s:sum:0" }}'
    graph = (
        const("c" * MIB, 1) + node("y", "f", "c" * MIB) + f"library {{ function {{ {function} }} }}"
    )
    return stepping(rig, graph, fetch=["y"], options={"trace_level": 3})


@case("nothing reads")
def the_outputs_of_a_model(rig):
    model = rig.folder / "wide.pbtxt"
    model.write_text(
        const("c", 1) + node("u" * 100_000, "Unpack", "c", T=graphs.FLOAT, num="i: 12000")
    )
    return lambda: rig.client.load(model)


@case("placement patterns")
def a_placement_pattern(rig):
    graph = graphkiln.Graph(const("y", 1) + node("a" * 200_000, "NoOp"))
    return lambda: rig.client.run(graph, {}, "y", place={"*" + "a" * 100_000 + "b": "Device0"})


@case("at most 1048576")
def the_batch_of_a_model(rig):
    model = rig.folder / "wide.pbtxt"
    x = node("x", "Placeholder", dtype=INT, shape=f"shape {{ dim {{ size: {1 << 31} }} }}")
    model.write_text(x + node("y", "Neg", "x", T=INT))
    (rows := rig.folder / "rows.csv").write_text("x\n1\n")
    return lambda: rig.client.jobs.submit(model, rows, rig.folder / "out")


@case("--max-queue")
def the_queue(rig):
    rig.held = endless_runs(rig, 512)
    harness.wait_until(lambda: "kiln_queue_length 512" in rig.daemon.curl("/metrics").text)
    return posting(rig, b'{"inputs": [1]}')


@case("--max-calls")
def calls(rig):
    start = rig.channel.stream_stream("/kiln.v1.Kiln/Pipeline")
    rig.held = [start(iter(threading.Event().wait, True)) for _ in range(1024)]
    harness.wait_until(lambda: wire.usage(rig.daemon)["threads"] > 1024)
    return lambda: wire.call(rig.channel, MASTER + "ListDevices", b"")


@case("closed connection", "--max-stall-seconds=1", waits=1)
def a_stalled_upload(rig):
    return posting(rig, b"{", length=100)


@case("--max-compile-seconds", "--max-compile-seconds=1", waits=1)
def compiling(rig):
    kinds = np.random.default_rng(1).choice(["Sin", "Exp", "Tanh", "Erf", "Log"], 20_000)
    graph = "".join(op(f"n{i + 1}", kind, f"n{i}") for i, kind in enumerate(kinds))
    graph = graphkiln.Graph(graphs.placeholder("n0") + graph)
    rig.client.run(graph, {"n0": 1}, "n1")
    return lambda: rig.client.run(graph, {"n0": np.ones(999)}, f"n{len(kinds)}")


@case("operations")
def computing_a_shape(rig):
    product = filled("a", 1000, 1000) + op("b", "MatMul", "a", "a") + ints("axes", 0, 1)
    size = op("c", "Min", "b", "axes") + node("n", "Cast", "c", SrcT=graphs.FLOAT, DstT=INT)
    zero = const("zero", 0, dtype="int32") + const("one", 1, dtype="int32")
    return running(rig, product + size + zero + node("y", "Range", "zero", "n", "one"))


@case("strings of one result")
def strings(rig):
    graph = const("s", "a" * 10_000, [1], "string") + ints("n", MIB)
    return running(rig, graph + node("y", "Tile", "s", "n", T="type: DT_STRING"))


@case("16777216")
def a_list(rig):
    types = {"element_dtype": graphs.FLOAT, "shape_type": INT}
    graph = ints("shape", 1) + const("n", 2**24 + 1, dtype="int32")
    graph += node("list", "TensorListReserve", "shape", "n", **types)
    return running(rig, graph + node("y", "TensorListLength", "list"))


@case("4194304")
def a_resize(rig):
    graph = filled("x", 1, 1, 1, 1) + ints("size", 1, 2**22 + 1)
    return running(rig, graph + op("y", "ResizeBilinear", "x", "size"))


@case("4194304")
def a_fourier_transform(rig):
    return running(rig, filled("x", 2**22 + 2) + ints("n", 2**22 + 2) + node("y", "RFFT", "x", "n"))


@case("limit of 64")
def a_sparse_rank(rig):
    int64 = {"SrcT": INT, "DstT": "type: DT_INT64"}
    graph = const("i", 0, [1, 65], "int32") + ints("s", *[1] * 65) + const("v", 1, [1])
    graph += node("indices", "Cast", "i", **int64) + node("shape", "Cast", "s", **int64)
    return running(rig, graph + op("y", "SparseReorder", "indices", "v", "shape"))


@case("1024")
def mel_bands(rig):
    graph = filled("x", 1, 1, 513) + const("rate", 16_000, dtype="int32")
    return running(rig, graph + node("y", "Mfcc", "x", "rate", filterbank_channel_count="i: 1025"))


@case("matri")
def a_decomposition(rig):
    return running(rig, filled("x", 4097, 4097) + op("y", "MatrixInverse", "x"))


@case("pixels")
def an_image(rig):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT")
    return running(rig, graphs.placeholder("x", "string") + node("y", "DecodePng", "x"), {"x": png})


@case("64 MiB")
def a_row(rig):
    return scoring(rig, "x.csv", b"x\n" + b"1" * (65 * MIB))


@case("columns")
def csv_columns(rig):
    return scoring(rig, "x.csv", b"x" + b",a" * MIB + b"\n1\n")


@case("over the limit of 268435456")
def a_record(rig):
    return scoring(rig, "x.tfrecord", record_head(256 * MIB + 1))


@case("batch")
def a_batch(rig):
    return scoring(rig, "x.csv", b"x\n1\n", batch_size=MIB + 1)


@case("over 1000 requests")
def a_warm_up_file(rig):
    base = rig.folder.with_name("m")
    inputs = {"x": wire.encode(np.float32([1]))}
    log = pb.PredictionLog(predict_log={"request": {"inputs": inputs}}).SerializeToString()
    extras = harness.publish(base / "warm", 1, harness.scale(2)) / "assets.extra"
    extras.mkdir()
    record = record_head(len(log)) + log + masked_crc(log)
    (extras / "tf_serving_warmup_requests").write_bytes(record * 1001)
    request = pb.ReloadConfigRequest()
    wire.text_format.Parse(harness.config(("m", base), ("warm", base / "warm")), request.config)
    return lambda: wire.call(rig.channel, wire.RELOAD, request)


@case("deep")
def a_nested_row(rig):
    return scoring(rig, "x.jsonl", b'{"x": ' + b"[" * MIB + b"]" * MIB + b"}\n")


@contextlib.contextmanager
def rigged(flags):
    with tempfile.TemporaryDirectory() as root:
        daemon = wire.start(Path(root), harness.scale(2), f"--max-memory-bytes={MEMORY}", *flags)
        try:
            with graphkiln.Client(daemon.address) as client, wire.channel(daemon) as channel:
                yield SimpleNamespace(
                    daemon=daemon, client=client, channel=channel, folder=Path(root, "files")
                )
        finally:
            daemon.kill()


def is_refused(name, prepare, expected, flags, waits):
    with rigged(flags) as rig:
        send = prepare(rig)
        start = time.monotonic()
        try:
            answer = str(send())
        except (graphkiln.KilnError, grpc.RpcError, ConnectionError) as error:
            answer = str(error)
        seconds = time.monotonic() - start - waits
        for held in getattr(rig, "held", ()):
            held.cancel()
        harness.wait_until(lambda: rig.daemon.predict({"inputs": [1]}).status != 429)
        assert rig.daemon.predict({"inputs": [1]}).text == '{"outputs":[2.0]}', rig.daemon.log
        peak = wire.usage(rig.daemon)["peak MiB"]
    passed = expected in answer and seconds < 1 and peak * MIB < MEMORY
    print(
        f"{name:40} {seconds:6.3f} s {peak:5.0f} MiB", "" if passed else f"FAILED: {answer[:300]!r}"
    )
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", default="", help="of the names of the cases to run")
    part = parser.parse_args().part
    outcomes = [is_refused(*each) for each in CASES if part in each[0]]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
