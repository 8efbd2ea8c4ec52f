"""The classes of graphkiln.aio, over a transport that blocks."""

import functools
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from graphkiln import aio
from graphkiln._access import Tls
from graphkiln._daemon import DaemonOptions
from graphkiln._transport import AsyncStream, BlockingTransport, finish
from graphkiln._values import Names, Signature, StrPath, TensorSpec

P = ParamSpec("P")
T = TypeVar("T")


class Stream(Generic[T]):
    """Items as they arrive. The call starts with the first that is asked for.

    A failure is raised in its turn, after the items before it. Leaving the `with` block, or
    dropping the stream, stops the call.
    """

    def __init__(self, inner: AsyncStream[T]) -> None:
        self._inner = inner

    def cancel(self) -> None:
        """Stops the call, from any thread. Reading then raises graphkiln.CancelledError."""
        self._inner.cancel()

    def close(self) -> None:
        finish(self._inner.close())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return finish(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    __del__ = close


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._inner, *args, **kwargs))

    return call


def _streaming(
    method: Callable[Concatenate[Any, P], AsyncStream[T]],
) -> Callable[Concatenate[Any, P], Stream[T]]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Stream[T]:
        return Stream(method(self._inner, *args, **kwargs))

    return call


class _BlockingClient(aio.Client):
    _new_transport = BlockingTransport


class Jobs:
    """A daemon's durable batch jobs. A timeout or a cancelled stream leaves the job running."""

    def __init__(self, inner: aio.Jobs) -> None:
        self._inner = inner

    submit = _blocking(aio.Jobs.submit)
    list = _blocking(aio.Jobs.list)
    status = _blocking(aio.Jobs.status)
    cancel = _blocking(aio.Jobs.cancel)
    resume = _blocking(aio.Jobs.resume)
    watch = _streaming(aio.Jobs.watch)
    wait = _blocking(aio.Jobs.wait)
    results = _streaming(aio.Jobs.results)


class Model:
    """A model on a daemon, from `load` or `Client.load`. Thread-safe.

    A name is a key of its signature, or else a tensor of its graph.
    """

    def __init__(self, inner: aio.Model) -> None:
        self._inner = inner
        self.signatures: Mapping[str, Signature] = inner.signatures
        self.inputs: Mapping[str, TensorSpec] = inner.inputs
        self.outputs: Mapping[str, TensorSpec] = inner.outputs
        self.pid = inner.pid

    __call__ = _blocking(aio.Model.__call__)
    run = _blocking(aio.Model.run)
    stream = _streaming(aio.Model.stream)
    gradients = _blocking(aio.Model.gradients)
    close = _blocking(aio.Model.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """A daemon at "HOST:PORT" or "unix:PATH". Thread-safe.

    It connects on first use and after a break, waiting up to `connect_timeout` seconds. A run that
    changes nothing is repeated up to `max_retries` times if the break comes before any result.
    With `compress`, requests go with gzip, which pays only on a slow network. `token` goes
    with each call, and without `tls` it crosses the network as it is.
    """

    def __init__(
        self,
        address: str = aio.DEFAULT_ADDRESS,
        *,
        connect_timeout: float = 5,
        max_retries: int = 2,
        compress: bool = False,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._inner = _BlockingClient(
            address,
            connect_timeout=connect_timeout,
            max_retries=max_retries,
            compress=compress,
            token=token,
            tls=tls,
        )
        self.jobs = Jobs(self._inner.jobs)

    check_health = _blocking(aio.Client.check_health)
    register = _blocking(aio.Client.register)
    run = _blocking(aio.Client.run)
    stream = _streaming(aio.Client.stream)
    gradients = _blocking(aio.Client.gradients)
    close = _blocking(aio.Client.close)

    def load(
        self,
        path: StrPath,
        *,
        signature: str | None = None,
        tags: Names = (),
        timeout: float | None = None,
    ) -> Model:
        """Has the daemon open a model of any format among its own files."""
        loading = self._inner.load(path, signature=signature, tags=tags, timeout=timeout)
        return Model(finish(loading))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    path: StrPath,
    *,
    signature: str | None = None,
    tags: Names = (),
    timeout: float | None = None,
    **options: Unpack[DaemonOptions],
) -> Model:
    """Loads a model of any format into a private daemon that ends with the model."""
    return Model(finish(aio._load(_BlockingClient, path, signature, tags, timeout, options)))
