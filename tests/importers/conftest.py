import os

import graphkiln
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112 gRPC reads it in lower case.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"


@pytest.fixture
def load(tmp_path):
    """Saves a model's bytes or text under a name, and loads that."""
    models = []

    def save_and_load(name, content, *flags, **options):
        path = tmp_path / f"{len(models)}-{name}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        models.append(graphkiln.load(path, flags=["--no-cache", *flags], **options))
        return models[-1]

    yield save_and_load
    for model in models:
        model.close()
