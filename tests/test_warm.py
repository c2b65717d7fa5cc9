import json
import os
import signal
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import psutil
import pytest

from orientprobe.warm import FOLDER_VARIABLE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere jobs start afresh")
SCRIPT = """
import json, os, sys
import slow
if __name__ == "__main__":
    slow.runs += 1
    print(json.dumps(slow.IMPORTED | {"runs": slow.runs, "job": os.getpid(), "arguments": sys.argv[2:]}), flush=True)
    exec(sys.argv[1])
"""
SLOW = "import os\nruns, IMPORTED = 0, {'by': os.getpid(), 'colour': os.environ.get('COLOUR')}"


class Jobs:
    def __init__(self, folder, sockets):
        self.script, self.module = folder / "job.py", folder / "slow.py"
        self.script.write_text(SCRIPT)
        self.module.write_text(SLOW)
        self.environment = os.environ | {FOLDER_VARIABLE: sockets, "PYTHONPATH": str(folder)}

    def start(self, code="", *arguments, **variables):
        command = [sys.executable, "-P", "-m", "orientprobe.warm", self.script, code, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=self.environment | variables, **pipes)

    def run(self, *arguments, **variables):
        job = self.start(*arguments, **variables)
        output, errors = job.communicate(timeout=60)
        return json.loads(output or "{}") | {"status": job.returncode, "errors": errors}


@pytest.fixture
def jobs(tmp_path):
    with TemporaryDirectory() as sockets:  # pytest's own paths are too long for a socket
        yield Jobs(tmp_path, sockets)


def ends(pid):
    for _ in range(300):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.1)
    return False


def test_jobs_share_their_imports_and_nothing_that_they_change(jobs):
    first, second = jobs.run("", "a é", "$b"), jobs.run()
    assert first["by"] == second["by"] not in (first["job"], second["job"])
    assert (first["runs"], second["runs"], first["arguments"], second["arguments"]) == (1, 1, ["a é", "$b"], [])


def test_an_import_sees_the_jobs_own_environment(jobs):
    assert [jobs.run(COLOUR=colour)["colour"] for colour in ("red", "blue", "red")] == ["red", "blue", "red"]


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("", 0, ""),
        ("os._exit(3)", 3, ""),
        ("sys.exit('no')", 1, "no"),
        ("1 / 0", 1, "ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", 137, ""),
    ],
)
def test_a_jobs_end_is_told(jobs, code, status, said):
    done = jobs.run(code)
    assert done["status"] == status
    assert said in done["errors"]
    assert jobs.run()["by"] == done["by"]


def test_a_job_ends_while_others_run_and_is_killed_with_its_command(jobs):
    endless = jobs.start("import time; time.sleep(600)")
    pid = json.loads(endless.stdout.readline())["job"]
    assert jobs.run()["status"] == 0
    assert psutil.pid_exists(pid)
    endless.kill()
    endless.communicate(timeout=60)
    assert ends(pid)


def test_a_job_fails_if_its_server_dies(jobs):
    job = jobs.start("import time; time.sleep(1)")
    os.kill(json.loads(job.stdout.readline())["by"], signal.SIGKILL)
    assert job.communicate(timeout=60)[0] == ""  # it was not run again
    assert job.returncode == 1
    assert jobs.run()["status"] == 0


def test_a_failing_import_says_why(jobs):
    jobs.module.write_text("import not_installed")
    done = jobs.run()
    assert done["status"] == 1
    assert "No module named 'not_installed'" in done["errors"]


@pytest.mark.parametrize("folder", ["", "/no/such/folder"])
def test_a_command_from_a_log_runs_after_the_run(jobs, folder):
    done = jobs.run(**{FOLDER_VARIABLE: folder})
    assert (done["status"], done["by"]) == (0, done["job"])


def test_the_server_ends_with_the_run(tmp_path):
    with TemporaryDirectory() as sockets:
        server = Jobs(tmp_path, sockets).run()["by"]
    assert ends(server)
