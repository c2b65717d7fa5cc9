"""Runs a job's script as a fork of a process that has already imported what the script needs.

    python -m orientprobe.warm SCRIPT ARGUMENT...

Importing takes a model job seconds, and is most of a small analysis. Libraries read the environment as they are
imported, so each environment has its own process, started when first needed. This command stands in for the fork:
it lends its output, ends with the fork's status, and takes the fork along if it is killed.
"""

import json
import os
import re
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from orientprobe.files import fingerprint

FOLDER_VARIABLE = "ORIENTPROBE_WARM"  # names a private folder, which lasts as long as the run
STARTED = b"+"
# What Snakemake, its shell and our rules set anew for a job. These reach the fork, and call for no other server.
OWN_VARIABLE = re.compile(r"\w+_(NUM|MAXIMUM)_THREADS|TE?MP(DIR)?|_|SHLVL|(OLD)?PWD|ORIENTPROBE_\w+")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # for the server, since no thread survives a fork


def server_for(scripts: Sequence[str], environment: Mapping[str, str]) -> str:
    """Its address. Starts it if need be, and does not wait for it to import these scripts."""
    shared = {name: value for name, value in environment.items() if not OWN_VARIABLE.fullmatch(name)}
    address = str(Path(environment[FOLDER_VARIABLE], fingerprint([sys.executable, str(Path.cwd()), shared])))
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)  # fails if another job was first
        listener.listen(socket.SOMAXCONN)
        listener.set_inheritable(True)
        # With none of this job's output, whose end Snakemake waits for.
        silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        server = [sys.executable, "-P", "-m", "orientprobe.warm_server", str(listener.fileno()), *scripts]
        os.posix_spawn(sys.executable, server, shared | ONE_THREAD, file_actions=silenced)
    return address


def run_in_a_fork(command: list[str]) -> int | None:
    """The job's exit status, or None if it never started."""
    address = server_for(command[:1], os.environ)
    own = {name: value for name, value in os.environ.items() if OWN_VARIABLE.fullmatch(name)}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [json.dumps([command, own]).encode()], [sys.stdout.fileno(), sys.stderr.fileno()])
            if server.recv(1) != STARTED:
                return None
        except OSError:
            return None
        status = server.recv(1)
    return status[0] if status else 1


if __name__ == "__main__":
    if os.environ.get(FOLDER_VARIABLE) and (status := run_in_a_fork(sys.argv[1:])) is not None:
        sys.exit(status)
    # Also when a user repeats the command from a log, or an import fails and has to say why.
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
