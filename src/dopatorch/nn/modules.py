"""Making and copying a user's plain torch module, and leaving the original as it is."""

import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn

from dopatorch.core.copying import copy_with, storage
from dopatorch.errors import SettingError

Source = nn.Module | Callable[..., nn.Module]


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Returns the parameters and then the buffers, by name. A tied one goes by its first name."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def learnt_of(module: nn.Module) -> dict[str, Tensor]:
    """Returns the parameters that are not frozen, by name."""
    return {name: x for name, x in module.named_parameters() if x.requires_grad}


def is_of_first_release(source: Source) -> bool:
    """Returns whether a run of release 0.1.0 names it. That ran it in eval mode, and froze features."""
    return getattr(source, "first_release", False)


def is_lazy(module: nn.Module) -> bool:
    """Returns whether some of its tensors wait for a first input."""
    return any(map(nn.parameter.is_lazy, tensors_of(module).values()))


def duplicate(module: nn.Module) -> nn.Module:
    """Returns a deep copy that keeps the hooks on its parameters, which `copy.deepcopy` drops."""
    held = [x for layer in module.modules() for x in vars(layer).values() if isinstance(x, Tensor)]
    copy = copy_with(module, {x: x.detach().clone() for x in held if not x.is_leaf})  # as weight_norm leaves
    for old, new in zip(module.parameters(), copy.parameters()):
        for hook in (old._backward_hooks or {}).values():
            new.register_hook(hook)
    return copy


def require_plain_parameters(module: nn.Module) -> None:
    """Refuse what a copy of the parameters would lose."""
    owners: dict[int, str] = {}
    for name, x in learnt_of(module).items():
        if x._post_accumulate_grad_hooks:
            raise SettingError(
                f"{type(module).__name__}.{name} has a hook on its .grad, which no learner keeps; "
                "use register_hook()"
            )
        is_packed = isinstance(module.get_submodule(name.rpartition(".")[0]), nn.RNNBase)  # as cuDNN does
        if (first := owners.setdefault(storage(x), name)) != name and not is_packed:
            raise SettingError(
                f"{type(module).__name__}.{name} shares its memory with {first}; to tie them, give both "
                "layers the same Parameter, or transpose it in forward()"
            )


def required_arguments(maker: Callable) -> list[str]:
    """Returns the names of the arguments that have no default."""
    arguments = inspect.signature(maker).parameters.values()
    return [x.name for x in arguments if x.default is x.empty and "VAR_" not in x.kind.name]


def made(maker: Callable[..., nn.Module], sizes: list[int]) -> nn.Module:
    """Returns what the maker gives, when its required arguments get these sizes."""
    required = required_arguments(maker)
    if len(required) > len(sizes):
        raise SettingError(f"the network's argument '{required[len(sizes)]}' has no value")
    module = maker(**dict(zip(required, sizes)))
    if not isinstance(module, nn.Module):
        raise SettingError(f"the network's maker gave a {type(module).__name__}, not a torch module")
    for layer in module.modules():  # once trained and exported, it is no longer what its config makes
        vars(layer).pop("made_by", None)
    return module


def redrawn(source: nn.Module) -> nn.Module:
    """Returns a copy whose layers have been through their `reset_parameters()`. What is frozen stays."""
    module = duplicate(source).cpu()
    for parameter in module.parameters():
        if (parameter != parameter.flatten()[:1]).any():  # a constant is a fine start for all
            parameter.detach().fill_(torch.nan)
    for layer in reversed(list(module.modules())):  # so that the outermost has the last word
        if hasattr(layer, "reset_parameters"):
            layer.reset_parameters()  # type: ignore[operator]
    for (name, new), old in zip(tensors_of(module).items(), tensors_of(source).values()):
        if not old.requires_grad:
            new.copy_(old)
        elif new.isnan().any():
            raise SettingError(
                f"no reset_parameters() redraws {type(module).__name__}.{name} for each learner; "
                "pass the class in place of the module"
            )
    return module
