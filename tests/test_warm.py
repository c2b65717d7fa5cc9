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
from tests.helpers import CAT, Workflow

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
NOTE_IMPORTS_OF_TORCH = """
import os, sys
def note(event, arguments):
    if event == "import" and arguments[0] == "torch":
        is_server, is_planned = "orientprobe.warm_server" in sys.orig_argv, os.path.exists("results/work/specs")
        with open("imports.txt", "a") as file:
            print(f"{is_server=} {is_planned=}", file=file)
sys.addaudithook(note)
"""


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


def test_jobs_with_other_cores_and_scratch_folders_share_a_server_and_get_their_own(jobs, tmp_path):
    jobs.module.write_text(f"{SLOW}\nimport numpy, tempfile, threadpoolctl\ntempfile.gettempdir()")
    tell = "print(slow.threadpoolctl.threadpool_info()[0]['num_threads'], slow.tempfile.gettempdir(), file=sys.stderr)"
    servers = set()
    for number, cores in enumerate((1, min(2, len(os.sched_getaffinity(0))), 1)):
        (scratch := tmp_path / str(number)).mkdir()
        done = jobs.run(tell, OMP_NUM_THREADS=str(cores), OPENBLAS_NUM_THREADS=str(cores), TMPDIR=str(scratch))
        assert done["errors"] == f"{cores} {scratch}\n"
        servers.add(done["by"])
    assert len(servers) == 1


def test_a_first_runs_model_jobs_import_torch_once_and_before_they_are_planned(checkpoint, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NOTE_IMPORTS_OF_TORCH)
    model = {"checkpoint": str(checkpoint("siglip"))}
    study = Workflow(tmp_path / "study", {"device": "cpu", "models": {"m": model}, "sets": {"s": CAT}})
    study.run("--until", "extract", env={"PYTHONPATH": str(tmp_path)})
    assert len(study.model_files()) == 2
    imports = sorted((study.folder / "imports.txt").read_text().splitlines())
    assert imports == ["is_server=False is_planned=False", "is_server=True is_planned=False"]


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
