"""The messages of proto/*.proto, from the descriptors that scripts/python-protos writes.

Generated modules would tie the package to one major version of protobuf, and put their file names
in its global pool. These classes have a pool of their own.
"""

from importlib import resources
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

Message = Any

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("graphkiln").joinpath("protos.binpb").read_bytes()
).file
CLASSES: dict[str, Any] = message_factory.GetMessages(_FILES)

# By their short names, as in pb.RunRequest.
pb = SimpleNamespace(**{name.rpartition(".")[2]: kind for name, kind in CLASSES.items()})

# From "Kiln/Run" to the method's path on the wire and its MethodDescriptorProto.
METHODS: dict[str, tuple[str, Any]] = {
    f"{service.name}/{method.name}": (f"/{file.package}.{service.name}/{method.name}", method)
    for file in _FILES
    for service in file.service
    for method in service.method
}
