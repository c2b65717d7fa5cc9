"""Runs a job's script as a fork of a process that has already imported what the script needs.

    python -m orientprobe.warm SCRIPT ARGUMENT...

Importing takes a model job seconds, and is most of a small analysis. Libraries read the environment as they are
imported, so each environment has its own process, which its first job starts. This command stands in for the fork:
it lends its output, ends with the fork's status, and takes the fork along if it is killed.
"""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

from orientprobe.files import fingerprint

FOLDER_VARIABLE = "ORIENTPROBE_WARM"  # names a private folder, which lasts as long as the run
STARTED = b"+"


def run_in_a_fork(folder: Path, command: list[str]) -> int | None:
    """The job's exit status, or None if it never started."""
    address = str(folder / fingerprint([sys.executable, str(Path.cwd()), dict(os.environ)]))
    with suppress(OSError):  # another job was first
        _start_server(address)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [json.dumps(command).encode()], [sys.stdout.fileno(), sys.stderr.fileno()])
            if server.recv(1) != STARTED:
                return None
        except OSError:
            return None
        status = server.recv(1)
    return status[0] if status else 1


def _start_server(address: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        listener.set_inheritable(True)
        # With none of this job's output, whose end Snakemake waits for.
        silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        server = [sys.executable, "-P", "-m", "orientprobe.warm_server", str(listener.fileno())]
        os.posix_spawn(sys.executable, server, os.environ, file_actions=silenced)


if __name__ == "__main__":
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder and (status := run_in_a_fork(Path(folder), sys.argv[1:])) is not None:
        sys.exit(status)
    # Also when a user repeats the command from a log, or an import fails and has to say why.
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
