"""Agents: functions, an error, and the `Learnt` that lets the one follow the other."""

from dopatorch.agents.action_value import ActionValueAgent, DoubleQ, ExpectedSarsa, QLearning, Sarsa
from dopatorch.agents.actor_critic import ActorCritic
from dopatorch.agents.agency import Agency
from dopatorch.agents.associability import Kalman, Mackintosh, PearceHall
from dopatorch.agents.average_reward import AverageRewardNeuronalTD, AverageRewardSarsa, AverageRewardTD
from dopatorch.agents.basal_ganglia import BasalGanglia
from dopatorch.agents.base import Agent, ChoosesAhead, PolicyAgent, Signals, Situation
from dopatorch.agents.coagents import Coagents
from dopatorch.agents.correlation import ICO, ISO, ISO3, Hebb
from dopatorch.agents.gain_need import GainNeed
from dopatorch.agents.hybrid import Hybrid
from dopatorch.agents.least_squares import EpisodicNac, NacLSTD
from dopatorch.agents.monte_carlo import MonteCarlo
from dopatorch.agents.natural import NacTD
from dopatorch.agents.neural_sarsa import NeuralSarsa
from dopatorch.agents.novelty import Novelty
from dopatorch.agents.opal import OpAL
from dopatorch.agents.pavlovian import NeuronalTD, Pavlovian
from dopatorch.agents.planning import DynaQ, ModelBased, PrioritisedSweeping
from dopatorch.agents.policy_gradient import GradientActorCritic
from dopatorch.agents.prediction import TD
from dopatorch.agents.rate_mapper import RateMapper
from dopatorch.agents.recurrent_td import RecurrentTD
from dopatorch.agents.reinforce import NaturalPolicyGradient, Reinforce
from dopatorch.agents.replay import DQN
from dopatorch.agents.rescorla_wagner import AdaptiveGain, DistributionalTD, RescorlaWagner
from dopatorch.agents.rollouts import A2C, PPO, Batch
from dopatorch.agents.sensory_feedback import SensoryFeedback
from dopatorch.agents.successor import SrSarsa, SuccessorTD
