import asyncio
import gc
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import graphkiln
import graphs
import pytest
from conftest import has_ended, wait_until
from graphkiln._daemon import find_kilnd


def socket_folder(model):
    return Path(model._inner._daemon.address.removeprefix("unix:")).parent


def test_a_saved_model_is_called_by_its_keys(saved_model):
    with graphkiln.load(saved_model) as model:
        assert list(model.signatures) == ["serving_default", "weight"]
        x, bias = model.inputs["in"], model.inputs["bias"]
        assert (x.name, x.dtype, x.shape, x.has_default) == ("x:0", "float32", (None,), False)
        assert (bias.shape, bias.has_default, bias.default) == ((), True, 100)
        assert model.outputs["out"].shape is None

        assert model([1, 2])["out"].tolist() == [103, 106]
        assert model([1], bias=5) == model({"in": [1], "b": 5}) == {"out": 8}
        assert model.run({"in": [2]}, ["product", "out"]) == {"product": 6, "out": 106}
        assert [result.name for result in model.stream({"in": [2]})] == ["out"]
        assert model.gradients({"in": [2]}, "out", ["in", "w"]) == ({"out": 106}, {"in": 3, "w": 2})


def test_a_signature_is_chosen_by_name(client, saved_model):
    assert client.load(saved_model, signature="weight", tags="serve")() == {"w": 3}
    with pytest.raises(graphkiln.NotFoundError, match="it has serving_default, weight"):
        client.load(saved_model, signature="typo")
    with pytest.raises(graphkiln.NotFoundError, match="no MetaGraph has the tags"):
        client.load(saved_model, tags=["train"])


def test_a_graph_def_offers_its_ends(linear, monkeypatch):
    monkeypatch.chdir(linear.parent)
    with graphkiln.load(linear.name) as model:
        assert (list(model.inputs), model.inputs["x"].shape) == (["x"], (None, 3))
        assert model([[1, 2, 3]]) == {"score": 321}


def test_a_meta_graph_needs_its_fetches_named(saved_model):
    (saved_model / "variables/variables.meta").write_text(graphs.SCALE_META_GRAPH)
    with graphkiln.load(saved_model / "variables/variables") as model:
        assert model.run({"x": 2, "b": 1}, "y") == {"y": 7}
        with pytest.raises(graphkiln.InvalidArgumentError, match="name the tensors to fetch"):
            model(x=2, b=1)
        with pytest.raises(graphkiln.InvalidArgumentError, match="name the inputs: b, x"):
            model(2)


def test_each_loaded_model_has_state_of_its_own(client, saved_model):
    first, second = client.load(saved_model), client.load(saved_model)
    assert first.run({"x": 5}, targets="assign") == {}
    assert (first([1]), second([1])) == ({"out": 105}, {"out": 103})
    first.close()
    with pytest.raises(graphkiln.NotFoundError, match="no longer holds this model"):
        first([1])
    assert second([1]) == {"out": 103}


def test_models_come_only_from_granted_folders(start_daemon, saved_model, linear, tmp_path):
    granted = tmp_path / "granted"
    (granted / "linked").mkdir(parents=True)
    (granted / "linked/saved_model.pbtxt").symlink_to(saved_model / "saved_model.pbtxt")
    (granted / "link.pbtxt").symlink_to(linear)
    (granted / "prefix.meta").symlink_to(linear)
    (granted / "scale.pbtxt").write_text(graphs.SCALE)
    (granted / "inner.meta").write_text(graphs.SCALE_META_GRAPH)
    (tmp_path / "outer.meta").symlink_to(granted / "inner.meta")
    with graphkiln.Client(start_daemon("--allow-models", granted).address) as client:
        for path in ["../model", "../none", "linked", "link.pbtxt", "prefix", "../outer.meta"]:
            with pytest.raises(graphkiln.PermissionDeniedError, match="--allow-models"):
                client.load(granted / path)
        model = client.load(granted / "scale.pbtxt")
        with pytest.raises(graphkiln.PermissionDeniedError, match="may not write"):
            model.run({"x": 1, "prefix": str(granted / "saved")}, targets="save")


def test_a_model_may_be_a_link(linear, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/latest").symlink_to(linear)
    assert graphkiln.load(tmp_path / "links/latest")([[1, 0, 0]]) == {"score": 1}


@pytest.mark.parametrize("ending", ["close", "collect"])
def test_a_private_daemon_ends_with_its_model(linear, ending):
    model = graphkiln.load(linear)
    pid, folder = model.pid, socket_folder(model)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    if ending == "close":
        model.close()
        model.close()
        with pytest.raises(graphkiln.FailedPreconditionError, match="closed"):
            model([[1, 2, 3]])
    else:
        del model
        gc.collect()
    assert has_ended(pid)
    assert not folder.exists()


@pytest.fixture
def default_fork_support(monkeypatch):
    monkeypatch.delenv("GRPC_ENABLE_FORK_SUPPORT")


@pytest.mark.usefixtures("default_fork_support")
@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "os.kill(os.getpid(), 9)",
        "os.fork() and os.kill(os.getpid(), 9); sys.stdin.read()",  # The child lives on.
    ],
)
def test_a_private_daemon_ends_with_its_process(linear, ending):
    script = (
        f"import graphkiln, os, sys; model = graphkiln.load({str(linear)!r});"
        f"print(model.pid, model._inner._daemon.address, flush=True); {ending}"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe) as parent:
        pid, address = parent.stdout.readline().decode().split()
        wait_until(lambda: has_ended(pid))
    assert not Path(address.removeprefix("unix:")).parent.exists()


@pytest.mark.usefixtures("default_fork_support")
def test_a_forked_child_leaves_its_parents_model_alone(linear):
    script = f"""
import graphkiln, os, sys
model = graphkiln.load({str(linear)!r})
model([[1, 2, 3]])
if os.fork() == 0:
    try:
        model([[1, 2, 3]])
    except graphkiln.FailedPreconditionError as error:
        print(error)
    model.close()
    print(graphkiln.load({str(linear)!r})([[4, 5, 6]])["score"])
    sys.exit()
assert os.wait()[1] == 0
print(model([[1, 2, 3]])["score"])
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    refusal, *scores = said.splitlines()
    assert ("cannot cross a fork" in refusal, scores) == (True, ["[[654.]]", "[[321.]]"])


def test_the_death_of_a_private_daemon_is_reported(linear):
    with graphkiln.load(linear) as model:
        os.kill(model.pid, signal.SIGKILL)
        for _ in range(2):
            with pytest.raises(graphkiln.UnavailableError, match="kilnd died: Killed"):
                model([[1, 2, 3]])
    assert not socket_folder(model).exists()


def test_a_failure_to_start_says_why(linear, tmp_path):
    with pytest.raises(graphkiln.UnavailableError, match=r"(?s)status 1\. It wrote:.*abacus"):
        graphkiln.load(linear, flags=["--devices", "abacus"])
    for path in (tmp_path / "none.pb", tmp_path / "none/none.pb"):
        with pytest.raises(graphkiln.NotFoundError, match=r"none\.pb"):
            graphkiln.load(path)


def test_kilnd_is_found_by_argument_and_then_environment(linear, tmp_path, monkeypatch):
    kiln = Path(find_kilnd()).with_name("kiln")
    monkeypatch.setenv("KILND", str(tmp_path / "nothing"))
    with pytest.raises(graphkiln.NotFoundError, match="nothing"):
        graphkiln.load(linear)
    assert graphkiln.load(linear, kilnd=kiln, threads=1)([[1, 0, 0]]) == {"score": 1}


def test_a_long_temporary_folder_is_not_used(linear, tmp_path, monkeypatch):
    (folder := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert graphkiln.load(linear)([[1, 0, 0]]) == {"score": 1}


def test_asyncio_loads_too(saved_model):
    async def main():
        async with await graphkiln.aio.load(saved_model) as model:
            assert await asyncio.gather(model([1]), model([2])) == [{"out": 103}, {"out": 106}]
        assert has_ended(model.pid)

    asyncio.run(main())
