"""`dopatorch fit`: fits models to each subject's choices."""

from dopatorch.cli.data import run
from dopatorch.datasets import CHOICES as SAMPLE
from dopatorch.experiments import CONF
from dopatorch.experiments.animals import fit
from dopatorch.experiments.compose import addable

USAGE = f"""\
Fit learning models to each subject's trial-by-trial choices.

  dopatorch fit data=sample                    on simulated data
  dopatorch fit data=trials.csv model=q_learning
  dopatorch fit data=trials.csv 'model=[q_learning,forgetting]'
  dopatorch fit data=trials.csv columns.choice=side missed=2
  dopatorch fit data=steps.csv columns.state=place model=sarsa
  dopatorch fit data=two_step_files/ model=hybrid
  dopatorch fit data=trials.csv 'bounds.beta=[0,50]' 'priors.alpha=[beta,2,2]'
  dopatorch fit data=trials.csv hierarchical=true columns.group=genotype held_out=0.25
  dopatorch fit --cfg job                      show every setting, and run nothing

The table has one row per trial, with the columns subject, choice, reward and optionally session.
With columns.state, a trial may have several rows. A directory has a file for each subject.
The sample is {SAMPLE}

model: {", ".join(sorted(path.stem for path in CONF.glob("model/*.yaml")))}"""


def main(arguments: list[str]) -> None:
    """Runs the command."""
    run(fit, addable(arguments, "bounds", "priors"))
