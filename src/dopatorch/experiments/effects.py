"""Which settings a command has chosen, so that an idle one is refused."""

import contextlib
import itertools
import logging
from collections.abc import Sequence

from hydra.core.override_parser.types import Glob, IntervalSweep
from hydra.errors import HydraException

from dopatorch.errors import SettingError
from dopatorch.experiments import CONF, GROUPS
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import Composer, sets_any
from dopatorch.experiments.idle_options import check_options
from dopatorch.experiments.loader import parsed
from dopatorch.experiments.resolve import Request, resolve
from dopatorch.training.effects import Setting, Verdict, require_run_effects
from dopatorch.training.grid import lies_in
from dopatorch.training.run import Run

log = logging.getLogger(__name__)
ENDLESS = 2**61  # episodes
LENGTHS = ("episodes", "max_steps", "total_steps")
RESHAPING = (
    *GROUPS,
    "grid",
    "conditions",
    "tuned",
    "max_steps",
    "total_steps",
    "metric@agent",
    "agent@agent",
)
"""The keys by which a command can leave a value in a config file without an effect."""


def _hear(verdict: Verdict, request: Request, run: Run) -> None:
    """Adds the typed settings to the verdict, and refuses at once an idle one that a config file sets.

    The files are not judged if the command changes the agent or the task: an experiment's tuned `alpha_v` is
    no reason to refuse `agent.baseline=false`.
    """
    require_run_effects(run, watched=bool(run.settings.callbacks or run.settings.logger))
    dotted = [key for key in request.typed if "." in key]

    def typed(setting: Setting) -> bool:
        return "." in setting.key and any(lies_in(key, setting.key) for key in dotted)

    def filed(setting: Setting) -> bool:
        if setting.key == "record.episodes":  # the command has a default of its own
            return setting.value != "doubling" and "record.seeds" not in request.typed
        return setting.asked_for if setting.key in request.filed else setting.changed

    if not sets_any(request.overrides, *RESHAPING):
        files = Verdict()
        files.hear(run, filed, ENDLESS if "episodes" in request.typed else None)
        files.enforce()
    if dotted:
        verdict.hear(run, typed)


def _note_what_comes_too_late(request: Request, run: Run) -> None:
    """A short run is allowed, but it is not the experiment if the task's change never comes."""
    planned = {key for key in request.filed if lies_in(key, "env")}
    if not planned or not sets_any(request.overrides, *LENGTHS):
        return
    short = Verdict()
    short.hear(run, lambda setting: setting.key in planned)
    if short.idle:
        endless = Verdict()
        endless.hear(run, lambda setting: setting.key in planned, ENDLESS)
        for key in sorted(short.idle.keys() - endless.idle.keys()):
            log.warning("The experiment's %s has no effect: it needs %s.", key, short.idle[key])


def check_run(request: Request, run: Run) -> None:
    """Refuses a setting that has no effect at any grid point."""
    verdict = Verdict()
    _hear(verdict, request, run)
    verdict.enforce()
    check_options(request, run)
    _note_what_comes_too_late(request, run)


def _values(text: str) -> list[str]:
    """The overrides that a sweep stands for. A continuous one is known by its ends."""
    override = parsed(text)
    if not override.is_sweep_override():
        return [text]
    key = override.get_key_element()
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        return [f"{key}={sweep.start}", f"{key}={sweep.end}"]
    if isinstance(sweep, Glob):
        options = sorted(path.stem for path in CONF.glob(f"{override.key_or_group}/*.yaml"))
        return [f"{key}={option}" for option in sweep.filter(options)]
    return [f"{key}={value}" for value in override.sweep_string_iterator()]


def _one_seed(request: Request) -> Run:
    """The run with one seed on the CPU, since a sweep is started from a machine that need not hold it."""
    record = request.settings["record"]
    few = record | {"learners": [0]} if record.get("learners") else record
    request.settings |= {"seeds": 1, "device": "cpu", "record": few}
    return assemble(request)


def check_sweep(compose: Composer, overrides: Sequence[str]) -> None:
    """Refuses a setting that has no effect in any job of a multirun."""
    verdict = Verdict()
    with contextlib.suppress(HydraException):  # Hydra says what is wrong with the command when it starts
        axes = [_values(each) for each in overrides]
        first = [values[0] for values in axes if values]
        with contextlib.suppress(SettingError):
            in_file = compose(first).hydra.sweeper.get("params") or {}
            axes = [*(_values(f"{key}={sweep}") for key, sweep in in_file.items()), *axes]
        for job in itertools.product(*axes):
            try:
                request = resolve(compose, job)
                run = _one_seed(request)
            except Exception:  # that job will report it, and cost the others nothing
                continue
            _hear(verdict, request, run)
            if not verdict.idle:
                return
    verdict.enforce()
