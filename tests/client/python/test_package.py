import contextlib
import dataclasses
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import graphkiln
import pytest
from conftest import ROOT
from graphkiln._daemon import find_kilnd
from graphkiln._protos import pb

PACKAGE = ROOT / "client/python"


def test_the_descriptors_are_current(tmp_path):
    subprocess.check_call([ROOT / "scripts/python-protos", tmp_path / "now"])
    is_current = (tmp_path / "now").read_bytes() == (
        PACKAGE / "graphkiln/protos.binpb"
    ).read_bytes()
    assert is_current, "run scripts/python-protos"


def test_the_job_types_have_every_field():
    def fields(message):
        return set(message.DESCRIPTOR.fields_by_name)

    paths = {"model", "inputs", "output"}
    assert fields(pb.JobSpec) == graphkiln.JobOptions.__optional_keys__ | paths
    status = {field.name for field in dataclasses.fields(graphkiln.JobStatus)}
    assert fields(pb.JobStatus) - {"spec"} == status - paths
    assert dict(pb.JobStatus.State.items()) == {s.name: s.value for s in graphkiln.JobState}


def test_the_version_is_the_daemons():
    version = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]["version"]
    assert re.search(rf"project\(.*VERSION {version}\b", (ROOT / "CMakeLists.txt").read_text())


def test_the_installed_package_needs_only_its_three_libraries(tmp_path, linear):
    buildapi = pytest.importorskip("flit_core.buildapi")
    with contextlib.chdir(PACKAGE):
        wheel = tmp_path / buildapi.build_wheel(str(tmp_path))
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    assert (tmp_path / "site/graphkiln/py.typed").exists()
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "ml_dtypes", "tensorflow", "pyarrow"]))
import graphkiln
print(graphkiln.__file__, graphkiln.load({str(linear)!r})([[1, 2, 3]])["score"])
"""
    environment = {"PYTHONPATH": tmp_path / "site", "PATH": Path(find_kilnd()).parent}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said == f"{tmp_path}/site/graphkiln/__init__.py [[321.]]\n"
