"""The finished runs in a directory, merged into one table and one report."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dopatorch.analysis.comparison import Comparison, Objective
from dopatorch.analysis.measures import count_text
from dopatorch.analysis.page import Section, draw
from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import CONFIG, MULTIRUN, SUMMARY, Blueprint, other_command
from dopatorch.experiments.differences import differences
from dopatorch.experiments.report import TOP, overflow_warning, stored_pictures, sweep_drawings
from dopatorch.experiments.stored import OnDisk, Stored

COURSE = ("total_steps", "init_from", "callbacks")
"""Settings that change what is learnt, and that older runs lack."""
NOT_SETTINGS = ("seed", "seeds", "threads")
"""Jobs that differ only in these are more seeds of one setting."""


def job_folders(directory: Path) -> dict[str, Path]:
    """The folders of the runs below a directory, finished or not, by their relative paths."""
    found = (path.parent for path in directory.rglob(CONFIG) if not other_command(path.parent))
    folders = sorted(found, key=lambda folder: (len(str(folder)), folder))
    return {str(folder.relative_to(directory)): folder for folder in folders}


def open_directory(directory: Path, trusted: bool) -> OnDisk:
    """The run that a directory holds, or all the finished runs below it."""
    directory = directory.expanduser().resolve()
    if not directory.is_dir():
        raise SettingError(f"{directory} is not a directory")
    if (directory / CONFIG).exists():
        Blueprint.read(directory)  # which refuses what is not a run
        named = {".": directory}
    else:
        named = job_folders(directory)
    jobs = {name: Stored(folder, trusted) for name, folder in named.items() if (folder / SUMMARY).exists()}
    if not jobs:
        remedy = "; continue it with resume=" if named else ""
        raise SettingError(f"{directory} holds no finished run{remedy}")
    if "." in jobs:
        return jobs["."]
    expected = set(named)
    if (directory / MULTIRUN).exists():  # a job that was refused leaves a gap in the numbers
        last = max((int(name) for name in named if name.isdigit()), default=0)
        expected.update(map(str, range(last)))
    return Multirun(directory, jobs, sorted(expected - jobs.keys()))


def _meaning(blueprint: Blueprint) -> str:
    """Equal for jobs that are more seeds of one setting."""
    course = [blueprint.settings.get(key) for key in COURSE]
    return repr((blueprint.definition("episodes"), blueprint.measures, course))


def _varied(blueprints: dict[str, Blueprint]) -> pd.DataFrame:
    """A row for each job, with a column for each key in which their command lines differ.

    The same command line means something else once a config file has been edited. If that happened, the
    column `config` names the first job that has the same meaning.
    """
    given = pd.DataFrame([each.given() for each in blueprints.values()], list(blueprints))
    given = given.astype({key: str for key in given if given[key].dtype == object})
    keys = [key for key in given if given[key].nunique(dropna=False) > 1 and key not in NOT_SETTINGS]
    varied = given[keys].rename(columns={"episodes": "run_episodes"})
    meanings = pd.Series({name: _meaning(each) for name, each in blueprints.items()})
    same_line = varied.assign(config="").duplicated()
    same_meaning = varied.assign(config=meanings).duplicated()
    if (same_line & ~same_meaning).any():
        varied["config"] = meanings.index.to_series().groupby(meanings).transform("first")
    return varied


class Multirun(OnDisk):
    """Several runs. Their tables have a `job` column, and one for each setting that the jobs vary."""

    jobs: dict[str, Stored]

    def __init__(self, directory: Path, jobs: dict[str, Stored], unfinished: list[str]) -> None:
        self.directory = directory
        self.jobs = jobs
        self.unfinished = unfinished
        varied = _varied({name: job.blueprint for name, job in jobs.items()})
        self.keys = list(varied.columns)
        self.values: dict[Any, Any] = {name: {} for name in jobs} | varied.to_dict("index")
        """For each job, its values of `keys`."""

    def single(self, job: str | int | None = None) -> Stored:
        if job is None and len(self.jobs) == 1:
            job = next(iter(self.jobs))
        if str(job) not in self.jobs:
            raise SettingError(
                f"these results are of several runs, so job must be one of {', '.join(self.jobs)}; "
                "name it as in .learner(0, job=NAME) or .jobs[NAME]"
            )
        return self.jobs[str(job)]

    def _merged(self, frames: list[pd.DataFrame]) -> pd.DataFrame:
        labelled = []
        for name, frame in zip(self.jobs, frames):
            values = {key: value for key, value in self.values[name].items() if key not in frame}
            labelled.append(frame.assign(job=name, **values))
        return pd.concat(labelled, ignore_index=True)

    def read(self, table: str) -> pd.DataFrame:
        return self._merged([job.read(table) for job in self.jobs.values()])

    @cached_property
    def summary(self) -> dict[str, Any]:  # type: ignore[override]
        rows = self._merged([pd.DataFrame(job.summary["results"]) for job in self.jobs.values()])
        return {
            "jobs": {name: job.summary for name, job in self.jobs.items()},
            "results": rows.to_dict("records"),
        }

    def extent(self) -> str:
        return f"{sum(job.summary['learners'] for job in self.jobs.values()):,} learners in a multirun"

    @cached_property
    def comparison(self) -> Comparison:  # type: ignore[override]
        blueprints = [job.blueprint for job in self.jobs.values()]
        objective = Objective(**blueprints[0].objective)
        if len({repr((each.experiment, each.objective)) for each in blueprints}) > 1:
            raise SettingError(
                "these runs differ in experiment or objective, so their settings cannot be ranked"
            )
        keys = dict.fromkeys([*self.keys, *(key for each in blueprints for key in each.settings["grid"])])
        labels = (job.summary.get("measures", {}).get(objective.measure) for job in self.jobs.values())
        return Comparison(
            self.roster, list(keys), objective, " or ".join(dict.fromkeys(filter(None, labels)))
        )

    def _curves(self, learners: pd.DataFrame, column: str) -> np.ndarray:
        """A column of the episodes of some rows of `learners`, as (learners, episodes).

        It is NaN after a learner's last episode.
        """
        table = np.full((len(learners), max(1, learners.episodes.max())), np.nan)
        for name, rows in learners.reset_index(drop=True).groupby("job"):
            theirs = [("learner", "in", list(rows.learner))]
            values = self.jobs[str(name)].read(
                "episodes", columns=["learner", "episode", column], filters=theirs
            )
            places = rows.index[pd.Index(rows.learner).get_indexer(pd.Index(values.learner))]
            table[places, values.episode] = values[column]
        return table

    def _section(self, directory: Path | None) -> Section:
        """For jobs of one experiment. Its name goes before those of the figures."""
        first = next(iter(self.jobs.values()))
        section = Section(
            first.blueprint.experiment, first.blueprint.description, overflow_warning(self.roster)
        )
        prefix = f"{Path(section.title).name}_"
        if len(self.jobs) == 1:
            pictures = stored_pictures(first.directory)
            if first.blueprint.figures and not pictures:  # it was to be compared with others
                pictures = first.sections()[0].figures
            section.figures = {prefix + name: picture for name, picture in pictures.items()}
        else:
            ranking = self.comparison.ranking
            seeds = count_text(ranking.seeds.to_numpy(), "seed")
            episodes = count_text(
                np.array([job.summary["episodes"] for job in self.jobs.values()]), "episode"
            )
            settings = count_text(len(ranking), "setting")
            section.text += f" {len(self.jobs)} jobs: {settings} × {seeds} × {episodes}."
            section.tables = [self.comparison.table(TOP), *self.comparison.difference_tables()]
            section.figures = draw(sweep_drawings(self.comparison, self._curves, prefix), directory)
        compared = [
            ({key: value for key, value in self.values[name].items() if pd.notna(value)}, job.blueprint)
            for name, job in self.jobs.items()
        ]
        section.text = "\n".join([section.text, *differences(compared)])
        return section

    def sections(self, directory: Path | None = None) -> list[Section]:
        """Jobs of one experiment are compared. Several experiments make a gallery."""
        groups: dict[str, dict[str, Stored]] = {}
        for name, job in self.jobs.items():
            groups.setdefault(job.blueprint.experiment, {})[name] = job
        experiments = {name: Multirun(self.directory, jobs, []) for name, jobs in groups.items()}
        sections = [each._section(directory) for each in experiments.values()]
        if len(sections) > 1 or not sections[0].tables:
            contents = pd.DataFrame(
                {"experiment": name, "jobs": ", ".join(each.jobs), "learners": len(each.roster)}
                for name, each in experiments.items()
            )
            sections.insert(
                0, Section("Gallery", f"{len(experiments)} experiments.", tables=[("", contents)])
            )
        if self.unfinished:
            names = ", ".join(self.unfinished)
            sections[0].warnings.append(f"These jobs failed or have not finished, and are left out: {names}.")
        return sections
