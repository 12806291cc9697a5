"""What some rules ask of their policy."""

from dopatorch.agents.base import PolicyAgent
from dopatorch.core import Discrete, Task
from dopatorch.errors import SettingError


def require_preference_per_action(agent: PolicyAgent, task: Task) -> None:
    if not isinstance(task.actions, Discrete) or agent.policy.inputs != task.actions.size:
        raise SettingError(
            f"{type(agent).__name__} keeps a number for each action, which {type(agent.policy).__name__} "
            "does not choose by; use another policy, or agent=gradient_actor_critic"
        )
