"""Learning without a discount, against the rate of reward ρ, which stands for tonic dopamine."""

from dopatorch.agents.action_value import Sarsa
from dopatorch.agents.base import Agent, Signals
from dopatorch.agents.pavlovian import NeuronalTD
from dopatorch.agents.prediction import TD, Odds
from dopatorch.core import Fraction, NonNegative, Task, Transition, hyper, weights
from dopatorch.errors import SettingError
from dopatorch.nn import Approximator, Features, Laser, Policy, Recorder, Schedule


class AverageReward(Agent):
    """Gives a TD rule with γ = 1 the reward r − ρ, and follows its δ with ρ += η·δ.

    Each step's row has ρ as `reward_rate`.
    """

    def follow_rate(self, eta: float) -> None:
        """In a constructor: let ρ start at 0, and learn at the rate η."""
        self.eta = hyper(eta)
        self.reward_rate = weights(0.0)

    def build(self, task: Task) -> None:
        if not task.continuing:
            raise SettingError(
                f"{type(self).__name__} needs a task that never starts afresh, such as env=gridworld5x5, a "
                "maze with continuing=true, or conditioning with an iti"
            )
        super().build(task)

    @property
    def maps_states(self) -> bool:
        return False  # its values are relative to ρ, so no discounted ones can be set beside them

    def learn(self, transition: Transition) -> Signals:
        rate = self.reward_rate.clone()
        signals = super().learn(transition._replace(reward=transition.reward - rate))
        self.reward_rate += self.eta * signals["delta"]
        return signals | {"reward_rate": rate}


class AverageRewardTD(AverageReward, TD):
    """δ = r − ρ + V(s′) − V(s), for a fixed policy.

    Args:
        features: one-hot by default.
        policy: Gibbs by default, which acts in proportion to the odds.
        value: V, linear in the features by default.
        alpha: the learning rate α.
        eta: the rate η at which ρ learns.
        lam: λ, by which the trace fades at each step.
        odds: of the actions, in all states or with a row for each. By default they are equal.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.1,
        eta: Fraction = 0.01,
        lam: Fraction = 0.0,
        odds: Odds | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, alpha, 1.0, lam, odds=odds, schedule=schedule)
        self.follow_rate(eta)

    def is_plain_td(self) -> bool:
        return False


class AverageRewardSarsa(AverageReward, Sarsa):
    """δ = r − ρ + Q(s′, a′) − Q(s, a).

    Args:
        features: one-hot by default.
        policy: ε-greedy by default.
        value: Q, linear in the features by default.
        alpha: the learning rate α.
        eta: the rate η at which ρ learns.
        lam: λ, by which the trace fades at each step.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        policy: Policy | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.1,
        eta: Fraction = 0.01,
        lam: Fraction = 0.0,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, policy, value, alpha, 1.0, lam, schedule=schedule)
        self.follow_rate(eta)


class AverageRewardNeuronalTD(AverageReward, NeuronalTD):
    """δ_t = r_t − ρ + w·x_t − w·x_{t−1}, in conditioning.

    Args:
        features: the representation x, a serial compound by default.
        value: v, linear in the features by default.
        alpha: the learning rate α.
        eta: the rate η at which ρ learns.
        lam: λ, by which the trace fades at each step.
        laser: drives the dopamine cells with light.
        recorder: sums up each trial.
        schedule: anneals α.
    """

    def __init__(
        self,
        features: Features | None = None,
        value: Approximator | None = None,
        alpha: NonNegative = 0.1,
        eta: Fraction = 0.01,
        lam: Fraction = 0.0,
        laser: Laser | None = None,
        recorder: Recorder | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        super().__init__(features, value, alpha, 1.0, lam, None, laser, recorder, schedule)
        self.follow_rate(eta)
