"""Runs dopatorch and its peers in turn on the same core, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

import yaml

WORKLOADS = yaml.safe_load(Path(__file__).with_name("workloads.yaml").read_bytes())
SAME = 0.15  # the largest relative gap between the two sides' mean curves
ENOUGH = 1000  # episodes in a curve, over all learners; with fewer, chance alone makes such gaps
# The others run one learner after another, so one learner shows their speed.
COMPILED = ("jax", "jax_plus", "numba")
COLUMNS = ("Workload", "Learners", "Side", "M steps/s", "Ratio", "Curves differ by")
COLUMNS += ("Set-up, of the time", "Compile (s)", "Peak (MB)")
Result = dict


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--learners", nargs="+", type=int, default=[1, 64, 1024])
    parser.add_argument("--peers", nargs="*", help="by default, all that have the workload, but for neuronav")
    parser.add_argument("--episodes", type=int, help="per learner; by default, those of workloads.yaml")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="ours and JAX's")
    parser.add_argument("--threads", type=int, default=1, help="ours; the peers always have one")
    parser.add_argument("--python", default=sys.executable, help="the peers' interpreter")
    return parser.parse_args()


def speed(runs: list[Result]) -> float:
    return median(run["steps"] / run["seconds"] for run in runs) / 1e6


def setup_share(runs: list[Result]) -> float:
    return median(run["setup_seconds"] / run["seconds"] for run in runs)


def gap(ours: Result, theirs: Result) -> float:
    """The largest relative gap in the means of what both sides record, over the episodes that both have."""
    count = min(len(ours["curve"]), len(theirs["curve"]))
    pairs = [(ours[key], theirs[key]) for key in ("curve", "returns")]
    pairs += [(ours["readings"][name], curve) for name, curve in theirs["readings"].items()]
    means = [(fmean(a[:count]), fmean(b[:count])) for a, b in pairs]
    return max(abs(a - b) / max(abs(a), abs(b), 0.1) for a, b in means)


def time_peer(peer: str, name: str, learners: int, episodes: int, options: argparse.Namespace) -> Result:
    device = options.device if peer == "jax" else "cpu"
    python = sys.executable if peer == "torch" else options.python
    sizes = [f"--learners={learners}", f"--episodes={episodes}", f"--device={device}"]
    return json.loads(subprocess.check_output([python, "-m", "peers", peer, name, *sizes]).splitlines()[-1])


def measure(name: str, learners: int, options: argparse.Namespace, ours: subprocess.Popen) -> dict[str, list]:
    workload = WORKLOADS[name]
    episodes = options.episodes or workload["episodes"].get(learners, min(workload["episodes"].values()))
    if options.device == "cuda":
        episodes = options.episodes or workload["gpu_episodes"]
    sizes = [
        f"seeds={learners}",
        f"episodes={episodes}",
        f"threads={options.threads}",
        f"device={options.device}",
    ]
    peers = workload["peers"]
    if options.peers is not None:
        peers = [peer for peer in peers + workload.get("on_request", []) if peer in options.peers]
    runs: dict[str, list] = {side: [] for side in ["dopatorch", *peers]}
    for _ in range(options.repeats):
        print(json.dumps([*workload["overrides"], *sizes, "record.seeds=0"]), file=ours.stdin, flush=True)
        runs["dopatorch"].append(json.loads(ours.stdout.readline()))
        for peer in peers:
            if peer in COMPILED:
                runs[peer].append(time_peer(peer, name, learners, episodes, options))
            elif learners == options.learners[0]:
                runs[peer].append(time_peer(peer, name, 1, workload["toolkit_episodes"], options))
    return {side: each for side, each in runs.items() if each}


def main() -> int:
    options, disagreements = arguments(), 0
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in options.workloads:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            tempfile.TemporaryDirectory() as cache,
            subprocess.Popen(
                [sys.executable, "ours.py"], env=os.environ | {"DOPATORCH_CACHE": cache}, **pipes
            ) as ours,
        ):
            runs = {}
            for learners in options.learners:
                runs |= measure(name, learners, options, ours)
                for side, each in runs.items():
                    first, ratio, differs = each[0], "", ""
                    curves = len(first["curve"]) * (learners if side in COMPILED else 1)
                    if side != "dopatorch":
                        ratio = f"{speed(runs['dopatorch']) / speed(each):,.2f}×"
                    if side != "dopatorch" and curves >= ENOUGH:
                        apart = gap(runs["dopatorch"][0], first)
                        differs = f"{apart:.1%}" + " (NOT THE SAME)" * (apart > SAME)
                        disagreements += apart > SAME
                    cells = [name, learners, side, f"{speed(each):.3g}", ratio, differs]
                    cells.append(f"{setup_share(each):.0%}" if side == "dopatorch" else "")
                    cells += [f"{first['compile_seconds']:.1f}", round(first["peak_mb"])]
                    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
