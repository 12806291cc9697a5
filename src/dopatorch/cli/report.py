"""`dopatorch report`: draws a run's report again, or merges the jobs of a multirun."""

from pathlib import Path

from dopatorch.errors import SettingError

USAGE = """\
dopatorch report RUN_OR_MULTIRUN_DIR [trust=true]

Writes report.html in that directory. For a multirun it compares the jobs of each experiment.
trust=true allows importing your own classes and figures, if a single run names any."""


def main(arguments: list[str]) -> None:
    """Write the report of the directory that the arguments name."""
    paths = [each for each in arguments if each != "trust=true"]
    if len(paths) != 1:
        raise SettingError("report takes one directory: dopatorch report RUN_OR_MULTIRUN_DIR")
    from dopatorch.experiments.terminal import redraw  # --help need not wait for it

    redraw(Path(paths[0]), trusted="trust=true" in arguments)
