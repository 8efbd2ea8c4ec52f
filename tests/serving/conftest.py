import contextlib

import pytest
from harness import Daemon, publish, scale


@contextlib.contextmanager
def launcher():
    daemons = []

    def launch(*flags, **options):
        daemons.append(Daemon(*flags, **options))
        return daemons[-1]

    yield launch
    for daemon in daemons:
        daemon.kill()


@pytest.fixture
def launch():
    with launcher() as function:
        yield function


@pytest.fixture(scope="module")
def launch_for_module():
    with launcher() as function:
        yield function


@pytest.fixture
def base(tmp_path):
    """Of a model whose version 1 doubles."""
    publish(tmp_path / "m", 1, scale(2))
    return tmp_path / "m"


@pytest.fixture
def serve(launch, base):
    def start(*flags, **options):
        return launch("--model_name=m", f"--model_base_path={base}", *flags, **options).started()

    return start
