"""Compiles GPU kernels as far as a card's machine code, and prints what they need. It takes no GPU."""

import argparse
import contextlib
import sys
from pathlib import Path

import yaml

from dopatorch.engine.choose import choose_engine
from dopatorch.engine.gpu import ptx
from dopatorch.engine.gpu.assembler import resources
from dopatorch.engine.gpu.common import common_among, constant_tables
from dopatorch.errors import SettingError
from dopatorch.experiments import CONF
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
COLUMNS = (
    "Kernel",
    "Threads per learner",
    "Registers",
    "Local memory (bytes)",
    "Spill stores, loads (bytes)",
)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu --assemble", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="EXPERIMENT|KEY=VALUE", help="by default, all experiments"
    )
    parser.add_argument("--workloads", action="store_true", help="the benchmark's, in place of experiments")
    parser.add_argument("--watching", action="store_true", help="the kernels that record steps")
    parser.add_argument("--team", type=int, choices=(1, 2, 4, 8, 16, 32), help="threads per learner")
    parser.add_argument("--card", default="sm_90", help="by default, an H100")
    return parser.parse_args()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_kernels(name: str, overrides: list[str], options: argparse.Namespace) -> None:
    """A row for each of the run's populations."""
    run = assemble(resolve(composer("config"), [*overrides, "seeds=2"]))
    for number, cohort in enumerate(run.cohorts, 1):
        label = f"{name} {number}" if len(run.cohorts) > 1 else name
        with run.environment():
            try:
                recording = choose_engine(cohort, "fused").recording
            except SettingError as reason:
                print(f"{label} has no kernel: {reason}", file=sys.stderr)
                continue
            common = common_among(cohort, constant_tables(recording))
            kernel = ptx.load(recording, options.watching, options.team, common)
        used = resources(kernel.code, options.card)
        print_row(label, kernel.team, used.registers, used.local, f"{used.spill_stores}, {used.spill_loads}")


def main() -> None:
    options = arguments()
    if options.workloads:
        workloads = yaml.safe_load((BENCHMARKS / "workloads.yaml").read_bytes())
        known = {name: workload["overrides"] for name, workload in workloads.items()}
    else:
        known = {path.stem: [path.stem] for path in sorted(CONF.glob("experiment/*.yaml"))}
    changes = [each for each in options.names if "=" in each]
    print_row(*COLUMNS)
    print_row(*("---" for _ in COLUMNS))
    with contextlib.chdir(BENCHMARKS if options.workloads else "."):
        for name in [each for each in options.names if "=" not in each] or known:
            experiment, *overrides = known.get(name, [name])
            print_kernels(name, [f"experiment={experiment}", *overrides, *changes], options)


if __name__ == "__main__":
    try:
        main()
    except SettingError as error:
        sys.exit(f"error: {error}")
