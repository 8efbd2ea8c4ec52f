"""The Jobs service."""

import contextlib
import os
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack

from graphkiln import _tensors, errors
from graphkiln._protos import Message, pb
from graphkiln._transport import AsyncStream, ConnectionLostError, Scope, Transport
from graphkiln._values import JobOptions, JobRows, JobState, JobStatus, StrPath, listed

T = TypeVar("T")
Job = str | JobStatus  # Its id, or any status of it.


def absolute(path: StrPath) -> str:
    return str(Path(path).absolute())


class Jobs:
    """A daemon's durable batch jobs. A timeout or a cancelled stream leaves the job running."""

    def __init__(self, transport: Transport, max_retries: int) -> None:
        self._max_retries = max_retries
        self._transport = transport

    async def submit(
        self,
        model: StrPath,
        inputs: StrPath | Sequence[StrPath],
        output: StrPath,
        *,
        timeout: float | None = None,
        **options: Unpack[JobOptions],
    ) -> JobStatus:
        """Starts a job, which then outlives a crash. To submit it again redoes only what changed.

        The daemon opens the paths. Relative ones are taken from this process's folder.
        """
        if unknown := options.keys() - JobOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        fields: dict[str, Any] = dict(options)
        for name in fields.keys() & {"tags", "fetches", "devices"}:
            fields[name] = listed(fields[name])
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        spec = pb.JobSpec(
            model=absolute(model), inputs=map(absolute, paths), output=absolute(output), **fields
        )
        return await self._status("Jobs/Submit", spec, timeout)

    async def list(self, *, timeout: float | None = None) -> Sequence[JobStatus]:
        """All jobs, oldest first."""
        response = await self._transport.call("Jobs/List", pb.ListJobsRequest(), Scope(timeout))
        return [JobStatus._decode(status) for status in response.jobs]

    async def status(self, job: Job, *, timeout: float | None = None) -> JobStatus:
        return await self._status("Jobs/Get", _ref(job), timeout)

    async def cancel(self, job: Job, *, timeout: float | None = None) -> JobStatus:
        """Stops the job, and keeps its finished parts."""
        return await self._status("Jobs/Cancel", _ref(job), timeout)

    async def resume(self, job: Job, *, timeout: float | None = None) -> JobStatus:
        return await self._status("Jobs/Resume", _ref(job), timeout)

    def watch(self, job: Job, *, timeout: float | None = None) -> AsyncStream[JobStatus]:
        """The status at once, and then a few times a second until the job has ended."""
        return self._follow("Jobs/Watch", _ref(job), JobStatus._decode, Scope(timeout))

    async def wait(self, job: Job, *, timeout: float | None = None) -> JobStatus:
        """The job's last status, if it succeeds. Otherwise raises what stopped it."""
        async for status in self.watch(job, timeout=timeout):
            last = status
        if last.state is JobState.SUCCEEDED:
            return last
        if last.state is JobState.CANCELLED:
            raise errors.CancelledError(f"job {last.id} was cancelled")
        raise errors.from_status(last.code, f"job {last.id}: {last.message}")

    def results(
        self, job: Job, offset: int = 0, *, timeout: float | None = None
    ) -> AsyncStream[JobRows]:
        """The rows from `offset` on, in order, as they are finished. It ends as the job does."""
        request = pb.JobResultsRequest(id=_ref(job).id, offset=offset)

        def advance(rows: Message) -> JobRows:
            request.offset = rows.offset + rows.count
            columns = {column.name: _tensors.decode(column.values) for column in rows.columns}
            return JobRows(rows.offset, rows.count, columns)

        return self._follow("Jobs/Results", request, advance, Scope(timeout))

    async def _status(self, method: str, request: Message, timeout: float | None) -> JobStatus:
        return JobStatus._decode(await self._transport.call(method, request, Scope(timeout)))

    def _follow(
        self, method: str, request: Message, decode: Callable[[Message], T], scope: Scope
    ) -> AsyncStream[T]:
        """A job outlives its daemon, so a stream that breaks is opened again with `request`."""

        async def items() -> AsyncGenerator[T, None]:
            breaks = 0  # Since the last item.
            while True:
                try:
                    responses = self._transport.stream(method, request, scope)
                    async with contextlib.aclosing(responses):
                        async for response in responses:
                            breaks = 0
                            yield decode(response)
                    return
                except ConnectionLostError:
                    breaks += 1
                    if breaks > self._max_retries:
                        raise

        return AsyncStream(items(), scope)


def _ref(job: Job) -> Message:
    return pb.JobRef(id=job if isinstance(job, str) else job.id)
