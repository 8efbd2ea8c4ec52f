"""A run, from its feeds to its results, with the registering and retrying that it may take."""

import contextlib
import dataclasses
from collections.abc import AsyncGenerator, Iterator

import numpy as np

from graphkiln import _dtypes, _tensors, errors
from graphkiln._dtypes import Array
from graphkiln._protos import Message, pb
from graphkiln._transport import AsyncStream, ConnectionLostError, Scope, Transport
from graphkiln._values import Feeds, Graph, Result, RunOptions, listed

CHUNK_BYTES = 1 << 20
_GRADIENTS = "graphkiln_gradients"  # The node that the daemon adds.
_MAX_UPLOADS = 3  # For one run. Other clients' graphs may push this one out each time.


@dataclasses.dataclass
class Run:
    """Each feed and fetch has the name that the user knows, and then its name in the graph."""

    feeds: list[tuple[str, str, object]]
    fetches: list[tuple[str, str]]
    options: RunOptions
    gradients: Message = None
    # The tensors whose dtypes some feeds share, where those are not in the graph themselves.
    typed_like: dict[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := self.options.keys() - RunOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")

    def differentiate(self, xs: list[tuple[str, str]], weights: Feeds | None) -> None:
        """Also fetches the gradients of the fetches so far, or of those that `weights` names."""
        ys = self.fetches
        if weights is not None:
            if unknown := weights.keys() - dict(ys).keys():
                raise errors.InvalidArgumentError(f'the weights "{unknown.pop()}" are for no y')
            ys = [(name, tensor) for name, tensor in ys if name in weights]
            for i, (name, tensor) in enumerate(ys):
                self.feeds.append((f"weights of {name}", f"{_GRADIENTS}/{i}", weights[name]))
                self.typed_like[f"{_GRADIENTS}/{i}"] = tensor
        self.gradients = pb.Gradients(
            name=_GRADIENTS,
            ys=[tensor for _, tensor in ys],
            xs=[tensor for _, tensor in xs],
            weighted=weights is not None,
        )
        self.fetches = self.fetches + [(x, f"{_GRADIENTS}:{i}") for i, (x, _) in enumerate(xs)]


@dataclasses.dataclass
class Remote:
    """What a client has learnt of one graph on its daemon."""

    id: str
    info: Message = None  # Its GraphInfo.
    dtypes: dict[str, str | None] = dataclasses.field(default_factory=dict)


class _UnknownGraphError(Exception):
    """The daemon does not hold the graph, and nothing ran."""


@dataclasses.dataclass
class Runner:
    transport: Transport
    remote: Remote
    graph: Graph | None  # None for a loaded model, which cannot be sent again.
    max_retries: int

    async def register(self, scope: Scope) -> None:
        if self.graph is None:
            # To load it again would hide the loss of its state, and its files may have changed.
            raise errors.NotFoundError(
                "the daemon no longer holds this model: it was closed, or the daemon was full or "
                "has restarted"
            ) from None
        try:
            request = pb.GetGraphRequest(graph_id=self.remote.id)
            self.remote.info = await self.transport.call("Kiln/GetGraph", request, scope)
        except errors.NotFoundError:
            pieces = (pb.RegisterGraphRequest(graph_def=c) for c in _chunks(self.graph.data))
            self.remote.info = await self.transport.call("Kiln/RegisterGraph", pieces, scope)

    async def collect(self, run: Run) -> list[Array]:
        """The values, in the order of the fetches."""
        scope = Scope(run.options.get("timeout"))
        values = {index: result.value async for index, result in self._results(run, scope)}
        return [values[index] for index in range(len(run.fetches))]

    async def run(self, run: Run) -> dict[str, Array]:
        return _by_name(run.fetches, await self.collect(run))

    async def gradients(
        self, run: Run, xs: list[tuple[str, str]], weights: Feeds | None
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        ys = run.fetches
        run.differentiate(xs, weights)
        values = await self.collect(run)
        return _by_name(ys, values[: len(ys)]), _by_name(xs, values[len(ys) :])

    def stream(self, run: Run) -> AsyncStream[Result]:
        scope = Scope(run.options.get("timeout"))

        async def results() -> AsyncGenerator[Result, None]:
            async with contextlib.aclosing(self._results(run, scope)) as indexed:
                async for _, result in indexed:
                    yield result

        return AsyncStream(results(), scope)

    async def _results(self, run: Run, scope: Scope) -> AsyncGenerator[tuple[int, Result], None]:
        uploads = retries = 0
        is_held = self.remote.info is not None
        while True:
            may_repeat = True
            try:
                if not is_held:
                    await self.register(scope)
                    is_held = True
                await self._learn_dtypes(run, scope)
                may_repeat = self.remote.info.stateless
                async with contextlib.aclosing(self._attempt(run, scope)) as results:
                    async for result in results:
                        may_repeat = False
                        yield result
                return
            except _UnknownGraphError:
                is_held = False
                uploads += 1
                if uploads > _MAX_UPLOADS:
                    raise errors.ResourceExhaustedError(
                        "the daemon keeps dropping the graph: raise its --max-graphs"
                    ) from None
            except ConnectionLostError:
                retries += 1
                if not may_repeat or retries > self.max_retries:
                    raise

    async def _learn_dtypes(self, run: Run, scope: Scope) -> None:
        tensors = {run.typed_like.get(tensor, tensor) for _, tensor, _ in run.feeds}
        if names := tensors - self.remote.dtypes.keys():
            request = pb.DescribeTensorsRequest(graph_id=self.remote.id, names=names)
            try:
                response = await self.transport.call("Kiln/DescribeTensors", request, scope)
            except errors.NotFoundError:
                raise _UnknownGraphError from None
            for spec in response.tensors:
                self.remote.dtypes[spec.name] = _dtypes.NAMES.get(spec.dtype)

    def _encode(self, run: Run) -> tuple[Message, list[memoryview]]:
        """A RunRequest, and the content of the feeds that do not fit in it."""
        request = pb.RunRequest(
            graph_id=self.remote.id,
            fetches=[tensor for _, tensor in run.fetches],
            targets=listed(run.options.get("targets", ())),
            soft_placement=run.options.get("soft_placement", self.graph is None),
            replicas=run.options.get("replicas", 1),
            gradients=run.gradients,
        )
        for pattern, device in run.options.get("place", {}).items():
            request.place.add(pattern=pattern, device=device)
        room = CHUNK_BYTES
        contents = []
        for name, tensor, value in run.feeds:
            feed = request.feeds.add(name=tensor)
            dtype = self.remote.dtypes[run.typed_like.get(tensor, tensor)]
            try:
                content = _tensors.encode(value, dtype, feed.tensor)
            except errors.InvalidArgumentError as error:
                node = tensor.partition(":")[0]
                raise errors.InvalidArgumentError(f'feed "{name}": {error}', node) from None
            if len(content) <= room:
                feed.tensor.tensor_content = bytes(content)
                room -= len(content)
            else:
                feed.content_bytes = len(content)
                contents.append(content)
        return request, contents

    async def _attempt(self, run: Run, scope: Scope) -> AsyncGenerator[tuple[int, Result], None]:
        request, contents = self._encode(run)
        if contents:
            responses = self.transport.stream("Kiln/Pipeline", _pipeline(request, contents), scope)
        else:
            responses = self.transport.stream("Kiln/Run", request, scope)
        async with contextlib.aclosing(responses):
            async for response in responses:
                if response.HasField("end"):
                    _check(response.end)
                    return
                if response.HasField("result"):
                    head = response.result
                    value = await _receive(head, responses)
                    name = run.fetches[head.index][0]
                    yield head.index, Result(name, value, head.device, head.cluster)
        raise errors.InternalError("the daemon ended the call before the run")


def _by_name(fetches: list[tuple[str, str]], values: list[Array]) -> dict[str, Array]:
    return {name: value for (name, _), value in zip(fetches, values, strict=True)}


def _chunks(content: bytes | memoryview) -> Iterator[bytes]:
    for start in range(0, len(content), CHUNK_BYTES):
        yield bytes(content[start : start + CHUNK_BYTES])


def _pipeline(request: Message, contents: list[memoryview]) -> Iterator[Message]:
    yield pb.PipelineRequest(start=request)
    for content in contents:
        for chunk in _chunks(content):
            yield pb.PipelineRequest(content=chunk)


def _check(end: Message) -> None:
    if end.unknown_graph:
        raise _UnknownGraphError
    if end.code != 0:
        raise errors.from_status(end.code, end.message, end.node)


async def _receive(head: Message, responses: AsyncGenerator[Message, None]) -> Array:
    if head.content_bytes == 0:
        return _tensors.decode(head.tensor)
    content = np.empty(head.content_bytes, np.uint8)
    filled = 0
    async for response in responses:
        if response.HasField("end"):
            _check(response.end)
        piece = response.content
        content.data[filled : filled + len(piece)] = piece
        filled += len(piece)
        if filled == len(content):
            return _tensors.decode(head.tensor, content)
    raise errors.InternalError("the daemon ended the call inside a result")
