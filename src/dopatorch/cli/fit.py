"""`dopatorch fit`: fits models to each subject's choices."""

import dataclasses
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from omegaconf import DictConfig
from pydantic import Field

from dopatorch.checks import Count, Index, Real, validate
from dopatorch.cli.data import data_job
from dopatorch.cli.hydra_app import launch
from dopatorch.errors import BadValue, SettingError, Unknown, within
from dopatorch.experiments import CONF
from dopatorch.files import write_text

if TYPE_CHECKING:
    from dopatorch.animals.fitting.models import Model

SAMPLE = Path(__file__).parents[1] / "animals" / "fitting" / "sample.csv"
USAGE = f"""\
Fit learning models to each subject's trial-by-trial choices.

  dopatorch fit data=sample                    on simulated data
  dopatorch fit data=trials.csv model=q_learning
  dopatorch fit data=trials.csv 'model=[q_learning,forgetting]'
  dopatorch fit data=trials.csv columns.choice=side missed=2
  dopatorch fit data=trials.csv 'bounds.beta=[0,50]' 'priors.alpha=[beta,2,2]'
  dopatorch fit --cfg job                      show every setting, and run nothing

The table has one row per trial, with the columns subject, choice, reward and optionally session.

model: {", ".join(sorted(path.stem for path in CONF.glob("model/*.yaml")))}"""

Code = str | bool | int | float


@dataclasses.dataclass(frozen=True)
class Settings:
    data: str
    model: Mapping[str, Mapping[str, Any]]
    columns: Mapping[str, str | int | list[str | int] | None]
    arms: Sequence[Code] | None
    missed: Code | Sequence[Code] | None
    rewards: Sequence[Real] | Literal["any"] | None
    bounds: Mapping[str, Any]
    priors: Mapping[str, Any]
    restarts: Annotated[Count, Field(le=1000)] | None
    simulations: Index
    seed: Annotated[Index, Field(lt=2**31)]
    engine: Literal["auto", "fused", "eager"]
    threads: Count | None


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    agent: dict[str, Any]
    parameters: dict[str, dict[str, Any]]


def main(arguments: list[str]) -> None:
    # Any parameter may get bounds or a prior.
    launch(job, "fit", [re.sub(r"^\+?(?=(bounds|priors)\.)", "++", each) for each in arguments])


def job(config: DictConfig) -> None:
    with data_job(config, Settings, SAMPLE, "the trials, as in: dopatorch fit data=trials.csv") as given:
        _run(*given)


def _run(settings: Settings, config: str, path: Path, directory: Path) -> None:
    from dopatorch.animals.fitting.choices import read_choices

    choices = read_choices(path, settings.columns, settings.arms, settings.missed, settings.rewards)
    print(*choices.notes, sep="\n", flush=True)

    from dopatorch.animals.fitting import report  # a faulty table is refused before these slow imports
    from dopatorch.animals.fitting.fit import check, fit
    from dopatorch.experiments.terminal import show
    from dopatorch.training.run import available_cores

    options: dict[str, Any] = {key: getattr(settings, key) for key in ("restarts", "seed", "engine")}
    options["threads"] = settings.threads or available_cores()
    chosen = models(settings.model, settings.bounds, settings.priors)
    if settings.restarts and not any(model.free for model in chosen):
        raise BadValue("restarts", " has no effect, as equal bounds fix every parameter")
    fits = [fit(model, choices, **options) for model in chosen]
    trials = report.write_tables(fits, directory)
    write_text(directory / "config.yaml", config)
    checked = fits if settings.simulations else []
    checks = {each.model.name: check(each, settings.simulations, **options) for each in checked}
    title = f"Fits to {path.name}"
    report.write_report(title, fits, checks, trials, config, directory)
    speed = f"The search took {sum(each.seconds for each in fits):.2f} s."
    show(title, report.ranking(fits), [*map(report.medians, fits), *report.warnings(fits), speed], directory)


def models(configs: Mapping[str, Any], bounds: Mapping[str, Any], priors: Mapping[str, Any]) -> "list[Model]":
    """The models that the group `model` describes, with `bounds` and `priors` in place of their own."""
    if not configs:
        raise SettingError("name a model, as in model=q_learning")
    if os.getcwd() not in sys.path:  # for the user's own agents
        sys.path.append(os.getcwd())
    built = [_model(name, config, {"bounds": bounds, "prior": priors}) for name, config in configs.items()]
    names = {name for model in built for name in model.parameters}
    if unknown := (bounds.keys() | priors.keys()) - names:
        raise Unknown("parameter", min(unknown), names)
    if fixed := priors.keys() - {name for model in built for name in model.free}:
        raise BadValue(f"priors.{min(fixed)}", " has no effect, as equal bounds fix that parameter")
    return built


def _model(name: str, config: Mapping[str, Any], changes: Mapping[str, Mapping[str, Any]]) -> "Model":
    from dopatorch.animals.fitting.models import Model, Parameter
    from dopatorch.experiments.assemble import instantiate

    if not re.fullmatch(r"[\w-]+", name):
        raise SettingError(f"the name of a model may hold only letters, digits, _ and -, unlike {name!r}")
    with within(f"model.{name}"):
        given, parameters = validate(ModelConfig, **config), {}
        for key, own in given["parameters"].items():
            changed = {field: values[key] for field, values in changes.items() if key in values}
            with within(f"parameters.{key}"):
                parameters[key] = Parameter(**validate(Parameter, **own | changed))
        with within("agent"):
            agent = instantiate(given["agent"])
        return Model(**validate(Model, name, agent, parameters))
