"""`dopatorch tracks`: measures recorded paths, sets them beside the models, and replays them."""

from pathlib import Path

from omegaconf import DictConfig

from dopatorch.animals.tracking.settings import Settings
from dopatorch.cli.data import data_job
from dopatorch.cli.hydra_app import launch

SAMPLE = Path(__file__).parents[1] / "animals" / "tracking" / "sample.csv"
USAGE = """\
Measure recorded paths, set them beside the models, and replay them through a TD learner.

  dopatorch tracks data=sample 'platform=[20,20,6]'       on simulated data
  dopatorch tracks data=FILE_OR_DIR unit=cm
  dopatorch tracks data=maze/ 'pool=[100,100,100]' 'platform=[50,110,6]' time_limit=90
  dopatorch tracks data=video.csv bodypart=nose time_unit=0.04 unit=0.21
  dopatorch tracks data=bare.txt columns.time=1 columns.x=2 columns.y=3 unit=mm
  dopatorch tracks --cfg job                              show every setting, and run nothing

It reads tables of time, x and y as CSV, text or xlsx, among them the exports of EthoVision, ANY-maze,
ezTrack, DeepLabCut and SLEAP, and .npz files.
The pool and the platform are [x,y,radius], in cm."""


def main(arguments: list[str]) -> None:
    launch(job, "tracks", arguments)


def job(config: DictConfig) -> None:
    from dopatorch.animals.tracking.read import read_tracks

    with data_job(config, Settings, SAMPLE, "the tracks, as in: dopatorch tracks data=FILE_OR_DIR") as given:
        settings, text, path, directory = given
        reading = read_tracks(
            path,
            settings.columns,
            settings.unit,
            settings.time_unit,
            pool=settings.pool,
            bodypart=None if settings.bodypart is None else str(settings.bodypart),
            confidence=settings.confidence,
            max_speed=settings.max_speed,
            namesakes=settings.namesakes,
        )

        from dopatorch.animals.tracking.study import Study  # a faulty file is refused before torch loads
        from dopatorch.experiments.terminal import show

        study = Study(reading, settings)
        study.write(directory, text)
        show(study.extent, study.comparison(), [*study.warnings, *study.advice(directory)], directory)
