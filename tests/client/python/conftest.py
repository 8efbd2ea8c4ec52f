import os
import subprocess
import tempfile
import time
from pathlib import Path

import graphkiln
import graphs
import pytest
from graphkiln._daemon import find_kilnd

ROOT = Path(__file__).resolve().parents[3]
# For the processes that tests start.
os.environ["PYTHONPATH"] = os.pathsep.join(
    [str(ROOT / "client/python"), str(Path(__file__).parent)]
)
CACHE_HOME = tempfile.TemporaryDirectory(prefix="kiln-cache-")
os.environ["XDG_CACHE_HOME"] = CACHE_HOME.name

# Ray reads these when it is imported. The first keeps all of its servers on loopback.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
# Ray starts its servers with a preexec_fn. In such a child, gRPC's fork support restarts a poller
# whose descriptor is then closed, which now and then aborts the child before its exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


class Daemon:
    """A shared daemon that a test may kill, and start again at the same address."""

    def __init__(self, address, flags):
        self.address = address
        self._command = [find_kilnd(), "--private", "--listen", address, *map(str, flags)]
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        assert "listening on" in self.process.stderr.readline()

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture(scope="session")
def start_daemon():
    daemons = []
    with tempfile.TemporaryDirectory(dir="/tmp") as sockets:

        def start(*flags):
            daemons.append(Daemon(f"unix:{sockets}/{len(daemons)}", flags))
            return daemons[-1]

        yield start
        for daemon in daemons:
            if daemon.process.returncode is None:
                daemon.kill()


@pytest.fixture(scope="session")
def daemon(start_daemon, tmp_path_factory):
    return start_daemon("--allow-files", tmp_path_factory.getbasetemp())


@pytest.fixture
def client(daemon):
    with graphkiln.Client(daemon.address) as client:
        yield client


@pytest.fixture
def linear(tmp_path):
    path = tmp_path / "linear.pbtxt"
    path.write_text(graphs.linear())
    return path


@pytest.fixture
def saved_model(client, tmp_path):
    """out = 3 * in + bias, where bias is 100 by default."""
    folder = tmp_path / "model"
    (folder / "variables").mkdir(parents=True)
    feeds = {"x": 3, "prefix": str(folder / "variables/variables")}
    client.run(graphkiln.Graph(graphs.SCALE), feeds, targets="save")
    (folder / "saved_model.pbtxt").write_text(
        f"meta_graphs {{ {graphs.SCALE_META_GRAPH} {graphs.SCALE_SIGNATURES} }}"
    )
    return folder


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def wait_until(condition):
    """For what another process does in its own time."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
