"""Prints and keeps what the trials found. Its arguments are the results' folder and the trials' files."""

import sys
from pathlib import Path

from orientprobe.checkpoints.facts import Check
from orientprobe.study.checks import describe_checks, save_checks

if __name__ == "__main__":
    results, *files = map(Path, sys.argv[1:])
    checks = {path.stem.rpartition(".")[0]: Check.model_validate_json(path.read_bytes()) for path in files}
    save_checks(results, checks)
    print(describe_checks(checks))
    sys.exit(any(check.problem for check in checks.values()))
