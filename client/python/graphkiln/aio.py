"""The client, for asyncio. That of the top-level package has the same methods, and blocks."""

import contextlib
import warnings
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Self, Unpack

from graphkiln import errors
from graphkiln._access import Access, Tls
from graphkiln._daemon import DaemonOptions, PrivateDaemon
from graphkiln._dtypes import Array
from graphkiln._jobs import Jobs, absolute
from graphkiln._protos import Message, pb
from graphkiln._runs import Remote, Run, Runner
from graphkiln._transport import AsyncioTransport, AsyncStream, Scope, Transport
from graphkiln._values import (
    Feeds,
    Graph,
    Names,
    Result,
    RunOptions,
    Signature,
    StrPath,
    TensorSpec,
    listed,
)

__all__ = ["AsyncStream", "Client", "Jobs", "Model", "load"]

DEFAULT_ADDRESS = "127.0.0.1:8470"
_UNLOAD_SECONDS = 5


class Client:
    """A daemon at "HOST:PORT" or "unix:PATH", for the tasks of one event loop.

    It connects on first use and after a break, waiting up to `connect_timeout` seconds. A run that
    changes nothing is repeated up to `max_retries` times if the break comes before any result.
    With `compress`, requests go with gzip, which pays only on a slow network. `token` goes
    with each call, and without `tls` it crosses the network as it is.
    """

    _new_transport: type[Transport] = AsyncioTransport

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        connect_timeout: float = 5,
        max_retries: int = 2,
        compress: bool = False,
        token: str | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._transport = self._new_transport(
            address, connect_timeout, compress, Access(token, tls)
        )
        self._max_retries = max_retries
        self._remotes: weakref.WeakKeyDictionary[Graph, Remote] = weakref.WeakKeyDictionary()
        self.jobs = Jobs(self._transport, max_retries)

    async def check_health(self, *, timeout: float | None = None) -> None:
        """Raises unless the daemon serves."""
        health = await self._transport.call("Health/Check", pb.HealthCheckRequest(), Scope(timeout))
        if health.status != health.SERVING:
            raise errors.UnavailableError(f"kilnd at {self._transport.address} is not serving")

    async def register(self, graph: Graph, *, timeout: float | None = None) -> None:
        """Uploads a graph now, which its first run would otherwise do."""
        await self._runner(graph).register(Scope(timeout))

    async def run(
        self, graph: Graph, feeds: Feeds, fetches: Names = (), **options: Unpack[RunOptions]
    ) -> dict[str, Array]:
        """The fetched values, by name."""
        return await self._runner(graph).run(_plain_run(feeds, fetches, options))

    def stream(
        self, graph: Graph, feeds: Feeds, fetches: Names, **options: Unpack[RunOptions]
    ) -> AsyncStream[Result]:
        """Each result as soon as it is computed."""
        return self._runner(graph).stream(_plain_run(feeds, fetches, options))

    async def gradients(
        self,
        graph: Graph,
        feeds: Feeds,
        ys: Names,
        xs: Names,
        *,
        weights: Feeds | None = None,
        **options: Unpack[RunOptions],
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """The values of `ys`, and the gradient of their sum for each tensor or variable of `xs`.

        With `weights`, the sum is that of the `ys` which it names, each times its weights.
        """
        run = _plain_run(feeds, ys, options)
        return await self._runner(graph).gradients(run, [(x, x) for x in listed(xs)], weights)

    async def load(
        self,
        path: StrPath,
        *,
        signature: str | None = None,
        tags: Names = (),
        timeout: float | None = None,
    ) -> "Model":
        """Has the daemon open a model of any format among its own files."""
        request = pb.LoadModelRequest(path=absolute(path), tags=listed(tags))
        info = await self._transport.call("Kiln/LoadModel", request, Scope(timeout))
        model = Model(self, info)
        try:
            model._choose(signature)
            for warning in info.warnings:
                warnings.warn(f"{path}: {warning}", RuntimeWarning, stacklevel=2)
        except Exception:
            await model.close()
            raise
        return model

    async def close(self) -> None:
        """Cancels the calls in progress."""
        await self._transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _runner(self, graph: Graph) -> Runner:
        remote = self._remotes.setdefault(graph, Remote(graph.id))
        return Runner(self._transport, remote, graph, self._max_retries)


def _plain_run(feeds: Feeds, fetches: Names, options: RunOptions) -> Run:
    return Run(
        [(name, name, value) for name, value in feeds.items()],
        [(name, name) for name in listed(fetches)],
        options,
    )


class Model:
    """A model on a daemon, from `load` or `Client.load`.

    A name is a key of its signature, or else a tensor of its graph.
    """

    def __init__(self, client: Client, info: Message) -> None:
        self._client = client
        self._remote = Remote(info.graph.graph_id, info.graph)
        self._runner = Runner(client._transport, self._remote, None, client._max_retries)
        self._daemon: PrivateDaemon | None = None
        self.signatures: Mapping[str, Signature] = {
            name: Signature._decode(info.signatures[name]) for name in sorted(info.signatures)
        }
        self.inputs: Mapping[str, TensorSpec] = {}
        self.outputs: Mapping[str, TensorSpec] = {}

    @property
    def pid(self) -> int | None:
        """The process id of its private daemon, if it has one."""
        return self._daemon.pid if self._daemon else None

    async def __call__(self, only: object = None, /, **feeds: object) -> dict[str, Array]:
        """All outputs. Inputs go by keyword or in a mapping; a lone one needs no name."""
        if isinstance(only, Mapping):
            feeds = {**only, **feeds}
        elif only is not None:
            unfed = [key for key in self.inputs if key not in feeds]
            wanted = [key for key in unfed if not self.inputs[key].has_default] or unfed
            if len(wanted) != 1:
                raise errors.InvalidArgumentError(f"name the inputs: {', '.join(self.inputs)}")
            feeds[wanted[0]] = only
        return await self.run(feeds)

    async def run(
        self, feeds: Feeds, fetches: Names | None = None, **options: Unpack[RunOptions]
    ) -> dict[str, Array]:
        """The fetched values by name: all outputs, if there are neither fetches nor targets."""
        return await self._runner.run(self._keyed_run(feeds, fetches, options))

    def stream(
        self, feeds: Feeds, fetches: Names | None = None, **options: Unpack[RunOptions]
    ) -> AsyncStream[Result]:
        """Each result as soon as it is computed."""
        return self._runner.stream(self._keyed_run(feeds, fetches, options))

    async def gradients(
        self,
        feeds: Feeds,
        ys: Names,
        xs: Names,
        *,
        weights: Feeds | None = None,
        **options: Unpack[RunOptions],
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """As `Client.gradients`."""
        sources = [(x, _tensor(x, self.inputs)) for x in listed(xs)]
        return await self._runner.gradients(self._keyed_run(feeds, ys, options), sources, weights)

    async def close(self) -> None:
        """Stops its private daemon, or has a shared one drop the model."""
        if self._daemon:
            await self._client.close()
            await self._client._transport.offload(self._daemon.close)
            return
        request = pb.GetGraphRequest(graph_id=self._remote.id)
        # Without a connection there is nothing to do. The daemon drops it when it needs the room.
        with contextlib.suppress(errors.KilnError):
            await self._client._transport.call("Kiln/UnloadModel", request, Scope(_UNLOAD_SECONDS))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _choose(self, name: str | None) -> None:
        if name is None:
            name = next(iter(self.signatures)) if len(self.signatures) == 1 else "serving_default"
        elif name not in self.signatures:
            offered = ", ".join(self.signatures) or "none"
            raise errors.NotFoundError(f'the model has no signature "{name}"; it has {offered}')
        if signature := self.signatures.get(name):
            self.inputs, self.outputs = signature.inputs, signature.outputs
        self._remote.dtypes.update((spec.name, spec.dtype) for spec in self.inputs.values())

    def _keyed_run(self, feeds: Feeds, fetches: Names | None, options: RunOptions) -> Run:
        fed = [(name, _tensor(name, self.inputs), value) for name, value in feeds.items()]
        taken = {tensor.removesuffix(":0") for _, tensor, _ in fed}
        for key, spec in self.inputs.items():
            if spec.default is not None and spec.name.removesuffix(":0") not in taken:
                fed.append((key, spec.name, spec.default))
        if fetches is None and not options.get("targets"):
            if not self.outputs:
                offered = ", ".join(self.signatures)
                raise errors.InvalidArgumentError(
                    "name the tensors to fetch"
                    + (f", or load the model with a signature among {offered}" if offered else "")
                )
            fetches = list(self.outputs)
        fetched = [(name, _tensor(name, self.outputs)) for name in listed(fetches or ())]
        return Run(fed, fetched, options)


def _tensor(name: str, keys: Mapping[str, TensorSpec]) -> str:
    return keys[name].name if name in keys else name


async def load(
    path: StrPath,
    *,
    signature: str | None = None,
    tags: Names = (),
    timeout: float | None = None,
    **options: Unpack[DaemonOptions],
) -> Model:
    """Loads a model of any format into a private daemon that ends with the model."""
    return await _load(Client, path, signature, tags, timeout, options)


async def _load(
    kind: type[Client],
    path: StrPath,
    signature: str | None,
    tags: Names,
    timeout: float | None,
    options: DaemonOptions,
) -> Model:
    path = Path(path).absolute()
    folder = path if path.is_dir() else path.parent
    if not folder.is_dir():
        raise errors.NotFoundError(f"{path}: there is no such file or folder")
    folders = {folder, folder if path.is_dir() else path.resolve().parent}
    daemon = PrivateDaemon([f"--allow-models={folder}" for folder in folders], options)
    client = kind(daemon.address, max_retries=0)
    client._transport.obituary = daemon.obituary
    try:
        await client._transport.offload(daemon.wait_until_serving)
        model = await client.load(path, signature=signature, tags=tags, timeout=timeout)
    except BaseException:
        daemon.close()
        await client.close()
        raise
    model._daemon = daemon
    return model
