"""The basal ganglia as an actor-critic, with a gain and a delay on each pathway."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.agents.requirements import require_preference_per_action
from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Gradient, NonNegative, Observation, Task, Transition, hyper, repeat, state
from dopatorch.nn import Approximator, Code, Features, Gibbs, Linear, OneHot, Policy
from dopatorch.nn.circuit import Cortex, DelayLine, DopamineCells, Pathway
from dopatorch.nn.instruments import Laser, Recorder
from dopatorch.spaces.stimuli import Moment, Stimuli


class BasalGanglia(PolicyAgent):
    """Cortex drives the striosomes, which carry v = w·x. Three pathways meet on the dopamine cells:

        DA_t = g_r·r_{t−d_r} + g_e·v_{t−d_e} − g_i·v_{t−d_i};   w += α·DA_t·x_{t−d_x}

    With the default delays and g_r = g_i = 1, DA is the TD error with γ = g_e. The actor adds β·DA to its
    preference for the latest action. Signals still on their way at a terminal state are learnt from too.

    Args:
        features: the cortex's code, one-hot by default.
        cortex: holds d_x.
        hypothalamus: the reward's pathway (g_r, d_r).
        subthalamic: indirect excitation through the subthalamic nucleus (g_e, d_e).
        direct: direct inhibition (g_i, d_i).
        plasticity: whether the striosomes' weights change at each `step`, or at the end of the `episode`.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        cortex: Cortex | None = None,
        striosomes: Approximator | None = None,
        hypothalamus: Pathway | None = None,
        subthalamic: Pathway | None = None,
        direct: Pathway | None = None,
        dopamine: DopamineCells | None = None,
        actor: Approximator | None = None,
        alpha: NonNegative = 0.1,
        beta: NonNegative = 0.1,
        plasticity: Literal["step", "episode"] = "step",
        laser: Laser | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.cortex, self.striosomes, self.actor = (
            cortex or Cortex(),
            striosomes or Linear(),
            actor or Linear(),
        )
        self.hypothalamus, self.dopamine = hypothalamus or Pathway(), dopamine or DopamineCells()
        self.subthalamic, self.direct = subthalamic or Pathway(0.98, 0), direct or Pathway(1.0, 1)
        self.alpha, self.beta, self.deferred = hyper(alpha), hyper(beta), plasticity == "episode"
        self.laser, self.recorder = laser or Laser(), recorder or Recorder()

    def build(self, task: Task) -> None:
        super().build(task)
        self.striosomes.build(self.features, 1)
        require_preference_per_action(self, task)
        self.actor.build(self.features, self.policy.inputs)
        self.laser.build(task)
        self.in_trials = isinstance(task.observations, Stimuli)
        late = max(int(self.hypothalamus.delay), int(self.subthalamic.delay) - 1, int(self.direct.delay) - 1)
        longest = max(late + 1, int(self.cortex.eligibility))
        self.cortex.build(self.features.blank(), longest)
        self.rewards, self.t, self.late = DelayLine(torch.zeros(1), longest), state(0), late
        self.pending = state(torch.zeros_like(self.striosomes.weight[0])) if self.deferred else None

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if not self.in_trials:
            yield "recorder", "env=conditioning"

    def preferences(self, code: Code) -> Tensor:
        return self.actor(code)

    def state_value(self, situation: Situation) -> Tensor:
        return self.striosomes.at(situation.code)

    def begin_episode(self, observation: Observation) -> None:
        super().begin_episode(observation)
        self.cortex.push(self.here.get().code)
        self.t.zero_()
        self.recorder.begin_episode()

    def _fired(self, ago: Tensor, terminated: Tensor) -> Tensor:
        """Whether that step lies within the episode. The cortex is silent in a terminal state."""
        return (ago >= terminated.long()) & (ago <= self.t)

    def _inputs(self, after: Tensor | int, terminated: Tensor) -> tuple[Tensor, Tensor]:
        """The dopamine cells' excitation and inhibition, some steps after the newest one."""

        def carried(pathway: Pathway) -> Tensor:
            ago = pathway.delay - after
            return pathway.gain * torch.where(
                self._fired(ago, terminated), self.striosomes.at(self.cortex(ago)), 0
            )

        ago = self.hypothalamus.delay - after
        reward = self.hypothalamus.gain * torch.where((ago >= 0) & (ago < self.t), self.rewards(ago), 0)
        return reward + carried(self.subthalamic), carried(self.direct)

    def _reinforce(self, dopamine: Tensor, after: Tensor | int, here: Situation, move: Transition) -> None:
        ago = self.cortex.eligibility - after
        rate = self.alpha * self._fired(ago, move.terminated)
        change = self.striosomes.eligibility(self.cortex(ago)).times(rate * dopamine)
        if self.pending is None:
            self.striosomes.learn(change)
        else:
            change.add_to(self.pending)
        self.actor.learn(self.actor.eligibility(here.code, move.action).times(self.beta * dopamine))

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        self.cortex.push(there.code)
        self.rewards.push(transition.reward)
        self.t += 1
        value = self.state_value(there if self.in_trials else here)  # as in each task's other agents
        excitation, inhibition = self._inputs(0, transition.terminated)
        dopamine = self.laser(self.dopamine(excitation, inhibition), transition)
        self._reinforce(dopamine, 0, here, transition)
        late = self.late * transition.terminated

        def arrive(k: Tensor) -> None:
            released = self.dopamine(*self._inputs(k + 1, transition.terminated))
            self._reinforce(torch.where(k < late, released, 0), k + 1, here, transition)

        repeat(late, arrive, self.late)
        signals = {"value": value, "delta": dopamine, "excitation": excitation, "inhibition": inhibition}
        if self.in_trials:
            signals |= self.recorder(Moment.of(transition.observation.state), value, dopamine)
        return signals

    def end_episode(self, episode: Episode) -> Signals:
        if self.pending is not None:
            self.striosomes.learn(Gradient.dense(self.pending))
            self.pending.zero_()
        return self.recorder.readings() if self.in_trials else {}
