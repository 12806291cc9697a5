"""Time one peer on one workload, on one thread or one GPU, and print the result as a line of JSON."""

import argparse
import json
import os
import resource
import sys
from importlib import import_module
from importlib.util import find_spec
from time import perf_counter

import numpy as np

from peers.tasks import WORKLOADS

CURVE_EPISODES = 300
LOOPS = {
    "jax": "jax_peer.loop",
    "jax_plus": "jax_peer.loop",
    "numba": "numba_peer.loop",
    "torch": "torch_peer.loop",
    "mushroom": "interpreted",
    "neuronav": "interpreted",
    "ratinabox": "interpreted",
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def peak_mb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def curve(values: np.ndarray) -> list[float]:
    return values[:, :CURVE_EPISODES].mean(axis=0, dtype=float).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peers", description=__doc__)
    parser.add_argument("peer", choices=LOOPS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--learners", type=positive, default=1)
    parser.add_argument("--episodes", type=positive, default=CURVE_EPISODES, help="per learner")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    if args.device == "cuda" and args.peer != "jax":
        parser.error(f"{args.peer} has no variant for a GPU")
    os.environ["PEERS_DEVICE"] = args.device

    # Imported by name, so that a peer is neither charged for the others' memory nor needs them installed.
    workload = WORKLOADS[args.workload]
    if not find_spec(name := f"peers.{args.peer}_peer.{workload.module}"):
        parser.error(f"{args.peer} does not have the workload {args.workload}")
    loop = import_module("peers.jax_peer.gpu_loop" if args.device == "cuda" else f"peers.{LOOPS[args.peer]}")
    module = import_module(name)
    seeds = np.arange(args.learners, dtype=np.uint32)
    hyper = np.tile(np.array(workload.hyperparameters, np.float32), (args.learners, 1))

    started = perf_counter()
    compile_run = getattr(module, "compile_run", loop.compile_run)  # a workload may have a layout of its own
    run = compile_run(module.build(**workload.sizes), seeds, hyper, args.episodes, workload.max_steps)
    compiled = perf_counter()
    rows = run(seeds, hyper)
    finished = perf_counter()

    result = {
        "steps": int(rows.steps.sum()),
        "seconds": finished - compiled,
        "compile_seconds": compiled - started,
        "peak_mb": peak_mb(),
        "curve": curve(rows.steps),
        "returns": curve(rows.returns),
        "readings": {name: curve(values) for name, values in (rows.readings or {}).items()},
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
