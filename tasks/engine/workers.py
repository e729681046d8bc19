"""Worker processes that ignore Ctrl-C, exit with their parent and die one at a time.

The standard library's pools don't serve: spawn runs the caller's script again unless it has a
main guard, and one dead worker breaks every task in the pool.
"""

import fcntl
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from queue import LifoQueue
from typing import Any, TypeVar, cast

from tokenkiln.base.cores import available_cores
from tokenkiln.base.credentials import granted, granting, masked
from tokenkiln.base.errors import TokenkilnError, TransientError

Result = TypeVar("Result")

# The pool is the parallelism: threads inside each worker would only compete.
_ONE_THREAD = dict.fromkeys(
    ("FASTOKENS_BPE_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1"
)
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_shared_pool: ContextVar["WorkerPool | None"] = ContextVar("shared_pool", default=None)


class WorkerCrash(TokenkilnError):
    """Native code failed, and would fail again."""


class _Worker:
    def __init__(self) -> None:
        self.is_retired = False
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,  # never written: it closes when this process ends
                stdout=2,  # stdout belongs to --json
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONHASHSEED": "0"},  # a set has one order
                process_group=0,  # out of reach of the terminal's Ctrl-C, even while starting
            )

    def stop(self) -> int:
        self.process.kill()
        if self.process.stdin:
            self.process.stdin.close()
        return self.process.wait()


class WorkerPool:
    """Runs functions in up to `size` processes, started when needed, from any number of threads."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._slots: LifoQueue[_Worker | None] = LifoQueue()
        self._workers: set[_Worker] = set()
        self.is_closed = False
        self._lock = threading.Lock()
        for _ in range(size):
            self._slots.put(None)

    def call(self, function: Callable[..., Result], *args: Any) -> Result:
        """Raises what the function raised, or TransientError if its process died."""
        request = (os.getcwd(), sys.path, dict(granted), pickle.dumps((function, args)))
        worker = self._slots.get()
        try:
            if worker and worker.is_retired:
                retired, worker = worker, None
                self._stop(retired)
            worker = worker or self._start()
            try:
                worker.connection.send(request)
                succeeded, outcome = worker.connection.recv()
            except (EOFError, OSError) as error:
                dead, worker = worker, None
                raise self._death_of(dead) from error
        finally:
            self._slots.put(worker)
        if not succeeded:
            raise outcome
        return cast(Result, outcome)

    def start(self) -> None:
        """Start the processes now, so that they import beside this one and not after it."""
        for _ in range(self.size):
            self._slots.get()
        for _ in range(self.size):
            self._slots.put(self._start())

    def renew(self) -> None:
        """Replace each process before its next call. Only that frees all that libraries keep."""
        with self._lock:
            for worker in self._workers:
                worker.is_retired = True

    def close(self) -> None:
        """Kill the workers. Calls in flight fail, and leave nothing that looks finished."""
        with self._lock:
            self.is_closed = True
            while self._workers:
                self._workers.pop().stop()

    def _start(self) -> _Worker:
        with self._lock:
            if self.is_closed:
                raise TokenkilnError("The run was stopped.")
            worker = _Worker()
            self._workers.add(worker)
            return worker

    def _stop(self, worker: _Worker) -> int:
        with self._lock:
            self._workers.discard(worker)
        return worker.stop()

    def _death_of(self, worker: _Worker) -> TokenkilnError:
        status = self._stop(worker)
        if self.is_closed:
            return TokenkilnError("The run was stopped.")
        if -status in _CRASHES:
            return WorkerCrash(f"A worker process crashed ({signal.Signals(-status).name}).")
        return TransientError(
            f"A worker process died (exit status {status}). "
            "If the machine ran out of memory, run again with fewer --workers."
        )


@contextmanager
def worker_pool(size: int | None) -> Iterator[WorkerPool]:
    """The pool that an enclosing call opened, if it fits and no failure has closed it."""
    if (pool := _shared_pool.get()) and not pool.is_closed and size in (None, pool.size):
        yield pool
        return
    pool = WorkerPool(size or available_cores())
    token = _shared_pool.set(pool)
    try:
        yield pool
    finally:
        _shared_pool.reset(token)
        pool.close()


def _exit_with_parent() -> None:
    """Linux ends the process itself when the pipe closes, even if C code never lets go."""
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(0, fcntl.F_SETFL, fcntl.fcntl(0, fcntl.F_GETFL) | os.O_ASYNC)
    os.read(0, 1)
    os._exit(1)


def _portable(error: BaseException) -> Exception:
    """The error with its traceback as a note and no credential, in a form that can be pickled."""
    copy: Exception = RuntimeError(masked(f"{type(error).__name__}: {error}"))
    if isinstance(error, Exception):  # a Rust panic is not one
        with suppress(Exception):
            if masked(str(error)) == str(error):
                copy = pickle.loads(pickle.dumps(error))
            elif isinstance(error, TokenkilnError):
                copy = type(error)(masked(str(error)))
    copy.add_note("In a worker process:\n" + masked("".join(traceback.format_exception(error))))
    return copy


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(100_000)  # parsed rows are many and hold no cycles
    import_module("tokenkiln.sources.loading")  # which brings most of what any job needs
    with suppress(EOFError, OSError):
        while True:
            directory, sys.path[:], credentials, payload = connection.recv()
            with granting(credentials):
                try:
                    os.chdir(directory)
                    function, args = pickle.loads(payload)
                    reply = (True, function(*args))
                except BaseException as error:
                    reply = (False, _portable(error))
            connection.send(reply)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
