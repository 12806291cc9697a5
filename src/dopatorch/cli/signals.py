"""`dopatorch signals`: turns the times of cues and rewards into a dopamine regressor."""

import re

from dopatorch.cli.data import run
from dopatorch.datasets import EVENTS as SAMPLE
from dopatorch.experiments import CONF
from dopatorch.experiments.animals import signals
from dopatorch.experiments.compose import addable

USAGE = f"""\
Run prediction models through the times of cues and rewards, and fit them to a recording of dopamine.

  dopatorch signals data=sample                on simulated events
  dopatorch signals data=sample trace=sample 'model=[serial_compound,belief_state]'
  dopatorch signals data=events.csv model=microstimuli values.gamma=0.95 rate=50
  dopatorch signals data=events.csv 'cues=[tone,light]' rewards=sucrose trace=photometry.csv
  dopatorch signals --cfg job                  show every setting, and run nothing

The events have one row each, with the columns time, in seconds, event, and optionally subject and session.
A trace has time and signal, on the same clock.
The sample is {SAMPLE}

model: {", ".join(sorted(path.stem for path in CONF.glob("signal_model/*.yaml")))}"""


def main(arguments: list[str]) -> None:
    """Runs the command."""
    # The config group that is named `model` belongs to `dopatorch fit`.
    arguments = [re.sub("^model=", "signal_model@model=", each) for each in arguments]
    run(signals, addable(arguments, "values", "bounds"))
