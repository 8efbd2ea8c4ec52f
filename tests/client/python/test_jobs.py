import asyncio

import graphkiln
import graphs
import numpy as np
import pytest
from graphkiln import JobState
from numpy.testing import assert_array_equal

X = np.arange(300, dtype=np.float32).reshape(100, 3)
SCORES = X @ np.array([[1], [10], [100]], np.float32)


@pytest.fixture
def daemon(start_daemon, tmp_path, tmp_path_factory):
    daemon = start_daemon(
        "--allow-files", tmp_path, "--state-dir", tmp_path_factory.mktemp("state")
    )
    yield daemon
    daemon.kill()


@pytest.fixture
def jobs(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    with graphkiln.Client(daemon.address, connect_timeout=60) as client:
        yield client.jobs


def scores(stream):
    return np.concatenate([rows.columns["score"] for rows in stream])


def test_a_job_is_submitted_followed_and_read(jobs, linear, tmp_path):
    job = jobs.submit(linear, "x.npy", "out", fetches="score", batch_size=8, part_rows=16)
    assert (job.inputs, job.output) == ((str(tmp_path / "x.npy"),), str(tmp_path / "out"))
    assert list(jobs.watch(job))[-1].state is JobState.SUCCEEDED
    done = jobs.wait(job.id)
    assert (done.rows, done.parts, done.batch_size, done.fraction) == (100, 7, 8, 1)
    assert sum(share.rows for share in done.devices) == 100
    assert [status.id for status in jobs.list()] == [jobs.status(job).id] == [job.id]
    assert_array_equal(scores(jobs.results(job)), SCORES)
    assert next(jobs.results(job, 21)).offset == 21
    assert_array_equal(scores(jobs.results(job, offset=21)), SCORES[21:])


def test_a_failure_is_raised(jobs, linear, tmp_path):
    with pytest.raises(graphkiln.NotFoundError):
        jobs.status("typo")
    with pytest.raises(graphkiln.PermissionDeniedError):
        jobs.submit(linear, "x.npy", tmp_path.parent / "out")
    with pytest.raises(TypeError, match="batchsize"):
        jobs.submit(linear, "x.npy", "out", batchsize=8)
    (tmp_path / "x.csv").write_text("a,b,c\n" + "1,2,3\n" * 100_000 + "1,two,3\n")
    job = jobs.submit(linear, ["x.csv"], "out", bind={"x": "a,b,c"}, batch_size=100)
    with pytest.raises(graphkiln.InvalidArgumentError, match="two"):
        jobs.wait(job)


@pytest.fixture
def stuck(jobs, tmp_path):
    """A job whose rows are all -1, with scores of -1, but for a last one that never ends."""
    text = graphs.ENDLESS.replace('name: "x"', 'name: "unused"').replace(
        'op: "Neg" device: "" input: "x"', 'op: "Neg" device: "" input: "first"'
    )
    text += graphs.placeholder("x", shape=[1]) + graphs.op("first", "Squeeze", "x")
    (tmp_path / "endless").write_text(text + graphs.op("score", "Mul", "x", "never"))
    np.save("x.npy", np.array([-1] * 5000 + [0], np.float32))
    return jobs.submit("endless", "x.npy", "out", fetches="score", batch_size=1, part_rows=100)


def test_a_job_is_cancelled_and_resumed(jobs, stuck):
    with pytest.raises(graphkiln.DeadlineExceededError):
        jobs.wait(stuck, timeout=0.05)
    jobs.cancel(stuck)
    with pytest.raises(graphkiln.CancelledError, match=stuck.id):
        jobs.wait(stuck)
    assert jobs.resume(stuck).state in (JobState.QUEUED, JobState.RUNNING)


def test_results_carry_on_after_the_daemon_is_killed(daemon, jobs, stuck):
    offset = 0
    for rows in jobs.results(stuck):
        assert rows.offset == offset
        if offset == 0:
            daemon.kill()
            daemon.start()
        offset += rows.count
        if offset >= 4000:
            break
    assert offset >= 4000


def test_asyncio_has_jobs_too(daemon, jobs, linear):
    async def main():
        async with graphkiln.aio.Client(daemon.address) as client:
            job = await client.jobs.submit(linear, "x.npy", "out", fetches="score")
            rows = [rows async for rows in client.jobs.results(job)]
            assert (await client.jobs.wait(job)).rows == 100
            assert_array_equal(scores(rows), SCORES)

    asyncio.run(main())
