"""A module as features, and how an agent comes to train it."""

from torch import Tensor, nn

from dopatorch.core import Part, Space, Transition
from dopatorch.errors import SettingError
from dopatorch.nn.features import Encoding, Features
from dopatorch.nn.modules import Source, is_of_first_release
from dopatorch.nn.network import Network, join, networks_in, renew_noise
from dopatorch.nn.raw import Raw
from dopatorch.nn.values import Approximator, Linear


class ModuleFeatures(Features):
    """The base of features that a `network` makes of other features, its `inputs`."""

    graded = True
    signed = True
    taught = False
    """Whether an agent has taken on the training of the network."""
    trainers: str
    """The agents that can, for an error message."""

    def __init__(self, network: Network, inputs: Features | None, frozen: bool) -> None:
        super().__init__()
        self.inputs = inputs or Raw()
        self.network = network
        self.frozen = frozen

    @property
    def trainable(self) -> bool:
        """Whether the network has weights that are to be learnt."""
        return not self.frozen and bool(self.network.shapes)

    def expect(self, actions: Space) -> None:
        self.inputs.expect(actions)

    def begin_episode(self) -> None:
        self.inputs.begin_episode()

    def observe(self, transition: Transition) -> None:
        self.inputs.observe(transition)

    def export(self, learner: int = 0) -> nn.Module:
        """Returns one learner's network as an ordinary module."""
        return self.network.export(learner)


class NetworkFeatures(ModuleFeatures):
    """The outputs of a module as features. It learns as the first layers of each function on top of it.

    Those functions then apply it themselves, so the code that the agent keeps is the module's input.

    Args:
        module: as for `Network`. A class or a function gets the number of inputs.
        inputs: what the module takes, by default the observations themselves.
        frozen: the module learns nothing, as if none of its parameters required a gradient.
        eval_mode: call the module's `eval()`, which turns dropout off. Otherwise it keeps its own mode.
    """

    trainers = "sarsa, q_learning, td, actor_critic, dqn or a2c"

    def __init__(
        self, module: Source, inputs: Features | None = None, frozen: bool = False, eval_mode: bool = False
    ) -> None:
        frozen = frozen or is_of_first_release(module)
        super().__init__(Network(module, eval_mode=eval_mode), inputs, frozen)
        self.remembers = self.inputs.remembers

    @property
    def torso(self) -> Network | None:
        return self.network if self.taught else None

    def build(self, space: Space) -> None:
        self.inputs.build(space)
        self.network.build(self.inputs, 0)
        self.size = self.network.outputs

    def hand_over(self, agent: Part) -> None:
        if self.trainable:
            self.taught = True
            self.size = self.inputs.size
            make_networks(agent)

    def forward(self, state: Tensor) -> Tensor:
        if self.network.noisy and not self.taught:
            renew_noise(self.network)
        return self._encoded(self.inputs(state))

    def expected(self, state: Tensor) -> Tensor:
        return self._encoded(self.inputs.expected(state))

    def _encoded(self, code: Encoding) -> Tensor:
        return self.inputs.dense(code) if self.taught else self.network(code)


def make_networks(agent: Part) -> None:
    """Replace each `Linear` of an agent by the same function as a `Network`, which passes gradients back."""
    for name, function in list(agent.named_children()):
        if not isinstance(function, Approximator) or isinstance(function, Network):
            continue
        if type(function) is not Linear or function.normalise:
            raise SettingError(
                f"{name}={function!r} passes no gradient back to the features; give them frozen=true, or "
                "use a plain Linear or a network"
            )
        setattr(agent, name, _readout(float(function.initial), function))


def _readout(initial: float, linear: Linear) -> Network:
    def make(inputs: int, outputs: int) -> nn.Module:
        layer = nn.Linear(inputs, outputs, bias=False)
        nn.init.constant_(layer.weight, initial)
        return layer

    return Network(make, linear.optimiser, pretrained=True)


def _are_tied(first: Network, second: Network) -> bool:
    return not {*first.origins}.isdisjoint(second.origins) or (
        first.torso is not None and first.torso is second.torso
    )


def join_if_tied(first: Approximator, second: Approximator) -> None:
    """Give two functions one `weight`, if they share a layer or trainable features."""
    if isinstance(first, Network) and isinstance(second, Network) and _are_tied(first, second):
        join(first, second)


def require_as_in_torch(agent: nn.Module) -> None:
    """Refuse a built agent that would leave trainable features as they are, or let tied weights part."""
    name = type(agent).__name__
    networks = networks_in(agent)
    for features in agent.modules():
        if isinstance(features, ModuleFeatures) and features.trainable and not features.taught:
            raise SettingError(
                f"{name} does not train these features; freeze them, by {type(features).__name__}(…, "
                f"frozen=True) or the module's requires_grad_(False), or use agent={features.trainers}"
            )
    for k, first in enumerate(networks):
        for second in networks[:k]:
            is_copy = first.source[0] is second.source[0] and first.torso is None  # as a target network is
            if first.weight is not second.weight and _are_tied(first, second) and not is_copy:
                raise SettingError(
                    f"two networks of {name} share parameters, which it would learn apart; call "
                    "dopatorch.nn.join() on them in its build(), use agent=a2c or gradient_actor_critic, or "
                    "give one a copy.deepcopy of those layers"
                )
