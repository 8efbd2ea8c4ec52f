import asyncio
import pickle
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graphkiln
import graphs
import numpy as np
import pytest
from graphkiln import Graph, aio
from graphkiln._daemon import find_kilnd
from graphs import op, placeholder

ECHO = Graph(graphs.echo())
ENDLESS = Graph(graphs.ENDLESS)
PRODUCT = Graph(
    placeholder("a") + placeholder("b") + op("ab", "Mul", "a", "b") + op("aa", "Square", "a")
)


def test_results_stream_before_the_run_ends(client):
    with client.stream(ENDLESS, {"x": 2}, ["never", "early"], place={"early": "Device1"}) as run:
        first = next(run)
        assert (first.name, first.value, first.device) == ("early", -2, "/device:CPU:1")


def test_both_sides_may_compress(start_daemon):
    x = np.arange(400_000, dtype=np.float32)
    with graphkiln.Client(start_daemon("--compress").address, compress=True) as client:
        np.testing.assert_array_equal(client.run(ECHO, {"x": x}, "y")["y"], x)


def test_another_thread_may_cancel(client):
    stream = client.stream(ENDLESS, {"x": 0}, ["never", "early"])
    next(stream)
    threading.Thread(target=stream.cancel).start()
    with pytest.raises(graphkiln.CancelledError):
        next(stream)


def test_a_deadline_stops_the_run(client):
    with pytest.raises(graphkiln.DeadlineExceededError):
        client.run(ENDLESS, {"x": 0}, "never", timeout=0.05)
    assert client.run(ENDLESS, {"x": -0.25}, "never", timeout=float("inf")) == {"never": 1}


def test_errors_have_a_type_and_name_the_node(client):
    with pytest.raises(graphkiln.InvalidArgumentError, match="Mul") as caught:
        client.run(PRODUCT, {"a": [1, 2], "b": [1, 2, 3]}, "ab")
    assert pickle.loads(pickle.dumps(caught.value)).node == "ab"
    with pytest.raises(graphkiln.NotFoundError, match="typo"):
        client.run(ECHO, {"typo": 1.0}, "y")
    with pytest.raises(graphkiln.UnimplementedError) as caught:
        client.run(Graph(graphs.node("odd", "Mystery")), {}, "odd")
    assert caught.value.node == "odd"
    with pytest.raises(graphkiln.InvalidArgumentError):
        client.register(Graph(b"\xff\xff"))
    with pytest.raises(TypeError, match="timeot"):
        client.run(ECHO, {"x": 1}, "y", timeot=1)


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: client.run(ECHO, {"x": i}, "y")["y"], range(40))
        assert list(results) == list(range(40))


def test_a_large_graph_is_uploaded_in_pieces(client):
    graph = Graph(f"#{'.' * 5_000_000}\n" + graphs.echo())
    assert client.run(graph, {"x": 1}, "y") == {"y": 1}


def test_a_dropped_graph_is_registered_again(start_daemon):
    with graphkiln.Client(start_daemon("--max-graphs", 1).address) as client:
        for x in (1, np.ones(1 << 19), 1):
            assert client.run(ECHO, {"x": x}, "y")["y"].all()
            assert client.run(PRODUCT, {"a": 3}, "aa") == {"aa": 9}
        client.register(ECHO)
        assert client.run(PRODUCT, {"a": 2, "b": 3}, "ab") == {"ab": 6}


def test_a_client_outlives_its_daemon(start_daemon):
    daemon = start_daemon()
    with graphkiln.Client(daemon.address) as client:
        stream = client.stream(ENDLESS, {"x": 0}, ["never", "early"])
        next(stream)
        daemon.kill()
        with pytest.raises(graphkiln.UnavailableError, match="lost the connection"):
            next(stream)
        with pytest.raises(graphkiln.DeadlineExceededError, match="cannot connect"):
            client.check_health(timeout=0.05)
        daemon.start()
        assert client.run(ENDLESS, {"x": -1}, "never") == {"never": 1}


@pytest.mark.parametrize("is_stateless", [True, False])
def test_only_a_stateless_run_is_repeated(start_daemon, is_stateless):
    daemon = start_daemon()
    graph = Graph(graphs.echo() + ("" if is_stateless else graphs.variable("v")))
    with graphkiln.Client(daemon.address, connect_timeout=60) as client:
        client.run(graph, {"x": 1}, "y")
        daemon.kill()
        restart = threading.Timer(0.2, daemon.start)
        restart.start()
        if is_stateless:
            assert client.run(graph, {"x": 2}, "y") == {"y": 2}
        else:
            with pytest.raises(graphkiln.UnavailableError, match="lost the connection"):
                client.run(graph, {"x": 2}, "y")
        restart.join()


def test_an_absent_daemon_is_unavailable(tmp_path):
    client = graphkiln.Client(f"unix:{tmp_path}/none", connect_timeout=0.05)
    with pytest.raises(graphkiln.UnavailableError, match="cannot connect"):
        client.run(ECHO, {"x": 1}, "y")
    client.close()
    with pytest.raises(graphkiln.FailedPreconditionError, match="closed"):
        client.check_health()


def test_gradients(client):
    feeds = {"a": [2, 3], "b": [5, 7]}
    values, gradients = client.gradients(PRODUCT, feeds, ["ab", "aa"], ["a", "b"])
    assert {y: values[y].tolist() for y in values} == {"ab": [10, 21], "aa": [4, 9]}
    assert {x: gradients[x].tolist() for x in gradients} == {"a": [9, 13], "b": [2, 3]}
    _, gradients = client.gradients(PRODUCT, feeds, ["aa", "ab"], "a", weights={"ab": [1, -2]})
    assert gradients["a"].tolist() == [5, -14]
    with pytest.raises(graphkiln.NotFoundError, match="typo"):
        client.gradients(PRODUCT, feeds, "ab", "typo")
    with pytest.raises(graphkiln.InvalidArgumentError, match="expected a name, ys and xs"):
        client.gradients(PRODUCT, feeds, "ab", [])


def test_asyncio_runs_overlap_and_stop(daemon):
    async def main():
        async with aio.Client(daemon.address) as client:
            endless = asyncio.create_task(client.run(ENDLESS, {"x": 0}, "never"))
            xs = [np.full(size, 7.0) for size in (1, 10, 1 << 19)]
            results = await asyncio.gather(*(client.run(ECHO, {"x": x}, "y") for x in xs))
            assert all(np.array_equal(r["y"], x) for r, x in zip(results, xs, strict=True))
            endless.cancel()
            with pytest.raises(asyncio.CancelledError):
                await endless

            async with client.stream(ENDLESS, {"x": 0}, ["never", "early"]) as run:
                assert (await anext(run)).name == "early"
                asyncio.get_running_loop().call_soon(run.cancel)
                with pytest.raises(graphkiln.CancelledError):
                    await anext(run)
            with pytest.raises(graphkiln.DeadlineExceededError):
                await client.run(ENDLESS, {"x": 0}, "never", timeout=0.05)
            with pytest.raises(graphkiln.NotFoundError):
                await client.run(ECHO, {"x": xs[-1]}, "typo")

    asyncio.run(main())


def test_the_blocking_client_works_inside_an_event_loop(client):
    async def main():  # As in a notebook.
        return [result.value for result in client.stream(ECHO, {"x": 1}, "y")]

    assert asyncio.run(main()) == [1]


def test_the_cli_reaches_a_unix_socket(daemon, linear):
    kiln = Path(find_kilnd()).with_name("kiln")
    command = [kiln, "run", linear, "--server", daemon.address, "--feed", "x=[[1,2,3]]"]
    assert "321" in subprocess.check_output(command, text=True)


def test_a_daemon_takes_no_path_that_is_in_use(daemon, client, linear):
    for address, message in [
        (daemon.address, "the socket is taken"),
        (f"unix:{linear.name}", "another kind of file"),
        ("unix:missing/socket", "its folder is missing"),
        ("unix:" + "x" * 108, "1 to 107 bytes"),
    ]:
        command = [find_kilnd(), "--listen", address]
        refused = subprocess.run(command, cwd=linear.parent, capture_output=True, text=True)
        assert (refused.returncode, message in refused.stderr) == (1, True)
    client.check_health()
    assert linear.is_file()
