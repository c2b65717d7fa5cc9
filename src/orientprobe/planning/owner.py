"""Tells a lock that a killed run left behind from one that is in use."""

import os
import socket

import psutil

from orientprobe.files import read_json, write_json
from orientprobe.planning.job import WORK

_OWNER = WORK / "owner.json"


def take_over() -> bool:
    """Claim the study unless a run may hold it. True if the last owner, on this host, is known to have ended."""
    host, pid, started = read_json(_OWNER) if _OWNER.exists() else (None, 0, 0)
    here = host == socket.gethostname()
    if here and _start_time(pid) == started:
        return False
    write_json(_OWNER, [socket.gethostname(), os.getpid(), _start_time(os.getpid())])
    return here


def _start_time(pid: int) -> int | None:
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else round(process.create_time() - psutil.boot_time())
    except psutil.NoSuchProcess:
        return None
