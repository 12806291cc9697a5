"""Picks the subcommand, and turns the user's mistakes into one line and an exit status."""

import atexit
import gc
import importlib
import io
import logging
import sys

import yaml

import dopatorch
from dopatorch.errors import SettingError, complain
from dopatorch.experiments import CONF, GROUPS
from dopatorch.experiments.slurm import outlasting_preemption

COMMANDS = {name: f"dopatorch.cli.{name}" for name in ("report", "fit", "tracks", "signals")}
"""Modules with a `main(arguments)` and a `USAGE`."""

USAGE = """\
Reinforcement learning as the brain might do it.

  dopatorch                                    the place-cell rat
  dopatorch experiment=cliff agent=sarsa agent.alpha=0.5 seeds=100 episodes=500
  dopatorch experiment=cliff '+grid.agent.alpha=[0.1,0.3,0.5]'
  dopatorch experiment=cliff '+grid.agent.alpha={log:[0.01,1],n:20}'
  dopatorch -m experiment=cliff agent=sarsa,q_learning
  dopatorch experiment=cliff --cfg job         show every setting, and run nothing
  dopatorch resume=RUN_DIR [episodes=N] [trust=true] [allow_changes=true]
  dopatorch report RUN_OR_MULTIRUN_DIR
  dopatorch fit data=trials.csv model=q_learning
  dopatorch tracks data=FILE_OR_DIR unit=cm
  dopatorch signals data=events.csv trace=photometry.csv
  dopatorch --version

Top-level keys: seed, seeds, episodes or total_steps, max_steps, grid, record, evaluation, init_from,
callbacks, logger, dtype, device, engine, threads.
"""


def help_text() -> str:
    """The usage, the experiments and the options of each group."""
    experiments = {
        path.stem: yaml.safe_load(path.read_bytes()) for path in sorted(CONF.glob("experiment/*.yaml"))
    }
    width = max(map(len, experiments))
    listed = [f"  {name:{width}}  {config['description']}" for name, config in experiments.items()]
    groups = [
        f"{group}: {', '.join(sorted(x.stem for x in CONF.glob(f'{group}/*.yaml')))}" for group in GROUPS
    ]
    return "\n".join(
        [USAGE, "experiment:", *listed, "", *groups, "", "For Hydra's own flags: dopatorch --hydra-help"]
    )


def _collect_garbage_less() -> None:
    """The libraries' objects never die, and looking them over would take a third of a short run."""
    gc.set_threshold(1_000_000)  # objects before the first collection, of which the imports make over half
    gc.callbacks.append(lambda *_: gc.set_threshold(200_000))
    atexit.register(gc.freeze)


def _speak_utf8() -> None:
    """Windows gives redirected output a code page that has no Greek letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def main(arguments: list[str] | None = None) -> int:
    """Run the command, by default with the program's own arguments, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        _collect_garbage_less()
    _speak_utf8()
    module = COMMANDS.get(arguments[0]) if arguments else None
    if module:
        arguments = arguments[1:]
    if {"-h", "--help"} & set(arguments):
        print(importlib.import_module(module).USAGE if module else help_text())
        return 0
    if arguments == ["--version"]:
        print("dopatorch", dopatorch.__version__)
        return 0
    logging.basicConfig(format="%(message)s")
    try:
        with outlasting_preemption():
            importlib.import_module(module or "dopatorch.cli.train").main(arguments)
    except (SettingError, OSError) as error:
        return complain(error)
    except KeyboardInterrupt:
        return 130
    return 0
