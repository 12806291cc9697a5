"""`dopatorch report`: draws a run's report again, or merges the jobs of a multirun."""

from pathlib import Path

from dopatorch.errors import SettingError

USAGE = """\
dopatorch report RUN_OR_MULTIRUN_DIR [trust=true]

Writes report.html in that directory. For a multirun it compares the jobs of each experiment.
trust=true allows importing your own classes and figures, if a single run names any."""


def main(arguments: list[str]) -> None:
    paths = [each for each in arguments if each != "trust=true"]
    if len(paths) != 1:
        raise SettingError("report takes one directory: dopatorch report RUN_OR_MULTIRUN_DIR")
    from dopatorch.cli.summary import ROWS, closing_summary, show
    from dopatorch.experiments.job import Job
    from dopatorch.experiments.report import (  # --help need not wait for these
        write_merged_report,
        write_report,
    )
    from dopatorch.experiments.stored import Runs

    runs = Runs.find(directory := Path(paths[0]).expanduser().resolve())
    if "." in runs.jobs:
        job = Job(runs.jobs["."].blueprint, directory, "trust=true" in arguments)
        evaluation = job.analysis.evaluate(job.load())
        write_report(evaluation, directory)
        closing_summary(evaluation, directory)
    else:
        first, *_ = write_merged_report(runs, directory)
        show(f"{first.title}: {first.text}", first.tables[0][1].head(ROWS), first.warnings, directory)
