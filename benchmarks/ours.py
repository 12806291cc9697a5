"""Times dopatorch for `compare.py`: one run for each line of JSON on standard input."""

import json
import sys

from peers.__main__ import CURVE_EPISODES, peak_mb

import dopatorch

for line in sys.stdin:
    results = dopatorch.experiment(*json.loads(line))
    summary = results.summary
    tables = results.run.history.tables
    curves = {name: table[:, :CURVE_EPISODES].mean(0, float).tolist() for name, table in tables.items()}
    result = {
        "steps": summary["steps"],
        "seconds": summary["setup_seconds"] + summary["train_seconds"],  # the peers initialise as they run
        "setup_seconds": summary["setup_seconds"],
        "compile_seconds": summary["compile_seconds"],
        "peak_mb": peak_mb(),
        "curve": curves["steps"],
        "returns": curves["return"],
        "readings": curves,
    }
    print(json.dumps(result), flush=True)
