"""A torch module that a config names is made again for each learner, but the learner around it is not."""

from torch import nn

from dopatorch.agents import DQN
from dopatorch.experiments.assemble import assemble
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve


def test_more_seeds_build_no_more_agents(monkeypatch):
    builds = []
    build = DQN.build
    monkeypatch.setattr(DQN, "build", lambda self, task: builds.append(build(self, task)))
    layer = ["_target_=torch.nn.Linear", "in_features=2", "out_features=4"]
    overrides = ["experiment=maze", "agent=dqn", "features=raw", *(f"agent.value.{each}" for each in layer)]
    blueprint = resolve(composer("config"), [*overrides, "episodes=2", "seeds=8"])
    (population,) = assemble(blueprint).cohorts
    assert len(builds) < 8
    assert isinstance(population.agent.value.export(), nn.Linear)
    assert len(population.agent.value.weight.unique(dim=0)) == 8
