"""On PYTHONPATH, this kills the whole run from inside a job of the rule KILL_RULE.

The kill comes KILL_SECONDS after the job reads its spec, or just before it would publish a file.
"""

import os
import signal
import sys
from pathlib import Path
from threading import Timer

timers = []


def kill():
    os.killpg(0, signal.SIGKILL)


def rule_of(spec):
    script = Path(sys.argv[0]).stem
    return spec.read_bytes().partition(b"\n")[0].decode() if script == "job" else script


def watch(event, arguments):
    if event == "open" and not timers and str(arguments[0]) == f"results/work/specs/{sys.argv[-1]}":
        timers.append(timer := Timer(float(os.environ["KILL_SECONDS"]), kill))
        if rule_of(Path(arguments[0])) == os.environ["KILL_RULE"]:
            timer.start()
    elif event == "os.rename" and timers and timers[0].ident and str(arguments[0]).endswith(".partial"):
        kill()


sys.addaudithook(watch)
