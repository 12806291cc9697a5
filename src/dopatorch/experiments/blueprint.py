"""A run as plain data, which is what its `config.yaml` holds."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from dopatorch.errors import SettingError
from dopatorch.training.formats import FORMAT_VERSION, check_format, release_of
from dopatorch.training.migration import upgraded_config

CONFIG = "config.yaml"
SUMMARY = "summary.json"
MULTIRUN = "multirun.yaml"
"""What Hydra leaves in the directory of a sweep."""
OTHER_TABLES = {"signals": "signals.parquet", "fit": "fits.parquet", "tracks": "tracks.parquet"}


@dataclass
class Variant:
    """The agent and the task at the grid points that agree with `when`."""

    when: dict[str, Any]
    choices: dict[str, str]
    """The option picked from each config group."""
    agent: dict[str, Any]
    env: dict[str, Any]


@dataclass
class Blueprint:
    """All that is needed to make a run, and its report."""

    experiment: str
    description: str
    settings: dict[str, Any]
    variants: list[Variant]
    measures: list[Any]
    figures: list[Any]
    objective: dict[str, Any]
    overrides: list[str] = field(default_factory=list)
    swept: list[str] = field(default_factory=list)
    """The keys that the multirun varies, if this is one of its jobs."""
    origin: str = "."
    """The directory that relative paths start from."""
    release: str | None = field(default_factory=lambda: release_of("dopatorch"))
    """That of dopatorch, whose defaults went into the settings. Format version 1 did not say."""
    format_version: int = FORMAT_VERSION

    def home(self) -> Path:
        """The absolute `origin`, or the working directory if that is gone."""
        return Path(self.origin if Path(self.origin).is_dir() else ".").absolute()

    def given(self) -> dict[str, float | str]:
        """What the command line set, apart from the grid. This is what the jobs of a multirun vary."""
        pairs = (each.lstrip("+").partition("=") for each in self.overrides)
        return {key: _scalar(text) for key, _, text in pairs if not key.startswith(("grid.", "~", "resume"))}

    def variant_at(self, point: dict[str, Any]) -> int:
        """The number of a grid point's variant."""
        return next(k for k, variant in enumerate(self.variants) if variant.when.items() <= point.items())

    def definition(self, *settings: str) -> str:
        """Equal for runs with the same agents, the same tasks and the same values of these settings."""
        return repr((self.variants, [self.settings[key] for key in ("max_steps", "dtype", *settings)]))

    def text(self) -> str:
        """The content of `config.yaml`."""
        return yaml.dump(asdict(self), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)

    @classmethod
    def read(cls, directory: Path) -> Self:
        path = directory / CONFIG
        if not path.is_file():
            raise SettingError(f"{directory} holds no run: it has no {CONFIG}")
        if command := other_command(directory):
            raise SettingError(
                f"{directory} holds the results of `dopatorch {command}`, not a training run. "
                "That command has written its report.html"
            )
        try:
            content = yaml.load(path.read_bytes(), yaml.CSafeLoader)
            check_format(path, content["format_version"])
            content = upgraded_config(content)
            content["variants"] = [Variant(**each) for each in content["variants"]]
            blueprint = cls(**content)
            blueprint._try_out()
        except yaml.YAMLError as error:
            raise SettingError(f"{path} is damaged: {error}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise SettingError(f"{path} is damaged, or is not a run's config ({error!r})") from None
        return blueprint

    def _try_out(self) -> None:
        """Fail now, and not in the middle of a command, if an edit has removed a key or emptied a value."""
        self.definition("seed", "seeds", "episodes", "grid")
        self.given()
        self.home()
        for variant in self.variants:
            variant.when.items()


def other_command(directory: Path) -> str | None:
    """The command that wrote this directory, if it was not training."""
    return next((name for name, table in OTHER_TABLES.items() if (directory / table).exists()), None)


def _scalar(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip("'")  # the quotes that a path was given
