"""A client for kilnd, which runs TensorFlow graphs without TensorFlow.

with graphkiln.load("export/") as model:
    scores = model(image=images)["scores"]
"""

from graphkiln import aio
from graphkiln._access import Tls
from graphkiln._blocking import Client, Jobs, Model, Stream, load
from graphkiln._daemon import DaemonOptions
from graphkiln._values import (
    DeviceShare,
    Graph,
    JobOptions,
    JobRows,
    JobState,
    JobStatus,
    Result,
    RunOptions,
    Signature,
    TensorSpec,
)
from graphkiln.errors import (
    AbortedError,
    AlreadyExistsError,
    CancelledError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    KilnError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
    UnimplementedError,
)

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "CancelledError",
    "Client",
    "DaemonOptions",
    "DataLossError",
    "DeadlineExceededError",
    "DeviceShare",
    "FailedPreconditionError",
    "Graph",
    "InternalError",
    "InvalidArgumentError",
    "JobOptions",
    "JobRows",
    "JobState",
    "JobStatus",
    "Jobs",
    "KilnError",
    "Model",
    "NotFoundError",
    "OutOfRangeError",
    "PermissionDeniedError",
    "ResourceExhaustedError",
    "Result",
    "RunOptions",
    "Signature",
    "Stream",
    "TensorSpec",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
    "aio",
    "load",
]
