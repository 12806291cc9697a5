"""A task of one's own: a track on which a wind sometimes blows the runner back."""

from dopatorch.core import Count, Discrete, Fraction, Observation, Stream, hyper, state
from dopatorch.envs import Env, Outcome


class Track(Env):
    max_steps = 200

    def __init__(self, length: Count = 8, wind: Fraction = 0.2):
        super().__init__()
        self.observations = Discrete(length + 1)
        self.actions = Discrete(2)  # back, forward
        self.length = length
        self.wind = hyper(wind)
        self.position = state(0)
        self.random = Stream()

    def reset(self):
        self.position.zero_()
        return Observation(self.position.clone())

    def step(self, action):
        advances = (action == 1) & (self.random.uniform() >= self.wind)
        self.position.copy_((self.position + 2 * advances - 1).clamp(min=0))
        arrived = self.position == self.length
        return Outcome(Observation(self.position.clone()), reward=arrived * 1.0, terminated=arrived)


if __name__ == "__main__":
    import dopatorch

    results = dopatorch.train(dopatorch.agents.Sarsa(), Track(), seeds=10, episodes=200)
    print(results.summary["engine"], results.table("steps")[:, -20:].mean())
