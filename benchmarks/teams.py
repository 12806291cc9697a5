"""Times the GPU's kernels alone, with each number of threads for a learner. `*` marks the engine's choice."""

import argparse
import time

from compare import WORKLOADS

from dopatorch.core.population import reseed, select
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.gpu.card import on_card
from dopatorch.engine.gpu.runner import FusedOnGpu
from dopatorch.engine.gpu.schedule import TEAMS
from dopatorch.engine.pace import Paced
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve

MADE = 64  # learners. The rest are copies with other random numbers, since making them would take longer.


def speed(engine: FusedOnGpu, seconds: float) -> float:
    """In millions of steps per second, in the last chunk."""
    paced = Paced(engine)
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        paced.advance(None)
    return paced.speed / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu --teams", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--learners", type=int, default=65536)
    parser.add_argument("--seconds", type=float, default=0.6)
    options = parser.parse_args()
    print("| M steps/s |", " | ".join(map(str, TEAMS)), "|\n" + "|---" * (len(TEAMS) + 1) + "|")
    for name in options.workloads or WORKLOADS:
        experiment, *overrides = WORKLOADS[name]["overrides"]
        run = assemble(resolve(composer("config"), [f"experiment={experiment}", *overrides, f"seeds={MADE}"]))
        cells = []
        with run.environment():
            recording = choose_engine(run.cohorts[0], "fused").recording
            (made,) = on_card(run.cohorts[:1])
            chosen = FusedOnGpu(made, recording).kernels[False][0].team
            numbers = made.learner.new_tensor(range(options.learners))
            for team in TEAMS:
                population = select(made, numbers % MADE)
                reseed(population, numbers)
                population.run_until(10**9)
                cell = f"{speed(FusedOnGpu(population, recording, team=team), options.seconds):,.1f}"
                cells.append(f"{cell} *" if team == chosen else cell)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
