"""The process that warm.py starts. It imports each script's modules once, and forks for each job."""

import gc
import json
import os
import runpy
import socket
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from threadpoolctl import threadpool_limits

from orientprobe.hardware import threads
from orientprobe.warm import ONE_THREAD, STARTED

IDLE_SECONDS = 60  # after which it ends, even if the run was killed and left its folder
LONGEST_COMMAND = 2**16


def serve(listener: socket.socket) -> None:
    address, jobs, last_busy = Path(listener.getsockname()), dict[socket.socket, BaseProcess](), time.monotonic()
    while jobs or (address.exists() and time.monotonic() - last_busy < IDLE_SECONDS):
        ready = wait([listener, *jobs, *(job.sentinel for job in jobs.values())], timeout=1)
        for client, job in list(jobs.items()):
            if client in ready or job.sentinel in ready:
                _end(client, jobs.pop(client), is_abandoned=client in ready)
        if listener in ready:
            client, _ = listener.accept()
            with suppress(ConnectionError):
                jobs[client] = _start(client, inherited=[listener, client, *jobs])
        if ready:
            last_busy = time.monotonic()
    address.unlink(missing_ok=True)


def _start(client: socket.socket, inherited: list[socket.socket]) -> BaseProcess:
    message, streams, _, _ = socket.recv_fds(client, LONGEST_COMMAND, 2)
    try:
        if not message:
            raise ConnectionResetError
        command, variables = json.loads(message)
        _import_for(command[0])
        client.send(STARTED)
        job = get_context("fork").Process(target=_run, args=(command, variables, streams, inherited))
        job.start()
        return job
    finally:
        for stream in streams:
            os.close(stream)


@cache
def _import_for(script: str) -> None:
    gc.disable()  # nearly all that an import makes lasts
    runpy.run_path(script)  # not as __main__, so it only imports
    gc.freeze()  # or each fork's first sweep would copy all this memory
    gc.enable()


def _run(command: list[str], variables: dict[str, str], streams: list[int], inherited: list[socket.socket]) -> None:
    for number, stream in enumerate(streams, start=1):
        os.dup2(stream, number)
        os.close(stream)
    for each in inherited:
        each.close()
    _take_on(variables)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def _take_on(variables: dict[str, str]) -> None:
    """Also in the libraries that read them as they were imported."""
    for name in ONE_THREAD:
        del os.environ[name]
    os.environ.update(variables)
    tempfile.tempdir = None
    if threads() > 1:
        threadpool_limits(threads())


def _end(client: socket.socket, job: BaseProcess, is_abandoned: bool) -> None:
    if is_abandoned:
        job.kill()
    job.join()
    assert job.exitcode is not None
    with client, suppress(ConnectionError):
        client.send(bytes([job.exitcode if job.exitcode >= 0 else 128 - job.exitcode]))  # a signal, as a shell gives it


if __name__ == "__main__":
    for expected in sys.argv[2:]:
        _import_for(expected)
    serve(socket.socket(fileno=int(sys.argv[1])))
