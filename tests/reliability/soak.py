"""Keeps one daemon busy in every way at once. Each answer is checked, and nothing may grow."""

import argparse
import contextlib
import http.client
import itertools
import json
import shutil
import statistics
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

import graphkiln
import graphs
import harness
import numpy as np
import wire
from numpy.testing import assert_allclose, assert_array_equal
from wire import MASTER, pb

# The caches are small, so that they are full and evicting long before the middle of the run.
FLAGS = ("--max-graphs=32", "--max-plans=16", "--max-idle-seconds=20", "--slow-ms=60000")
HEALTH, SERVING = "/grpc.health.v1.Health/", b"\x08\x01"
GROWTH = {"MiB": 1.05, "threads": 1.25, "descriptors": 1.25}


def scaling(version):
    """y = version * x, and k = version"""
    graph = harness.scale_graph(version) + harness.node("k2", "Div", "y", "x", T="DT_FLOAT")
    return harness.saved_model(graph, harness.signature({"x": "x"}, {"y": "y", "k": "k2"}))


def small_integers(random, *shape):
    """Their sums and products are exact."""
    return random.integers(1, 9, shape).astype(np.float32)


# Each activity is a generator that yields after each thing it has done and checked.


def new_shapes(daemon, random, _root):
    with graphkiln.Client(daemon.address) as client:
        while True:
            bias = int(random.integers(200))
            graph = graphkiln.Graph(
                graphs.placeholder("a")
                + graphs.placeholder("b")
                + graphs.const("bias", bias)
                + graphs.op("product", "MatMul", "a", "b", device="/device:CPU:1")
                + graphs.op("sum", "AddV2", "product", "bias")
                + graphs.op("odds", "Softmax", "sum", device="/device:CPU:0")
            )
            for _ in range(5):
                m, k, n = random.integers(1, 200, 3)
                a, b = small_integers(random, m, k), small_integers(random, k, n)
                results = client.run(graph, {"a": a, "b": b}, ["sum", "odds"])
                assert_array_equal(results["sum"], a @ b + bias)
                odds = np.exp(results["sum"] - results["sum"].max(1, keepdims=True))
                assert_allclose(results["odds"], odds / odds.sum(1, keepdims=True), 1e-4, 1e-7)
                yield


def sessions(daemon, random, _root):
    for number in itertools.count():
        with wire.channel(daemon) as connection:
            handle = wire.open_session(connection, graphs.SCALE)
            w, x = small_integers(random), small_integers(random, random.integers(1, 3000))
            for step, feeds in (
                ({"target": ["assign"]}, {"x": w}),
                ({"fetch": ["y"]}, {"x": x, "b": x}),
            ):
                feed = [{"name": name, "tensor": wire.encode(v)} for name, v in feeds.items()]
                request = pb.RunStepRequest(session_handle=handle, feed=feed, **step)
                reply = wire.call(connection, MASTER + "RunStep", request, pb.RunStepResponse)
            assert_array_equal(wire.decode(reply.tensor[0].tensor), w * x + x)
            if number % 4:  # The rest are abandoned.
                request = pb.CloseSessionRequest(session_handle=handle)
                wire.call(connection, MASTER + "CloseSession", request)
        yield


def serving_grpc(daemon, random, _root):
    with wire.channel(daemon) as connection:
        while True:
            x = small_integers(random, random.integers(1, 5000))
            request = pb.PredictRequest(model_spec={"name": "m"}, inputs={"x": wire.encode(x)})
            compression = wire.grpc.Compression(random.integers(3))
            reply = wire.call(
                connection, wire.PREDICT, request, pb.PredictResponse, compression=compression
            )
            assert_array_equal(wire.decode(reply.outputs["y"]), reply.model_spec.version.value * x)
            yield


def serving_rest(daemon, random, _root):
    connection = http.client.HTTPConnection(daemon.url.removeprefix("http://"), timeout=60)
    newest = 1
    while True:
        x = small_integers(random, random.integers(1, 300))
        connection.request("POST", "/v1/models/m:predict", json.dumps({"inputs": x.tolist()}))
        outputs = json.load(connection.getresponse())["outputs"]
        assert outputs["k"][0] >= newest
        newest = outputs["k"][0]
        assert_array_equal(outputs["y"], newest * x)
        yield


def cancellations(daemon, _random, _root):
    graph = graphkiln.Graph(graphs.ENDLESS)
    with graphkiln.Client(daemon.address) as client:
        while True:
            with client.stream(graph, {"x": 3}, ["early", "never"]) as stream:
                assert next(stream).value == -3
            with contextlib.suppress(graphkiln.DeadlineExceededError):
                client.run(graph, {"x": 3}, "never", timeout=0.01)
                raise AssertionError("an endless loop ended")
            assert client.run(graph, {"x": -0.25}, "never")["never"] == 1
            yield


def dropped_connections(daemon, random, _root):
    feed = {"name": "x", "tensor": wire.encode(np.float32(1))}
    endless = pb.RunRequest(
        graph_def=graphs.ENDLESS.encode(), feeds=[feed], fetches=["early", "never"]
    )
    body = json.dumps({"inputs": [1] * 20_000}).encode()
    while True:
        with wire.channel(daemon) as connection:
            run = connection.unary_stream("/kiln.v1.Kiln/Run")(endless.SerializeToString())
            watch = connection.unary_stream(HEALTH + "Watch")(b"")
            assert next(run)
            assert next(watch)
        request = wire.post_head(len(body)) + body
        for cut in (random.integers(len(request)), len(request)):
            connection = wire.http_socket(daemon)
            connection.sendall(request[:cut])
            wire.reset(connection)
        yield


def probes(daemon, random, _root):
    """Each burst of watches is cancelled at about the time that it is answered."""
    with wire.channel(daemon) as connection:
        while True:
            with wire.Http2(daemon) as raw:
                for _ in range(20):
                    streams = raw.call(HEALTH + "Watch", times=random.integers(1, 30))
                    time.sleep(random.random() / 2000)
                    raw.cancel(streams)
            assert connection.unary_unary(HEALTH + "Check")(b"", timeout=60) == SERVING
            yield


def reloads(daemon, random, root):
    with graphkiln.Client(daemon.address) as client, wire.channel(daemon) as connection:
        for version in itertools.count(2):
            path = harness.publish(root / "m", version, scaling(version))
            if version % 2:
                request = pb.ReloadConfigRequest()
                wire.text_format.Parse(harness.config(("m", root / "m")), request.config)
                wire.call(connection, wire.RELOAD, request)
            harness.wait_until(lambda version=version: daemon.available() == {version})
            shutil.rmtree(root / "m" / str(version - 1))
            with client.load(path) as model:
                x = small_integers(random, 7)
                assert_array_equal(model(x)["y"], version * x)
            assert daemon.curl("/metrics").status == daemon.curl("/").status == 200
            yield


def jobs(daemon, random, root):
    folder = root / "files"
    (folder / "linear.pbtxt").write_text(graphs.linear())
    with graphkiln.Client(daemon.address) as client:
        for number in itertools.count():
            x = small_integers(random, 200_000, 3)
            rows, output = folder / "rows.csv", folder / f"scores{number}"
            np.savetxt(rows, x, "%d", ",", header="a,b,c", comments="")
            job = client.jobs.submit(folder / "linear.pbtxt", rows, output, bind={"x": "a,b,c"})
            if number % 2:
                client.jobs.cancel(job)
                if list(client.jobs.watch(job))[-1].state is not graphkiln.JobState.SUCCEEDED:
                    client.jobs.resume(job)
            client.jobs.wait(job)
            scores = [rows.columns["score"] for rows in client.jobs.results(job)]
            assert_array_equal(np.concatenate(scores).ravel(), x @ np.float32([1, 10, 100]))
            shutil.rmtree(output)
            yield


# With the seconds that each rests between turns.
ACTIVITIES = {
    new_shapes: 0.05,
    sessions: 0.1,
    serving_grpc: 0.02,
    serving_rest: 0.02,
    cancellations: 0.3,
    dropped_connections: 0.2,
    probes: 0.5,
    reloads: 2,
    jobs: 15,
}


def soak(daemon, root, seconds):
    """Returns the turns that each activity took, and the daemon's usage at each second."""
    turns, failed = Counter(), threading.Event()
    end = time.monotonic() + seconds

    def repeat(seed, activity):
        try:
            for _ in activity(daemon, np.random.default_rng(seed), root):
                turns[activity.__name__] += 1
                if failed.wait(ACTIVITIES[activity]) or time.monotonic() > end:
                    return
        except Exception:
            traceback.print_exc()
            failed.set()

    threads = [threading.Thread(target=repeat, args=each) for each in enumerate(ACTIVITIES)]
    for thread in threads:
        thread.start()
    samples = []
    while not failed.wait(1) and time.monotonic() < end:
        samples.append(wire.usage(daemon))
    for thread in threads:
        thread.join()
    if failed.is_set():
        sys.exit(daemon.log[-3000:])
    return turns, samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as root:
        daemon = wire.start(Path(root), scaling(1), *FLAGS)
        try:
            turns, samples = soak(daemon, Path(root), 60 * minutes)
            daemon.process.terminate()
            assert daemon.exit_status() == 0, daemon.log
        finally:
            daemon.kill()

    print("Checked:", ", ".join(f"{count} {name}" for name, count in sorted(turns.items())))
    grown = []
    for name, allowed in GROWTH.items():
        parts = np.array_split([sample[name] for sample in samples], 6)
        medians = [statistics.median(part) for part in parts]
        print(f"{name:12} in each sixth:", *(f"{median:6.1f}" for median in medians))
        grown += [name] * bool(medians[-1] > allowed * medians[2])
    sys.exit(f"these grew: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
