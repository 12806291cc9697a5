"""`dopatorch tracks`: measures recorded paths, sets them beside the models, and replays them."""

import shlex
from pathlib import Path
from typing import Any

from dopatorch.cli.data import run
from dopatorch.datasets import TRACKS as SAMPLE
from dopatorch.experiments.animals import tracks

USAGE = f"""\
Measure recorded paths, set them beside the models, and replay them through a TD learner.

  dopatorch tracks data=sample 'platform=[20,20,6]'       on simulated data
  dopatorch tracks data=FILE_OR_DIR unit=cm
  dopatorch tracks data=maze/ 'pool=[100,100,100]' 'platform=[50,110,6]' time_limit=90
  dopatorch tracks data=maze/ groups=rats.csv 'probes=[13]'
  dopatorch tracks data=RUN_DIR                           the paths of experiment=water_maze
  dopatorch tracks data=video.csv bodypart=nose time_unit=0.04 unit=0.21
  dopatorch tracks data=bare.txt columns.time=1 columns.x=2 columns.y=3 unit=mm
  dopatorch tracks --cfg job                              show every setting, and run nothing

It reads tables of time, x and y as CSV, text or xlsx, among them the exports of EthoVision, ANY-maze,
ezTrack, DeepLabCut and SLEAP, and .npz files.
The pool and the platform are [x,y,radius], in cm.
The sample is {SAMPLE}"""


def main(arguments: list[str]) -> None:
    """Runs the command."""
    run(tracks, arguments, _advice)


def _advice(study: Any, directory: Path) -> list[str]:
    folder = shlex.quote((directory / "conf").as_posix())
    command = f"dopatorch --config-dir {folder} experiment=rat +measured=rat"
    return [f"To use them: {command}"] if study.estimate else []
