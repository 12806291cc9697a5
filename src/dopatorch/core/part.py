"""`Part`: a torch module that stands for a whole population of learners."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import torch
from pydantic_core import core_schema
from torch import Tensor, nn

from dopatorch.checks import Idle, Scope, validate
from dopatorch.core.contents import attributes, reachable
from dopatorch.core.description import Description, whole_description
from dopatorch.core.origin import is_shipped
from dopatorch.errors import SettingError, Unknown, within

Data = Any  # whatever torch.as_tensor takes
MOST_BYTES = 2 * 10**9
TAGS = "dopatorch_tags"  # where a declared tensor keeps its tags, until a part takes them


def state(initial: Data, *, finite: bool = True) -> Tensor:
    """A buffer that each learner has for itself, given as one learner's value.

    A learner whose buffer holds inf or NaN at the end of an episode has overflowed, unless `finite=False`.
    """
    return _tagged(nn.Buffer(_own_copy(initial)[None]), unchecked=not finite)


def hyper(value: float) -> Tensor:
    """A hyperparameter, (learners,). Grid points that differ only in these share one program."""
    return state(float(value), finite=False)


def weights(initial: Data, *, finite: bool = True) -> Tensor:
    """Like `state`, for what is learnt: a parameter, which probes and evaluation leave unchanged.

    With `finite=False` it is checked for overflow only at the end of the run.
    """
    return _tagged(nn.Parameter(state(initial), requires_grad=False), unchecked=not finite)


def shared(table: Data) -> Tensor:
    """A constant that all learners read. It has no learner axis."""
    return _tagged(nn.Buffer(_own_copy(table)), shared=True, unchecked=True)


def _own_copy(data: Data) -> Tensor:
    tensor = torch.as_tensor(data).detach()
    if tensor.nbytes > MOST_BYTES:
        raise SettingError(
            f"one learner would need a tensor of {tensor.nbytes / 1e9:,.1f} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:.0f} GB; use fewer features, states or max_steps"
        )
    return tensor.clone(memory_format=torch.contiguous_format)


def _tagged(tensor: Tensor, **tags: bool) -> Tensor:
    tensor.__dict__[TAGS] = {tag for tag, applies in tags.items() if applies}
    return tensor


class Part(nn.Module):
    """The base of agents, tasks and their pieces.

    A part is constructed for one learner; `populate` turns it into many. Constructor arguments are checked
    against their annotations and remembered as `settings`, so that a grid can vary any of them.
    """

    eager_only: ClassVar[str | None] = None
    """Why this part cannot be fused, if it keeps a population's state outside tensors."""

    settings: dict[str, Any]
    tags: dict[str, set[str]]
    as_made: dict[str, Description] = {}
    """How a user's constructor left the part. If it draws random numbers, no second call would tell."""
    initialised = False

    def __init__(self) -> None:
        super().__init__()
        self.__dict__.setdefault("settings", {})
        self.tags = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if (construct := cls.__dict__.get("__init__")) is None:
            return

        @functools.wraps(construct)
        def checked(self: Part, *args: Any, **kwargs: Any) -> None:
            _, *settings = validate(construct, self, *args, **kwargs).items()
            self.__dict__.setdefault("settings", dict(settings))  # the outermost constructor's
            construct(self, **dict(settings))
            for name, value in self.settings.items():  # a default that the constructor made is a setting too
                if value is None and isinstance(default := self._modules.get(name), Part):
                    self.settings[name] = default
            if type(self).__init__ is checked and not is_shipped(self):
                self.as_made = whole_description(self)

        cls.__init__ = checked  # type: ignore[method-assign]

    @classmethod
    def adopt(cls, plain: Any) -> Any:
        """What becomes of a plain module, or a maker of one, that is given for a setting of this type."""
        return plain

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        def adopted(value: Any) -> Any:
            is_part = issubclass(value if isinstance(value, type) else type(value), Part)
            return cls.adopt(value) if callable(value) and not is_part else value

        return core_schema.no_info_before_validator_function(adopted, core_schema.is_instance_schema(cls))

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Tensor) and TAGS in value.__dict__:
            self.tags[name] = value.__dict__.pop(TAGS)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        """The call that makes it, without the settings that are at their defaults."""
        defaults = {name: x.default for name, x in inspect.signature(type(self).__init__).parameters.items()}
        given = (f"{name}={x!r}" for name, x in self.settings.items() if repr(x) != repr(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(given)})"

    def replace(self, **changes: Any) -> Self:
        """A new, untrained part with some settings changed. Keys may be dotted: `policy.epsilon`."""
        for key in changes:
            head = key.partition(".")[0]
            if head not in self.settings or (head != key and not isinstance(self.settings[head], Part)):
                raise Unknown("setting", key, self.setting_names())
        settings = {}
        for name, value in self.settings.items():
            value = changes.get(name, value)
            inner = {key[len(name) + 1 :]: new for key, new in changes.items() if key.startswith(name + ".")}
            with within(name):
                settings[name] = value.replace(**inner) if isinstance(value, Part) else value
        return type(self)(**settings)

    def setting_names(self) -> list[str]:
        """The dotted names that `replace` takes."""
        inner = [(name, part) for name, part in self.settings.items() if isinstance(part, Part)]
        return [*self.settings, *(f"{name}.{key}" for name, part in inner for key in part.setting_names())]

    def initialise(self) -> None:
        """Draw what is random about a new learner, such as its weights. Runs once, on the population."""

    def initialises_anywhere(self) -> bool:
        """Whether `initialise` gives the CPU's bits on a GPU, which rounds `log` and sums differently."""
        return type(self).initialise is Part.initialise

    def idle_settings(self, scope: Scope) -> Idle:
        """Yields the names of settings that a run would never use, with what they need to have an effect."""
        yield from ()

    def settle(self) -> None:
        """Stop annealing, so that each hyperparameter holds its present value and can be set by hand."""

    def on_episode(self, episode: Tensor) -> None:
        """Follow the clock. Runs first in each episode, with its number (learners,), counted from 0."""


def parts(root: nn.Module) -> list[Part]:
    """The parts within `root`, each after those that it contains."""
    return [module for module in reversed(list(root.modules())) if isinstance(module, Part)]


def redefines(part: Part, kind: type, *methods: str) -> bool:
    """Whether the part has its own of any of these methods of `kind`, so that no shortcut for them holds."""
    return any(getattr(type(part), name) is not getattr(kind, name) for name in methods)


def register_loose(root: nn.Module) -> None:
    """Register the new parts and the declared tensors that a user's part keeps in lists, dicts and the like.

    Only what is registered is seeded, follows the clock, and has a row for each learner.
    """
    while loose := {id(each[2]): each for each in _loose(root)}:  # a new part may hold more
        for owner, name, value in loose.values():
            setattr(owner, name, value)


def _loose(root: nn.Module) -> Iterator[tuple[Part, str, Any]]:
    """The owner, a name and the thing itself, for all that `register_loose` has yet to register."""
    owners = [part for part in parts(root) if not is_shipped(part)]
    registered = {*map(id, (*root.modules(), *root.parameters(), *root.buffers()))} if owners else set()
    for owner in owners:
        for name, held in attributes(owner).items():
            if name in ("settings", "as_made"):
                continue
            for path, value in reachable(held, name, lambda x: not isinstance(x, Part)):
                is_new_part = isinstance(value, Part) and not value.initialised
                is_declared = isinstance(value, Tensor) and TAGS in value.__dict__
                if (is_new_part or is_declared) and id(value) not in registered:
                    yield owner, path.replace(".", "/"), value


def _tensors(root: nn.Module) -> list[tuple[str, Tensor, set[str]]]:
    """Each parameter and buffer with its tags. One that has several names goes by the first."""
    found: dict[Tensor, tuple[str, Tensor, set[str]]] = {}
    for path, module in root.named_modules():
        declared = module.tags if isinstance(module, Part) else {}
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                _, _, tags = found.setdefault(tensor, (f"{path}.{name}".lstrip("."), tensor, set()))
                tags.update(declared.get(name) or tensor.__dict__.get(TAGS, ()))
    return list(found.values())


def learner_tensors(root: nn.Module) -> dict[str, Tensor]:
    """The parameters and buffers whose first axis is the learner, by name."""
    return {name: tensor for name, tensor, tags in _tensors(root) if "shared" not in tags}


def shared_tensors(root: nn.Module) -> dict[str, Tensor]:
    """The buffers that were registered with `shared`, by name."""
    return {name: tensor for name, tensor, tags in _tensors(root) if "shared" in tags}


def is_finite(root: nn.Module, all_weights: bool = False) -> Tensor:
    """Whether each learner's state is free of inf and NaN, (learners,)."""
    checked = [
        x
        for _, x, tags in _tensors(root)
        if "unchecked" not in tags or (all_weights and isinstance(x, nn.Parameter))
    ]
    rows = [x.reshape(len(x), -1) for x in checked if x.is_floating_point() and x.numel()]
    finite = [(x.amax(1) < torch.inf) & (x.amin(1) > -torch.inf) for x in rows]  # isfinite() would copy them
    return functools.reduce(torch.logical_and, finite)


def require_one_learner(root: nn.Module) -> None:
    """Refuse tensors that were neither declared shared nor given a learner axis."""
    for name, tensor in learner_tensors(root).items():
        if tensor.shape[:1] != (1,):
            raise SettingError(
                f"{name} has shape {tuple(tensor.shape)}, not that of one learner: "
                "create it with state(), weights(), hyper() or shared()"
            )
