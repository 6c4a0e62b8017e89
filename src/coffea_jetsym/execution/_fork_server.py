"""The process behind `forking`. It forks one supervisor per run, which forks that run's workers."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from .forking import WorkerRequest


def serve_connections(socket_descriptor: int) -> None:
    """Fork a supervisor for each connection that arrives on the socket, until the client process closes it."""
    _preload_libraries()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the supervisors
    with socket.socket(fileno=socket_descriptor) as client_socket:
        while descriptors := socket.recv_fds(client_socket, 1, 1)[1]:
            with Connection(descriptors[0]) as connection:
                if os.fork() == 0:
                    client_socket.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    with suppress(EOFError, ConnectionError):  # the client has exited, or a worker failed to start
                        _supervise_workers(connection)
                    os._exit(0)


def _preload_libraries() -> None:
    """Import and initialise the libraries once, instead of in every worker's first task."""
    gc.disable()
    for module in (".cluster", "..observables", "..ntuples.formats.root"):
        import_module(module, __package__)
    # numba has no public way to skip extensions. vector's imports sympy, which would slow the start by a fifth.
    vars(import_module("numba.core.entrypoints"))["_already_initialized"] = True
    import_module("awkward").numba.register_and_check()
    import_module("numba").njit(lambda: None)()
    gc.freeze()
    gc.enable()


def _supervise_workers(connection: Connection) -> None:
    """Start the requested workers, and replace any that exit, until `connection` is written to or closed."""
    request: WorkerRequest = connection.recv()
    os.environ.clear()
    os.environ.update(request.environment)
    os.chdir(request.working_directory)
    sys.path[:] = request.import_paths
    with tempfile.TemporaryDirectory(prefix="jetsym-workers-") as scratch_directory:
        try:
            _start_workers(request, request.worker_count, scratch_directory, connection)
            connection.send(None)
            while not connection.poll():
                workers = multiprocessing.active_children()
                if missing_count := request.worker_count - len(workers):
                    _start_workers(request, missing_count, scratch_directory, connection)
                else:
                    wait([connection, *(worker.sentinel for worker in workers)])
        finally:
            _kill_processes(multiprocessing.active_children())


def _kill_processes(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.kill()
    for process in processes:
        process.join()


def _start_workers(request: WorkerRequest, worker_count: int, scratch_directory: str, client: Connection) -> None:
    """Return once `worker_count` new workers connect. Raise `EOFError` if one exits first, or if `client` stops."""
    context, receivers = multiprocessing.get_context("fork"), []
    for _ in range(worker_count):
        receiver, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=_run_worker, args=(request, scratch_directory, sender, client)).start()
        receivers.append(receiver)
    for receiver in receivers:
        with receiver:
            if client in wait([receiver, client]):
                raise EOFError
            receiver.recv()


def _run_worker(request: WorkerRequest, scratch_directory: str, started: Connection, client: Connection) -> None:
    import dask
    from distributed import Worker

    client.close()
    dask.config.update(dask.config.config, request.dask_config)
    logging.getLogger("distributed").setLevel(logging.CRITICAL)

    async def serve_until_closed() -> None:
        async with Worker(
            request.scheduler_address,
            nthreads=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=scratch_directory,
        ) as worker:
            started.send(None)
            await worker.finished()

    asyncio.run(serve_until_closed())
