"""The process that warm.py starts. It imports each script's modules once, and forks for each job."""

import gc
import json
import os
import runpy
import socket
import sys
import time
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from orientprobe.warm import STARTED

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
        command = json.loads(message)
        _import_for(command[0])
        client.send(STARTED)
        job = get_context("fork").Process(target=_run, args=(command, streams, inherited))
        job.start()
        return job
    finally:
        for stream in streams:
            os.close(stream)


@cache
def _import_for(script: str) -> None:
    runpy.run_path(script)  # not as __main__, so it only imports
    gc.freeze()  # or each fork's first sweep would copy all this memory


def _run(command: list[str], streams: list[int], inherited: list[socket.socket]) -> None:
    for number, stream in enumerate(streams, start=1):
        os.dup2(stream, number)
        os.close(stream)
    for each in inherited:
        each.close()
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def _end(client: socket.socket, job: BaseProcess, is_abandoned: bool) -> None:
    if is_abandoned:
        job.kill()
    job.join()
    assert job.exitcode is not None
    with client, suppress(ConnectionError):
        client.send(bytes([job.exitcode if job.exitcode >= 0 else 128 - job.exitcode]))  # a signal, as a shell gives it


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
