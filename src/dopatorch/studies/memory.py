"""What recurrent networks have come to infer, asked of them with their weights held fixed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dopatorch.agents import PolicyAgent
from dopatorch.analysis.figures import WIDE, Plate, panels, plate
from dopatorch.analysis.figures.selection import draw_means, shown_points
from dopatorch.analysis.measures import Measure
from dopatorch.core import Count, Observation, Transition, select
from dopatorch.core.population import moved, reseed
from dopatorch.envs import BanditSessions, Env, VariableDelay
from dopatorch.envs.hidden_state import EARLIEST, LATEST, starkweather_chances
from dopatorch.errors import SettingError
from dopatorch.training.results import Results
from dopatorch.training.simulation import Simulation

DELAYS = np.arange(EARLIEST, LATEST + 1)
QUIET = 40  # the steps of waiting before a probe's cue


def _applies(results: Results, task: type[Env]) -> bool:
    return all(isinstance(x.env, task) and isinstance(x.agent, PolicyAgent) for x in results.populations())


def _probed(
    results: Results, task: type[Env], probe: Callable[[Simulation], Tensor], copies: int
) -> np.ndarray:
    """What `probe` makes of some copies of each learner, as (learners, copies, …)."""
    if not _applies(results, task):
        raise SettingError(f"this measure needs the task {task.__name__}, and an agent with features")
    found: dict[int, np.ndarray] = {}
    for population in results.populations():
        for some in torch.arange(len(population.learner)).split(16):
            learners = moved(select(population, some.repeat_interleave(copies)), "cpu")
            seeds = results.settings.seed + learners.learner % results.settings.seeds
            reseed(learners, seeds * copies + torch.arange(copies).repeat(len(some)), "probe")
            answers = probe(learners).unflatten(0, (len(some), copies)).numpy()
            found |= dict(zip(population.learner[some].tolist(), answers))
    return np.stack([found[number] for number in range(results.size)])


def _see(agent: PolicyAgent, action: Tensor, reward: Tensor, observation: Observation) -> None:
    """Go on by a step without learning from it."""
    terminated = torch.zeros_like(action, dtype=torch.bool)
    agent.policy.observe(action)
    agent.features.observe(Transition(action, reward, observation, terminated))
    agent.here.set(agent.sense(observation))


def _errors_at_reward(learners: Simulation) -> Tensor:
    """δ at the reward, in a trial with the first of `DELAYS` for a learner's first copy, and so on."""
    agent = learners.agent
    assert isinstance(agent, PolicyAgent)
    delay = torch.as_tensor(DELAYS).repeat(len(learners.learner) // len(DELAYS))
    agent.begin_episode(learners.env.reset())
    errors = torch.zeros(len(delay))
    for t in range(-QUIET, LATEST + 1):
        seen = torch.stack([torch.full_like(delay, t) == 0, delay == t], 1).to(errors.dtype)
        before = agent.state_value(agent.here.get())
        _see(agent, torch.zeros_like(delay), seen[:, 1], Observation(seen))
        errors += seen[:, 1] * (1 + agent.get_buffer("gamma") * agent.state_value(agent.here.get()) - before)
    return errors


def belief_errors(probability: float, onset: float, gamma: float) -> np.ndarray:
    """Returns δ at a reward after each of `DELAYS`, by the true values of an ideal observer's beliefs."""
    chances = probability * starkweather_chances().double().numpy()
    hazards = chances[1:] / (1 - chances.cumsum()[:-1])  # of a reward in the next step, if none has come
    moves = np.zeros((LATEST + 1, LATEST + 1))  # among the times since the cue, and then waiting
    moves[range(LATEST), range(1, LATEST + 1)] = 1 - hazards
    moves[:LATEST, LATEST] += hazards
    moves[LATEST, [0, LATEST]] = onset, 1 - onset
    values = np.linalg.solve(np.eye(LATEST + 1) - gamma * moves, [*hazards, 0])
    return 1 + gamma * values[LATEST] - values[DELAYS - 1]


def _ideal(results: Results, point: int) -> np.ndarray:
    learner: Any = results.untrained(point)
    return belief_errors(float(learner.env.probability), float(learner.env.onset), float(learner.agent.gamma))


def reward_errors(results: Results) -> dict[str, Measure]:
    """δ at the earliest, the middle and the latest reward, and the distance from an ideal observer."""
    errors = _probed(results, VariableDelay, _errors_at_reward, len(DELAYS))
    ideal = np.repeat(
        [_ideal(results, point) for point in range(len(results.grid))], results.settings.seeds, 0
    )
    return {
        "early_error": Measure(errors[:, 0], "δ at the earliest reward"),
        "middle_error": Measure(errors[:, len(DELAYS) // 2], "δ at the middle reward"),
        "late_error": Measure(errors[:, -1], "δ at the latest reward"),
        "belief_gap": Measure(np.sqrt(((errors - ideal) ** 2).mean(1)), "RMS distance from belief-state TD"),
    }


def plot_reward_errors(results: Results, see: str = "") -> Plate | None:
    """δ at a reward against its delay, beside that of belief-state TD."""
    if not _applies(results, VariableDelay):
        return None
    errors = _probed(results, VariableDelay, _errors_at_reward, len(DELAYS))
    figure, (axes,) = panels(size=WIDE)
    method = draw_means(axes, results, DELAYS, errors)
    for point in shown_points(results):
        axes.plot(DELAYS, _ideal(results, point), "k:", label="Belief-state TD" if point == 0 else None)
    axes.set(xlabel="Delay from cue to reward (steps)", ylabel="δ at the reward")
    what = "The TD error at a reward, after training. The dotted lines are an ideal observer's."
    return plate(figure, what, see, method)


def _optimal_pulls(learners: Simulation) -> Tensor:
    agent = learners.agent
    assert isinstance(agent, PolicyAgent)
    agent.begin_episode(learners.env.reset())
    pulls = []
    for _ in range(learners.env.max_steps):
        action = agent.policy.sample(agent.present_preferences(), None)
        outcome = learners.env.step(action)
        _see(agent, action, outcome.reward, outcome.observation)
        pulls.append(outcome.signals["optimal"])
    return torch.stack(pulls, 1)


def adaptation(results: Results, sessions: Count = 200) -> dict[str, Measure]:
    """The chance of the better arm at the first and the last pull of new sessions, with weights frozen."""
    ends = _probed(results, BanditSessions, lambda x: _optimal_pulls(x)[:, [0, -1]], sessions).mean(1)
    return {
        "first_pull": Measure(ends[:, 0], "better arm at the first pull, frozen"),
        "last_pull": Measure(ends[:, 1], "better arm at the last pull, frozen"),
    }


def plot_adaptation(results: Results, sessions: Count = 200, see: str = "") -> Plate | None:
    """The chance of the better arm through new sessions, with weights frozen."""
    if not _applies(results, BanditSessions) or len({x.env.max_steps for x in results.populations()}) > 1:
        return None
    shares = _probed(results, BanditSessions, _optimal_pulls, sessions).mean(1)
    figure, (axes,) = panels(size=WIDE)
    method = draw_means(axes, results, np.arange(shares.shape[1]) + 1, shares)
    axes.set(xlabel="Pull within a session", ylabel="Chance of the better arm")
    what = f"Each trained learner meets {sessions:,} new bandits, with its weights frozen."
    return plate(figure, what, see, method)
