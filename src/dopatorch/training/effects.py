"""Refuses a setting that would have no effect at any point of a run.

Each part says by `idle_settings` which of its settings a run would never use. Only a request for a new run is
judged, so a stored run opens whatever it holds.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dopatorch.checks import Idle, Scope
from dopatorch.core import Discrete, Part
from dopatorch.core.generators import Generators
from dopatorch.errors import SettingError
from dopatorch.nn import Features, Metric
from dopatorch.training.grid import Point, lies_in, short_key
from dopatorch.training.run import Run
from dopatorch.training.settings import Record


class Setting(NamedTuple):
    """One setting of a part, or of the run's `record`, at one grid point."""

    key: str
    owner: Any
    name: str
    value: Any
    need: str | None
    """What would give it an effect, or None if it has one."""

    @property
    def default(self) -> Any:
        """The value in the signature of its owner's class."""
        return inspect.signature(type(self.owner).__init__).parameters[self.name].default

    @property
    def changed(self) -> bool:
        """Whether it differs from its default. A part does if it is of another class."""
        if isinstance(self.value, Part) and self.default is None:
            usual = self.owner.replace(**{self.name: None}).settings[self.name]
            return type(self.value) is not type(usual)
        return not np.array_equal(self.value, self.default)

    @property
    def asked_for(self) -> bool:
        """Whether it is `changed`, or is a 0 in the place of a default of −0, as a schedule's end may be."""
        if isinstance(self.default, float):
            return repr(self.value) != repr(self.default)
        return self.changed


def declared_idle(part: Part, scope: Scope) -> Idle:
    """A user's subclass may use what its parent does not, so it is taken only at its own word."""
    shipped = type(part).__module__.startswith("dopatorch.")
    speaks = shipped or "idle_settings" in vars(type(part))
    unbuilt = isinstance(part, Features | Metric) and not hasattr(part, "size")
    if speaks and not unbuilt:
        yield from part.idle_settings(scope)


def _parts(part: Part, path: str) -> Iterator[tuple[str, Part]]:
    """`part` and the parts among its settings, by dotted key."""
    yield path, part
    for name, value in part.settings.items():
        if isinstance(value, Part):
            held = getattr(part, name, None)  # which may be a copy, and the one that was built
            yield from _parts(held if type(held) is type(value) else value, f"{path}.{name}")


def _record_needs(record: Record, episodes: int, open_ended: bool) -> dict[str, str]:
    if not record.seeds and not record.learners:
        return {"record.episodes": "record.seeds or record.learners"}
    listed = () if isinstance(record.episodes, str) else record.episodes
    if open_ended and min(listed, default=0) < 0:
        return {"record.episodes": "numbers from 0 on, since with total_steps the last episode is not known"}
    if outside := [k for k in listed if not -episodes <= k < episodes]:
        return {"record.episodes": f"an episode {outside[0]}, and this run has 0 to {episodes - 1}"}
    return {}


def settings_at(run: Run, point: Point, episodes: int | None = None) -> list[Setting]:
    """Every setting at a grid point, judged for the run's own length or for a number of episodes."""
    with run.environment(), Generators(run.settings.seed).in_use():
        learner = run.build(point)
    env = learner.env
    record = run.settings.record
    single_action = isinstance(env.actions, Discrete) and env.actions.size == 1
    scope = Scope(episodes or run.settings.episodes, int(learner.max_steps), env.single_step, single_action)
    scope = scope._replace(total_steps=None if episodes else run.settings.total_steps)
    parts = [*_parts(learner.agent, "agent"), *_parts(env, "env")]
    needs = _record_needs(record, scope.episodes, run.settings.open_ended)
    for path, part in parts:
        for names, need in declared_idle(part, scope):
            for name in names.split():
                needs.setdefault(name if name.startswith("env.") else f"{path}.{name}", need)
    found = [Setting("record.episodes", record, "episodes", record.episodes, needs.get("record.episodes"))]
    for path, part in parts:
        for name, value in part.settings.items():
            key = f"{path}.{name}"
            lacking = next((needs[each] for each in needs if lies_in(key, each)), None)
            found.append(Setting(short_key(key), part, name, value, lacking))
    return found


class Verdict:
    """Gathers, over grid points and over jobs, the chosen settings that have had no effect so far."""

    def __init__(self) -> None:
        self.idle: dict[str, str] = {}
        self.used: set[str] = set()

    def hear(self, run: Run, chosen: Callable[[Setting], bool], episodes: int | None = None) -> None:
        """Look at a run's chosen settings.

        Points that differ only in numbers have the same settings, so most need no look.
        """
        seen = set()
        for point in run.points:
            kind = repr([value for value in point.values() if not isinstance(value, int | float)])
            if kind not in seen or self.idle:
                seen.add(kind)
                self._note(settings_at(run, point, episodes), chosen)

    def _note(self, settings: Iterable[Setting], chosen: Callable[[Setting], bool]) -> None:
        for setting in settings:
            if setting.need is None:
                self.used.add(setting.key)
                self.idle.pop(setting.key, None)
            elif setting.key not in self.used and setting.value is not None and chosen(setting):
                self.idle.setdefault(setting.key, setting.need)

    def enforce(self) -> None:
        """Raise if a chosen setting has had no effect anywhere."""
        if self.idle:
            key, need = next(iter(self.idle.items()))
            raise SettingError(f"{key} would have no effect: it needs {need}")


def require_run_effects(run: Run, watched: bool) -> None:
    """Refuses an idle setting of a new run itself. It is `watched` if it has callbacks or loggers."""
    if run.settings.log_every and not watched:
        raise SettingError("log_every would have no effect: it needs callbacks or a logger")
    every = run.settings.evaluation.every
    if every and every > run.settings.episodes:
        raise SettingError(
            f"evaluation.every would have no effect: it needs a run of at least {every} episodes"
        )


def require_effects(run: Run, watched: bool = False) -> None:
    """Refuses an idle setting of parts that were made in Python, if it is in the grid or not its default."""
    require_run_effects(run, watched)
    varied = {short_key(key) for key in run.points[0]}
    verdict = Verdict()
    verdict.hear(run, lambda setting: setting.key in varied or setting.asked_for)
    verdict.enforce()
