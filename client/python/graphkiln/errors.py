"""One exception for each status code."""

from typing import ClassVar


class KilnError(Exception):
    """A failure, with its gRPC status code and the node at fault, if there is one."""

    code: ClassVar[int] = 2

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


class CancelledError(KilnError):
    code = 1


class InvalidArgumentError(KilnError, ValueError):
    code = 3


class DeadlineExceededError(KilnError, TimeoutError):
    code = 4


class NotFoundError(KilnError, LookupError):
    code = 5


class AlreadyExistsError(KilnError):
    code = 6


class PermissionDeniedError(KilnError):
    code = 7


class ResourceExhaustedError(KilnError):
    code = 8


class FailedPreconditionError(KilnError):
    code = 9


class AbortedError(KilnError):
    code = 10


class OutOfRangeError(KilnError):
    code = 11


class UnimplementedError(KilnError):
    code = 12


class InternalError(KilnError):
    code = 13


class UnavailableError(KilnError):
    """The daemon cannot be started or reached, or the connection broke."""

    code = 14


class DataLossError(KilnError):
    code = 15


class UnauthenticatedError(KilnError):
    """The daemon asks for a token, and this client has none that it knows."""

    code = 16


_BY_CODE = {kind.code: kind for kind in KilnError.__subclasses__()}


def from_status(code: int, message: str, node: str = "") -> KilnError:
    return _BY_CODE.get(code, KilnError)(message, node or None)
