"""Modules and rules put together."""

from dopatorch.agents.action_value import QLearning, Sarsa
from dopatorch.agents.actor_critic import ActorCritic
from dopatorch.agents.base import Agent, PolicyAgent, Signals, Situation
