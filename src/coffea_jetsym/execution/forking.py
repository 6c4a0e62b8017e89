"""Start local dask workers from a fork server that has imported the libraries, so that they start quickly.

multiprocessing's fork server is not used: there is only one per process, and the user's pools share it.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import JetsymError

CAN_FORK = hasattr(os, "fork")

# Ctrl-C is for the client, which then stops the workers.
_SERVER_PROGRAM = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from {__package__}._fork_server import serve_connections
serve_connections(int(sys.argv[1]))
"""
_THREAD_LIMITS = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


class WorkerRequest(NamedTuple):
    """The workers to start, and the state of the client process that they inherit."""

    scheduler_address: str
    worker_count: int
    dask_config: dict[str, Any]
    environment: dict[str, str]
    import_paths: list[str]
    working_directory: Path


class _ForkServer:
    """The server process, which is reused by later runs and exits with this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ensure_running(self) -> socket.socket:
        """Return the socket on which the server receives connections."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._socket, server_socket = socket.socketpair()
                with server_socket:
                    self._process = subprocess.Popen(
                        [sys.executable, "-P", "-c", _SERVER_PROGRAM, str(server_socket.fileno()), *sys.path],
                        stdin=subprocess.DEVNULL,
                        env=os.environ | _THREAD_LIMITS,
                        pass_fds=[server_socket.fileno()],
                    )
            return self._socket

    def stop(self) -> None:
        if self._process is not None:
            self._socket.close()
            self._process.kill()
            self._process.wait()


_server = _ForkServer()
atexit.register(_server.stop)


def start_fork_server() -> None:
    """Start the server without blocking. An early call overlaps its imports with those of this process."""
    if CAN_FORK:
        _server.ensure_running()


@contextmanager
def fork_workers(scheduler_address: str, worker_count: int, dask_config: dict[str, Any]) -> Iterator[None]:
    """Run `worker_count` single-threaded workers for the duration of the block. A worker that dies is replaced."""
    environment = os.environ | _THREAD_LIMITS
    request = WorkerRequest(scheduler_address, worker_count, dask_config, environment, sys.path, Path.cwd())
    connection, supervisor_connection = Pipe()
    with connection:
        try:
            with supervisor_connection:
                socket.send_fds(_server.ensure_running(), [b"\0"], [supervisor_connection.fileno()])
            connection.send(request)
            connection.recv()  # every worker has connected to the scheduler
        except (EOFError, OSError) as error:
            raise JetsymError(
                f"The {worker_count} local workers could not be started. Try a smaller --workers (workers=)."
            ) from error
        try:
            yield
        finally:
            with suppress(EOFError, OSError):
                connection.send(None)
                connection.recv()  # raises EOFError once the supervisor has stopped the workers
