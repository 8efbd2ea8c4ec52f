"""What the client takes and gives. Nothing here talks to a daemon."""

import dataclasses
import enum
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol, Self, TypedDict

from graphkiln import _dtypes, _tensors
from graphkiln._dtypes import Array
from graphkiln._protos import Message

StrPath = str | os.PathLike[str]
Names = str | Sequence[str]
Feeds = Mapping[str, object]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class _GraphDef(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


class Graph:
    """A GraphDef: binary, text, or TensorFlow's message. Any number of clients may share it."""

    def __init__(self, graph_def: bytes | str | _GraphDef) -> None:
        if isinstance(graph_def, str):
            graph_def = graph_def.encode()
        self.data = graph_def if isinstance(graph_def, bytes) else graph_def.SerializeToString()
        self.id = hashlib.sha256(self.data).hexdigest()

    @classmethod
    def read(cls, path: StrPath) -> Self:
        return cls(Path(path).read_bytes())


class RunOptions(TypedDict, total=False):
    targets: Names  # Nodes to run without fetching anything.
    place: Mapping[str, str]  # From a glob over node names to a device. The last match wins.
    soft_placement: bool  # Ignore those of the graph's own pins that cannot be obeyed.
    replicas: int  # So many devices each take a share of the feeds' rows.
    timeout: float | None  # In seconds, from the call to its last result.


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    name: str
    value: Array
    device: str
    cluster: int


@dataclasses.dataclass(frozen=True, eq=False)
class TensorSpec:
    name: str  # In the graph.
    dtype: str | None  # NumPy's name, "string" or "bfloat16". None, here and below, is unknown.
    shape: tuple[int | None, ...] | None
    has_default: bool
    default: Array | None  # None if it is the graph that has the default.

    @classmethod
    def _decode(cls, spec: Message) -> Self:
        shape = tuple(dim.size if dim.size >= 0 else None for dim in spec.shape.dim)
        return cls(
            spec.name,
            _dtypes.NAMES.get(spec.dtype),
            None if spec.shape.unknown_rank else shape,
            spec.has_default,
            _tensors.decode(spec.default_value) if spec.HasField("default_value") else None,
        )


@dataclasses.dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]

    @classmethod
    def _decode(cls, signature: Message) -> Self:
        inputs, outputs = (
            {key: TensorSpec._decode(specs[key]) for key in sorted(specs)}
            for specs in (signature.inputs, signature.outputs)
        )
        return cls(inputs, outputs)


class JobOptions(TypedDict, total=False):
    """The optional fields of JobSpec, which proto/job.proto describes."""

    tags: Names
    signature: str
    fetches: Names
    input_format: Literal["npy", "npz", "tfrecord", "csv", "jsonl", "images"]
    bind: Mapping[str, str]
    encoding: str
    separator: str
    decimal: Literal[".", ","]
    image: Mapping[str, str]
    skip_bad_rows: bool
    output_format: Literal["npy", "tfrecord", "csv", "jsonl"]
    verbatim: bool
    batch_size: int
    part_rows: int
    devices: Names


class JobState(enum.Enum):
    STATE_UNSPECIFIED = 0
    QUEUED = 1
    RUNNING = 2
    PAUSED = 3
    SUCCEEDED = 4
    FAILED = 5
    CANCELLED = 6

    @classmethod
    def _missing_(cls, value: object) -> "JobState":
        return cls.STATE_UNSPECIFIED  # From a later daemon.


@dataclasses.dataclass(frozen=True)
class DeviceShare:
    device: str
    rows: int
    error: str


@dataclasses.dataclass(frozen=True)
class JobStatus:
    """As proto/job.proto describes it."""

    id: str
    model: str
    inputs: tuple[str, ...]
    output: str
    state: JobState
    code: int
    message: str
    batch_size: int
    rows: int
    durable_rows: int
    reused_rows: int
    rejected_rows: int
    escaped_cells: int
    parts: int
    fraction: float
    rows_per_second: float
    seconds_left: float | None
    devices: tuple[DeviceShare, ...]
    bottleneck: str
    submitted_unix_ms: int

    @classmethod
    def _decode(cls, status: Message) -> Self:
        fields = {field.name: getattr(status, field.name, 0) for field in dataclasses.fields(cls)}
        fields.update(
            model=status.spec.model,
            inputs=tuple(status.spec.inputs),
            output=status.spec.output,
            state=JobState(status.state),
            seconds_left=status.seconds_left if status.seconds_left >= 0 else None,
            devices=tuple(DeviceShare(d.device, d.rows, d.error) for d in status.devices),
        )
        return cls(**fields)  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True, eq=False)
class JobRows:
    offset: int  # Of the first row.
    count: int
    columns: Mapping[str, Array]
