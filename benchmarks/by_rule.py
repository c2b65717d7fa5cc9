"""Where a finished study's time went, start-up included: python -m benchmarks.by_rule [STUDY_FOLDER]"""

import json
import sys
from pathlib import Path

import pandas as pd

if __name__ == "__main__":
    metadata = Path(*sys.argv[1:], ".snakemake/metadata")
    outputs = pd.DataFrame(json.loads(path.read_text()) for path in metadata.rglob("*") if path.is_file())
    jobs = outputs.assign(seconds=outputs.endtime - outputs.starttime).groupby(["rule", "shellcmd"]).seconds.max()
    print(jobs.groupby("rule").agg(["count", "sum", "median"]).sort_values("sum", ascending=False).round(1))
