"""Times dopatorch for `compare.py`: one run for each line of JSON on standard input."""

import json
import sys

from peers.__main__ import CURVE_EPISODES, peak_mb

from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve
from dopatorch.training.run import Run


def trained(experiment: str, *overrides: str) -> Run:
    """Without the measures, which are not timed and would take minutes for a GPU's population."""
    run = assemble(resolve(composer("config"), [f"experiment={experiment}", *overrides]))
    run.finish()
    return run


for line in sys.stdin:
    arguments = json.loads(line)
    warming = 0.0
    if "device=cuda" in arguments:  # CUDA takes seconds to start, which JAX too spends before it is timed
        warming = trained(*arguments, "seeds=64", "episodes=1").compile_seconds
    run = trained(*arguments)
    tables = run.history.tables
    curves = {name: table[:, :CURVE_EPISODES].mean(0, float).tolist() for name, table in tables.items()}
    result = {
        "steps": run.steps,
        "seconds": run.setup_seconds + run.train_seconds,  # the peers initialise as they run
        "setup_seconds": run.setup_seconds,
        "compile_seconds": warming + run.compile_seconds,
        "peak_mb": peak_mb(),
        "curve": curves["steps"],
        "returns": curves["return"],
        "readings": curves,
    }
    print(json.dumps(result), flush=True)
