"""The basal ganglia as an actor-critic, with a gain and a delay on each pathway."""

from typing import Literal

import torch
from torch import Tensor

from dopatorch.agents.base import PolicyAgent, Signals, Situation
from dopatorch.checks import Idle, Scope
from dopatorch.core import Episode, Gradient, NonNegative, Observation, Task, Transition, hyper, repeat, state
from dopatorch.learning import Learnt
from dopatorch.nn import Approximator, Encoding, Features, Gibbs, Linear, OneHot, Policy, Schedule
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
        policy: Gibbs by default.
        cortex: holds d_x.
        striosomes: v, linear in the features by default.
        hypothalamus: the reward's pathway (g_r, d_r).
        subthalamic: indirect excitation through the subthalamic nucleus (g_e, d_e).
        direct: direct inhibition (g_i, d_i).
        dopamine: the dopamine cells.
        actor: the preferences p(s, a), linear in the features by default.
        alpha: the striosomes' rate α.
        beta: the actor's rate β.
        plasticity: whether the striosomes' weights change at each `step`, or at the end of the `episode`.
        laser: drives the dopamine cells with light.
        recorder: sums up each trial of conditioning.
        schedule: anneals α and β.
    """

    rate_names = ("alpha", "beta")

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
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features or OneHot(), policy or Gibbs())
        self.cortex = cortex or Cortex()
        self.striosomes = striosomes or Linear()
        self.hypothalamus = hypothalamus or Pathway()
        self.subthalamic = subthalamic or Pathway(0.98, 0)
        self.direct = direct or Pathway(1.0, 1)
        self.dopamine = dopamine or DopamineCells()
        self.actor = actor or Linear()
        self.alpha = hyper(alpha)
        self.beta = hyper(beta)
        self.deferred = plasticity == "episode"
        self.laser = laser or Laser()
        self.recorder = recorder or Recorder()
        self.schedule = schedule or Schedule()

    def build(self, task: Task) -> None:
        super().build(task)
        self.require_preference_per_action(task)
        self.striosomes.build(self.features, 1)
        self.actor.build(self.features, self.policy.inputs)
        self.learnt_striosomes = Learnt(self.striosomes, self.alpha, self.schedule)
        self.learnt_actor = Learnt(self.actor, self.beta, self.schedule)
        self.laser.build(task)
        self.in_trials = isinstance(task.observations, Stimuli)
        # The steps after a terminal state for which signals are still on their way.
        self.late = int(max(self.hypothalamus.delay, self.subthalamic.delay - 1, self.direct.delay - 1))
        longest = max(self.late + 1, int(self.cortex.eligibility))
        self.cortex.build(self.features.blank(), longest)
        self.rewards = DelayLine(torch.zeros(1), longest)
        self.t = state(0)
        self.pending = state(torch.zeros_like(self.striosomes.weight[0])) if self.deferred else None

    def idle_settings(self, scope: Scope) -> Idle:
        yield from super().idle_settings(scope)
        if not self.in_trials:
            yield "recorder", "env=conditioning"

    def preferences(self, code: Encoding) -> Tensor:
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
            value = self.striosomes.at(self.cortex(ago))
            return pathway.gain * torch.where(self._fired(ago, terminated), value, 0)

        ago = self.hypothalamus.delay - after
        reward = self.hypothalamus.gain * torch.where((ago >= 0) & (ago < self.t), self.rewards(ago), 0)
        return reward + carried(self.subthalamic), carried(self.direct)

    def _reinforce(
        self, dopamine: Tensor, after: Tensor | int, here: Situation, move: Transition, real: Tensor | None
    ) -> None:
        """Learn from the dopamine of some steps after the newest one, where there is such a step."""
        ago = self.cortex.eligibility - after
        eligible = self.striosomes.eligibility(self.cortex(ago)).times(self._fired(ago, move.terminated))
        if self.pending is None:
            self.learnt_striosomes.reinforce(eligible, dopamine, where=real)
        else:
            self.learnt_striosomes.propose(eligible, dopamine, where=real).add_to(self.pending)
        self.learnt_actor.reinforce(self.actor.eligibility(here.code, move.action), dopamine, where=real)

    def update(self, here: Situation, transition: Transition, there: Situation) -> Signals:
        self.cortex.push(there.code)
        self.rewards.push(transition.reward)
        self.t += 1
        value = self.state_value(there if self.in_trials else here)  # as in each task's other agents
        excitation, inhibition = self._inputs(0, transition.terminated)
        dopamine = self.laser(self.dopamine(excitation, inhibition), transition)
        self._reinforce(dopamine, 0, here, transition, None)
        late = self.late * transition.terminated

        def arrive(k: Tensor) -> None:
            released = self.dopamine(*self._inputs(k + 1, transition.terminated))
            self._reinforce(released, k + 1, here, transition, k < late)

        repeat(late, arrive, self.late)
        signals = {"value": value, "delta": dopamine, "excitation": excitation, "inhibition": inhibition}
        if self.in_trials:
            signals |= self.recorder(Moment.of(transition.observation.state), value, dopamine)
        return signals

    def end_episode(self, episode: Episode) -> Signals:
        if self.pending is not None:
            self.learnt_striosomes.apply_change(Gradient.dense(self.pending))
            self.pending.zero_()
        return self.recorder.readings() if self.in_trials else {}
