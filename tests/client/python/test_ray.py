import os
import signal
import subprocess
import sys
from pathlib import Path

import graphkiln
import graphs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
from conftest import ROOT, has_ended, wait_until
from graphkiln.ray import Predictor
from numpy.testing import assert_array_equal
from ray.cluster_utils import Cluster

ROWS = 4000
BIND = {"x": ["a", "b", "c"]}


def table(ids):
    ids = np.asarray(ids)
    return {"id": ids, "a": ids * 0.5, "b": ids % 7, "c": (ids % 3).astype(np.uint8)}


def scores(ids):
    rows = table(ids)
    return rows["a"] + 10 * rows["b"] + 100.0 * rows["c"]


@pytest.mark.parametrize("batch", [None, 1, 4])
def test_columns_are_bound_and_kept_at_any_batch_size(tmp_path, batch):
    (tmp_path / "model").write_text(graphs.linear(batch))
    result = Predictor(tmp_path / "model", bind=BIND, keep="id")(table(range(10)))
    assert list(result) == ["id", "score"]
    assert_array_equal(result["score"][:, 0], scores(result["id"]))


def test_an_input_takes_its_namesake_or_else_its_default(saved_model):
    result = Predictor(saved_model)({"in": np.array([[1], [2]]), "note": np.array(["a", "b"])})
    assert (list(result), result["out"].tolist()) == (["in", "note", "out"], [103, 106])


def test_a_wrong_column_or_output_is_named(linear):
    rows = table(range(2))
    for options, batch, message in [
        ({}, rows, 'the input "x": there is no column "x", only id, a, b, c'),
        ({"bind": BIND}, {**rows, "b": np.array([1, None])}, 'column "b": .* got None'),
        ({"bind": BIND}, {**rows, "score": rows["a"]}, "would replace a column"),
        ({"bind": BIND, "fetches": "w"}, rows, r'"w" has the shape \(3, 1\) for 2 rows'),
    ]:
        with pytest.raises(graphkiln.KilnError, match=message):
            Predictor(linear, **options)(batch)


def test_restarts_are_bounded(linear):
    predictor = Predictor(linear, bind=BIND, max_restarts=0)
    os.kill(predictor.model.pid, signal.SIGKILL)
    with pytest.raises(graphkiln.UnavailableError, match="Killed"):
        predictor(table(range(2)))


@pytest.fixture(scope="module")
def cluster():
    """Two nodes. Each has room for one actor of 2 CPUs, and one CPU is left to read and write."""
    # Even with the dashboard and usage statistics off, that server asks cloud metadata addresses.
    patch = pytest.MonkeyPatch()
    patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    cluster = Cluster()
    try:
        for cpus in (3, 2):
            cluster.add_node(
                num_cpus=cpus,
                num_gpus=1,
                node_ip_address="127.0.0.1",
                include_dashboard=False,
                object_store_memory=100 << 20,
            )
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
        patch.undo()


def blocks():
    return [pa.table(table(ids)) for ids in np.split(np.arange(ROWS), 20)]


def read_scored(folder):
    rows = pq.read_table(folder).sort_by("id").to_pydict()
    assert rows["id"] == list(range(ROWS))
    assert_array_equal(np.ravel(rows["score"]), scores(rows["id"]))
    return rows


def test_two_nodes_give_every_row_once_though_a_daemon_is_killed(cluster, linear, tmp_path):
    class Watched(Predictor):
        def __call__(self, batch):
            node = ray.get_runtime_context().get_node_id()
            # One quick actor must not take all the work.
            (tmp_path / f"node-{node}").touch()
            wait_until(lambda: len(list(tmp_path.glob("node-*"))) == 2)
            if ROWS - 1050 in batch["id"]:
                os.kill(self.model.pid, signal.SIGKILL)
            result = super().__call__(batch)
            flags = Path(f"/proc/{self.model.pid}/cmdline").read_text().split("\0")
            notes = {"node": node, "daemon": self.model.pid, "sized": "--threads=2" in flags}
            return result | {name: np.full(len(batch["id"]), notes[name]) for name in notes}

    ray.data.from_blocks(blocks()).map_batches(
        Watched,
        fn_constructor_args=[linear],
        fn_constructor_kwargs={"bind": BIND},
        compute=ray.data.ActorPoolStrategy(size=2),
        num_cpus=2,
        batch_size=100,
    ).write_parquet(str(tmp_path / "out"))

    rows = read_scored(tmp_path / "out")
    assert (len(set(rows["node"])), len(set(rows["daemon"])), all(rows["sized"])) == (2, 3, True)
    wait_until(lambda: all(map(has_ended, set(rows["daemon"]))))


def test_an_actor_refuses_a_gpu_that_it_cannot_use(cluster, linear):
    actor = ray.remote(num_gpus=1)(Predictor).remote(linear)
    with pytest.raises(ray.exceptions.ActorDiedError, match="kilnd has no GPU device"):
        ray.get(actor.__call__.remote({}))


def test_the_example_scores_parquet_files(cluster, linear, tmp_path):
    (parquet := tmp_path / "in").mkdir()
    for part, block in enumerate(blocks()):
        pq.write_table(block, parquet / f"{part}.parquet")
    example = [
        sys.executable,
        ROOT / "examples/score_parquet.py",
        linear,
        parquet,
        tmp_path / "out",
    ]
    flags = ["--bind", "x=a,b,c", "--keep", "id", "--actors", "1"]
    subprocess.check_call(example + flags, env={**os.environ, "RAY_ADDRESS": cluster.address})
    assert list(read_scored(tmp_path / "out")) == ["id", "score"]
