"""A kilnd that belongs to this process."""

import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TypedDict

from graphkiln import errors
from graphkiln._values import StrPath

_START_SECONDS = 60
_STOP_SECONDS = 5  # The daemon promises 3.
_KEPT_LINES = 30

_daemons: "weakref.WeakSet[PrivateDaemon]" = weakref.WeakSet()


class DaemonOptions(TypedDict, total=False):
    kilnd: StrPath | None  # The program. By default: $KILND, then beside the package, then on PATH.
    threads: int | None  # By default, one for each core.
    flags: Sequence[str]  # Any others of kilnd's.


def find_kilnd(named: StrPath | None = None) -> str:
    if named := named or os.environ.get("KILND"):
        if found := shutil.which(named):
            return str(Path(found).absolute())
        raise errors.NotFoundError(f"cannot run {named} as kilnd: there is no such program")
    package = Path(__file__).resolve().parent
    folders = [package, Path(sys.executable).parent]
    if package.match("client/python/graphkiln"):
        folders.append(package.parents[2] / "build/bin")
    found = shutil.which("kilnd", path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if found is None:
        raise errors.NotFoundError(
            "cannot find kilnd: build it with scripts/build, and then put it on PATH or set KILND"
        )
    return str(Path(found).absolute())


class PrivateDaemon:
    """Serves on a Unix socket in a folder that only this user may enter.

    It stops on `close`, when it is collected, or when this process ends in any way: it watches
    the pipe that is its standard input.
    """

    def __init__(self, flags: Sequence[str], options: DaemonOptions) -> None:
        if unknown := options.keys() - DaemonOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        program = find_kilnd(options.get("kilnd"))
        if threads := options.get("threads"):
            flags = [*flags, f"--threads={threads}"]
        folder = _make_folder()
        self.address = f"unix:{folder}/socket"
        try:
            self._process = subprocess.Popen(
                ["kilnd", "--private", "--listen", self.address, *flags, *options.get("flags", ())],
                executable=program,  # `kiln` is the daemon too, when it is called so.
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,  # Ctrl-C interrupts a call, and the model lives on.
            )
        except OSError as error:
            folder.rmdir()
            raise errors.UnavailableError(f"cannot run {program}: {error}") from None
        self.pid = self._process.pid
        self._finalizer = weakref.finalize(self, _stop, self._process, folder)
        _daemons.add(self)
        self._log = _Log(self._process.stderr)  # type: ignore[arg-type]

    def wait_until_serving(self) -> None:
        self._log.settled.wait(_START_SECONDS)
        if not self._log.is_serving:
            raise errors.UnavailableError(
                self.obituary(1) or f"kilnd did not start in {_START_SECONDS} s{self._log.tail()}"
            )

    def obituary(self, patience: float) -> str | None:
        """How it ended and what it last wrote, if it has ended within `patience` seconds."""
        try:
            code = self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return None
        self._log.join(1)
        how = f"exited with status {code}" if code >= 0 else f"died: {signal.strsignal(-code)}"
        return f"kilnd {how}{self._log.tail()}"

    def close(self) -> None:
        self._finalizer()

    def _disown(self) -> None:
        """In a forked child, which must neither stop the daemon nor keep it alive."""
        self._finalizer.detach()
        self._process.stdin.close()  # type: ignore[union-attr]
        self._process.returncode = 0  # Or Popen would warn of a child that this process lacks.


class _Log(threading.Thread):
    """Reads the daemon's standard error. What it writes while it serves is passed on."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(name="kilnd log", daemon=True)
        self._pipe = pipe
        self._lines: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        self.is_serving = False
        self.settled = threading.Event()
        self.start()

    def run(self) -> None:
        with self._pipe:
            for line in (raw.decode(errors="replace") for raw in self._pipe):
                if line.startswith("kilnd: listening on "):
                    self.is_serving = True
                    self.settled.set()
                elif line != "kilnd: stopping\n":
                    self._lines.append(line)
                    if self.is_serving:
                        # If this thread ended, the daemon's messages would be lost.
                        with contextlib.suppress(AttributeError, OSError, ValueError):
                            sys.stderr.write(line)
        self.settled.set()

    def tail(self) -> str:
        return f". It wrote:\n{''.join(self._lines).rstrip()}" if self._lines else ""


def _make_folder() -> Path:
    # A socket's path has at most 107 bytes, and gRPC reads it as part of a URI.
    suits = re.fullmatch(r"[\w/.+-]{1,80}", tempfile.gettempdir(), re.ASCII)
    return Path(tempfile.mkdtemp(prefix="kilnd-", dir=None if suits else "/tmp"))


def _stop(process: "subprocess.Popen[bytes]", folder: Path) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    process.stdin.close()  # type: ignore[union-attr]
    shutil.rmtree(folder, ignore_errors=True)


def _disown_all() -> None:
    for daemon in _daemons:
        daemon._disown()


os.register_at_fork(after_in_child=_disown_all)
