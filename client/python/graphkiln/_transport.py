"""gRPC calls, behind one interface for asyncio and for blocking code.

The client is written once, as coroutines. Over a BlockingTransport they never suspend, so `finish`
runs them with no event loop, on the caller's thread.
"""

import abc
import asyncio
import contextlib
import os
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, Generic, Self, TypeVar

import grpc

from graphkiln import errors
from graphkiln._access import Access
from graphkiln._protos import CLASSES, METHODS, Message, pb

T = TypeVar("T")

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # A web proxy named in the environment is not the way to a daemon.
    ("grpc.enable_http_proxy", 0),
    # gRPC would back off for up to two minutes, where a daemon restarts in a moment.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # A host that vanishes closes no socket, and a stream from it would wait for ever.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Otherwise a forked child's channel would share its parent's connection.
    ("grpc.use_local_subchannel_pool", 1),
]
_LONGEST_TIMEOUT = 1e9  # gRPC takes one that overflows its clock to have passed.


class ConnectionLostError(errors.UnavailableError):
    """The connection broke, and a new one may work."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("a blocking call was suspended")


class Scope:
    """The deadline and cancellation of one operation, which may take several calls."""

    def __init__(self, timeout: float | None) -> None:
        self._deadline = time.monotonic() + (_LONGEST_TIMEOUT if timeout is None else timeout)
        self._has_deadline = timeout is not None
        self._call: Any = None
        self.cancelled = False

    def remaining(self) -> float | None:
        if not self._has_deadline:
            return None
        return min(self._deadline - time.monotonic(), _LONGEST_TIMEOUT)

    def watch(self, call: Any) -> Any:
        self._call = call
        if self.cancelled:
            call.cancel()
        return call

    def cancel(self) -> None:
        self.cancelled = True
        if (call := self._call) is not None:
            call.cancel()

    def check(self) -> None:
        if self.cancelled:
            raise errors.CancelledError("the call was cancelled") from None


class AsyncStream(Generic[T]):
    """Items as they arrive. The call starts with the first that is asked for.

    A failure is raised in its turn, after the items before it. Leaving the `async with` block, or
    dropping the stream, stops the call.
    """

    def __init__(self, items: AsyncGenerator[T, None], scope: Scope) -> None:
        self._items = items
        self._scope = scope

    def cancel(self) -> None:
        """Stops the call. Reading then raises graphkiln.CancelledError."""
        self._scope.cancel()

    async def close(self) -> None:
        await self._items.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        self._scope.check()
        return await anext(self._items)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Transport(abc.ABC):
    """The connection to one daemon, made on first use and again after it is lost."""

    _grpc: Any  # The module whose channels it uses.

    def __init__(
        self, address: str, connect_timeout: float, compress: bool, access: Access
    ) -> None:
        self.address = address
        self._connect_timeout = connect_timeout
        self._compression = grpc.Compression.Gzip if compress else None
        self._access = access
        self._connected = False
        self._closed = False
        self._channel: Any = None
        self._methods: dict[str, Any] = {}
        self._pid = os.getpid()
        # Tells why the daemon is gone for good, if it is. It may wait for the given seconds.
        self.obituary: Callable[[float], str | None] = lambda _: None

    def _open_channel(self) -> Any:
        if credentials := self._access.credentials:
            return self._grpc.secure_channel(
                self.address, credentials, _CHANNEL_OPTIONS, self._compression
            )
        return self._grpc.insecure_channel(self.address, _CHANNEL_OPTIONS, self._compression)

    @abc.abstractmethod
    async def _close_channel(self) -> None: ...

    @abc.abstractmethod
    async def _invoke(self, method: Any, request: Any, scope: Scope, **options: Any) -> Message: ...

    @abc.abstractmethod
    async def _read(self, call: Any) -> Message | None: ...

    @abc.abstractmethod
    async def offload(self, work: Callable[[], None]) -> None:
        """Does work that blocks."""

    @property
    def is_inherited(self) -> bool:
        """Whether this is the copy in a forked child."""
        return self._pid != os.getpid()

    async def close(self) -> None:
        self._closed = True
        if self._channel is not None and not self.is_inherited:
            await self._close_channel()

    async def call(self, name: str, request: Any, scope: Scope) -> Message:
        """A method with one response. `request` is an iterator if the method takes a stream."""
        await self._connect(scope)
        try:
            return await self._invoke(self._method(name), request, scope, **self._options(scope))
        except grpc.RpcError as error:
            raise self._translate(error) from None

    async def stream(self, name: str, request: Any, scope: Scope) -> AsyncGenerator[Message, None]:
        await self._connect(scope)
        call = scope.watch(self._method(name)(request, **self._options(scope)))
        try:
            while (response := await self._read(call)) is not None:
                yield response
        except grpc.RpcError as error:
            raise self._translate(error) from None
        finally:
            if not self.is_inherited:
                call.cancel()

    def _options(self, scope: Scope) -> dict[str, Any]:
        return {"timeout": scope.remaining(), "metadata": self._access.metadata}

    async def _connect(self, scope: Scope) -> None:
        scope.check()
        if self._closed:
            raise errors.FailedPreconditionError("this client or model is closed")
        if self.is_inherited:
            raise errors.FailedPreconditionError(
                "a connection cannot cross a fork: make the client or load the model in the child"
            )
        if self._connected:
            return
        if obituary := self.obituary(0):
            raise errors.UnavailableError(obituary)
        remaining = scope.remaining()
        is_late = remaining is not None and remaining < self._connect_timeout
        try:
            await self._invoke(
                self._method("Health/Check"),
                pb.HealthCheckRequest(),
                scope,
                timeout=remaining if is_late else self._connect_timeout,
                wait_for_ready=True,
            )
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.DEADLINE_EXCEEDED:
                raise self._translate(error) from None
            kind = errors.DeadlineExceededError if is_late else errors.UnavailableError
            causes = ": it is down, has no TLS, or one side refuses the other's certificate"
            message = f"cannot connect to kilnd at {self.address}"
            raise kind(message + causes if self._access.credentials else message) from None
        self._connected = True

    def _method(self, name: str) -> Any:
        if name not in self._methods:
            self._channel = self._channel or self._open_channel()
            path, method = METHODS[name]
            takes = "stream" if method.client_streaming else "unary"
            gives = "stream" if method.server_streaming else "unary"
            self._methods[name] = getattr(self._channel, f"{takes}_{gives}")(
                path,
                request_serializer=CLASSES[method.input_type[1:]].SerializeToString,
                response_deserializer=CLASSES[method.output_type[1:]].FromString,
            )
        return self._methods[name]

    def _translate(self, error: Any) -> errors.KilnError:
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            return errors.from_status(error.code().value[0], error.details() or "")
        self._connected = False
        if obituary := self.obituary(1):
            return errors.UnavailableError(obituary)
        return ConnectionLostError(
            f"lost the connection to kilnd at {self.address}: {error.details()}"
        )


class BlockingTransport(Transport):
    _grpc = grpc

    def __init__(
        self, address: str, connect_timeout: float, compress: bool, access: Access
    ) -> None:
        super().__init__(address, connect_timeout, compress, access)
        self._channel = self._open_channel()  # Now, so that threads do not race to.

    async def _close_channel(self) -> None:
        self._channel.close()

    async def _invoke(self, method: Any, request: Any, scope: Scope, **options: Any) -> Message:
        call = scope.watch(method.future(request, **options))
        try:
            return call.result()
        except grpc.FutureCancelledError:
            raise errors.CancelledError("the call was cancelled") from None
        finally:
            call.cancel()  # After a KeyboardInterrupt, it is still running.

    async def _read(self, call: Any) -> Message | None:
        return next(call, None)

    async def offload(self, work: Callable[[], None]) -> None:
        work()


class AsyncioTransport(Transport):
    _grpc = grpc.aio

    async def _close_channel(self) -> None:
        await self._channel.close()

    async def _invoke(self, method: Any, request: Any, scope: Scope, **options: Any) -> Message:
        with _own_cancellation():
            return await scope.watch(method(request, **options))

    async def _read(self, call: Any) -> Message | None:
        with _own_cancellation():
            response = await call.read()
        return None if response is grpc.aio.EOF else response

    async def offload(self, work: Callable[[], None]) -> None:
        await asyncio.to_thread(work)


@contextlib.contextmanager
def _own_cancellation() -> Iterator[None]:
    """gRPC reports a cancelled call as if the task were cancelled, which would end that quietly."""
    try:
        yield
    except asyncio.CancelledError:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise errors.CancelledError("the call was cancelled") from None
