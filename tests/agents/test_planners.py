"""Planners, against plain loops over the same steps, and the results for which they are known."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy.special import softmax
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import DynaQ, GainNeed, ModelBased, PrioritisedSweeping, QLearning
from dopatorch.analysis import exact
from dopatorch.analysis.survey import surveys
from dopatorch.core import Stream, populate, repeat_while
from dopatorch.core.population import precision
from dopatorch.envs import Graph, Maze
from dopatorch.errors import SettingError
from dopatorch.learning import ListedModel
from dopatorch.nn import EpsilonGreedy, Tiles
from dopatorch.rules.replay import need
from dopatorch.training.simulation import Simulation

ROOM = Maze(text=["S..", ".#.", "..G"], step_reward=-0.1, goal_reward=1.0, veer=0.2, bumps="illegal")
RECORDED = {"seeds": 1, "dtype": "float64", "record": {"seeds": 1, "episodes": "all"}, "engine": "fused"}
PLANNERS = [DynaQ(kappa=0.01), PrioritisedSweeping(), ModelBased(plans="step"), GainNeed(planning=4)]


def steps_of(results):
    return results.trace[["state", "action", "reward", "next_state"]].itertuples(index=False)


def table(results):
    return results.learner(0).agent.q[0].numpy()


def best(q, model, state):
    return 0.0 if model.terminal[state] else q[state, model.used[state]].max()


def experiment(name, *overrides):
    return dopatorch.experiment(name, "record.seeds=0", *overrides)


@pytest.mark.parametrize("limit", [1, 4, 7, 50])
def test_repeat_while_stops_each_learner_by_its_condition_or_at_the_limit(limit):
    wanted = torch.arange(12)
    count = torch.zeros_like(wanted)
    going = count < wanted
    repeat_while(going, lambda: going.copy_(count.add_(going) < wanted), limit)
    assert count.tolist() == wanted.clamp(max=limit).tolist()


def test_without_planning_dyna_is_q_learning():
    ours, theirs = (
        dopatorch.train(x, ROOM, episodes=20, **RECORDED) for x in (DynaQ(planning=0), QLearning())
    )
    assert ours.trace.equals(theirs.trace)


def test_dyna_plus_plans_with_untried_actions_and_the_root_of_the_time_since():
    # With γ = 0 and α = 1, Q is the latest target. Enough backups reach every known pair after each step.
    agent = DynaQ(alpha=1.0, gamma=0.0, planning=400, kappa=0.5)
    results = dopatorch.train(agent, ROOM, episodes=1, max_steps=3, **RECORDED)
    rewards, tried_at = np.zeros((2, 9, 4))
    known = np.zeros((9, 4), bool)
    for t, (s, a, reward, _) in enumerate(steps_of(results), 1):
        known[s] = ROOM.model.used[s]
        rewards[s, a] = reward
        tried_at[s, a] = t
    assert table(results) == pytest.approx(known * (rewards + 0.5 * np.sqrt(3 - tried_at)))


@pytest.mark.parametrize("states", [5, 2**15 - 1, 2**15, 70_000])
def test_a_listed_model_draws_the_latest_outcome_of_each_known_pair_equally_often(states):
    model = ListedModel(states, actions=2)
    last = 2 * states - 1
    random = Stream()
    random.seed(torch.tensor([0]), "test")
    for step in [(last, 1.0, 3, False), (0, -2.5, states - 1, True), (last, 0.5, 0, True)]:
        model.record(*(torch.tensor([each]) for each in step))
    for pair, where in [(0, True), (7, True), (6, False)]:
        model.admit(torch.tensor([pair]), torch.tensor([where]))
    drawn = Counter(tuple(each.item() for each in model.recall(random.bits(1)[:, 0])) for _ in range(900))
    expected = [(last, 0.5, 0, True), (0, -2.5, states - 1, True), (7, 0.0, 3, False)]
    assert drawn == pytest.approx(dict.fromkeys(expected, 300), abs=50)


def test_prioritised_sweeping_follows_a_plain_queue():
    results = dopatorch.train(
        PrioritisedSweeping(alpha=0.7, planning=3, threshold=0.01), ROOM, episodes=30, **RECORDED
    )
    q = np.zeros((9, 4))
    model = {}
    queue = {}

    def error(pair):
        reward, following = model[pair]
        return reward + 0.95 * best(q, ROOM.model, following) - q[pair]

    def push(pair):
        if abs(error(pair)) > 0.01:
            queue[pair] = max(queue.get(pair, 0), abs(error(pair)))

    for s, a, reward, following in steps_of(results):
        model[s, a] = reward, following
        push((s, a))
        for _ in range(3):
            if queue:
                pair = max(sorted(queue), key=queue.get)
                del queue[pair]
                q[pair] += 0.7 * error(pair)
                for other in [other for other in model if model[other][1] == pair[0]]:
                    push(other)
    assert table(results) == pytest.approx(q, abs=1e-9)


@pytest.mark.parametrize("alpha", [0.0, 0.3])
def test_the_model_based_agent_solves_the_world_that_it_has_counted(alpha):
    results = dopatorch.train(ModelBased(alpha=alpha, tolerance=1e-12), ROOM, episodes=8, **RECORDED)
    odds = np.tile(np.eye(9)[:, None], (1, 4, 1))
    rewards, tries = np.zeros((2, 9, 4))
    for s, a, reward, following in steps_of(results):
        tries[s, a] += 1
        rate = max(alpha, 1 / tries[s, a])
        odds[s, a] += rate * (np.eye(9)[following] - odds[s, a])
        rewards[s, a] += rate * (reward - rewards[s, a])
    counted = dopatorch.envs.ArrayMDP(odds, rewards, terminal=[4, 8], legal=ROOM.model.legal).model
    truth = exact.action_values(counted, exact.value_iteration(counted, 0.95).values, 0.95)
    assert table(results)[counted.used] == pytest.approx(truth[counted.used], abs=1e-7)
    assert results.episodes.settled.all()


@pytest.mark.slow
def test_values_that_never_settle_are_reported():
    loop = Graph([(0, 0)], {0: 1.0}, continuing=True)
    assert not dopatorch.train(
        ModelBased(gamma=1.0), loop, episodes=1, max_steps=1, **RECORDED
    ).episodes.settled.any()


def test_replay_runs_backward_from_a_reward():
    line = Graph([(s, t) for s in range(5) for t in (max(s - 1, 0), s + 1)], {5: 1.0})
    with precision(torch.float64), torch.no_grad():
        agent = populate(Simulation(GainNeed(planning=1, sequences=False), line), [0]).agent
        for s, a in np.ndindex(5, 2):
            following = torch.tensor([line.model.successors[s, a, 0]])
            agent.model.record(
                torch.tensor([2 * s + a]), (following == 5).double(), following, following == 5
            )
        agent.map.transitions[0] = torch.tensor(line.model.chain(np.full((6, 2), 0.5)).toarray())
        agent.map.transitions[0, 5, 0] = 1
        agent.q[0, 4, 1] = 1
        agent.rewarded.fill_(True)
        here = torch.tensor([4])
        for state, score in zip((3, 2, 1, 0), (0.6218, 0.5882, 0.6673, 0.8467)):
            assert agent.worths(need(agent.map.transitions, agent.gamma, here)).max() == pytest.approx(
                score, abs=1e-4
            )
            agent.replay(0, here, torch.tensor([True]))
            assert [each[0, 0, 0] for each in agent.bouts()] == [state, 1]


class PlainReplay:
    """Gain × need in plain loops. It follows the agent's order, and checks that each backup is a best one."""

    def __init__(self, world):
        self.world = world
        self.q = np.zeros(world.used.shape)
        self.model = {}
        self.map = np.eye(len(self.q))
        self.visits = np.zeros(len(self.q))
        self.extensions = 0

    def link(self, s, following):
        self.visits[s] += 1
        self.map[s] += max(0.9, 1 / self.visits[s]) * (np.eye(len(self.q))[following] - self.map[s])

    def targets(self, path):
        rewards = [self.model[pair][0] for pair in path] + [best(self.q, self.world, self.model[path[-1]][1])]
        return [sum(0.9**k * r for k, r in enumerate(rewards[first:])) for first in range(len(path))]

    def worth(self, path, needs):
        total = 0
        for (s, a), target in zip(path, self.targets(path)):
            new = self.q[s].copy()
            new[a] += 0.8 * (target - new[a])
            old, new = self.q[s, self.world.used[s]], new[self.world.used[s]]
            total += max((softmax(5 * new) - softmax(5 * old)) @ new, 1e-10)
        return total * needs[path[-1][0]]

    def back_up(self, path):
        for pair, target in zip(path, self.targets(path)):
            self.q[pair] += 0.8 * (target - self.q[pair])

    def follow(self, place, order):
        needs = np.linalg.inv(np.eye(len(self.q)) - 0.9 * self.map)[place]
        path = []
        for pair in order:
            single = max(self.worth([each], needs) for each in self.model if self.model[each][1] != each[0])
            end = self.model[path[-1]][1] if path else None
            choices = [] if end is None else np.flatnonzero(self.world.used[end])
            greedy = [(end, a) for a in choices if self.q[end, a] == best(self.q, self.world, end)]
            passed = {end, *(s for s, _ in path)}
            onward = [each for each in greedy if each in self.model and self.model[each][1] not in passed]
            better = [each for each in onward if self.worth([*path, each], needs) > single]
            if pair in better:
                path = [*path, pair]
                self.extensions += 1
            else:
                assert not greedy or better != greedy
                assert self.worth([pair], needs) == pytest.approx(single, rel=1e-4, abs=0)
                path = [pair]
            self.back_up(path)


@pytest.mark.slow
def test_each_replay_is_the_most_useful_step_or_extension():
    paid = {s: 0.1 * np.sin(s) for s in range(1, 7)} | {7: 1.0}
    env = Graph([(s, t) for s in range(7) for t in (max(s - 1, 0), s + 1, s + 2) if t <= 7], paid)
    plain = PlainReplay(env.model)
    results = dopatorch.train(
        GainNeed(policy=EpsilonGreedy(0.5), alpha=0.8, planning=6), env, episodes=8, **RECORDED
    )
    for episode, stage in enumerate(results.retrace(0, range(1, 9))):
        before, after = torch.stack(stage.learner(0).agent.bouts(), 3)[0].tolist()
        for step in results.trace[results.trace.episode == episode].itertuples():
            plain.model[step.state, step.action] = step.reward, step.next_state
            plain.back_up([(step.state, step.action)])
            plain.link(step.state, step.next_state)
            if step.step == 0 and episode:
                plain.follow(0, map(tuple, before))
        plain.link(7, 0)
        plain.follow(step.state, map(tuple, after))
        assert table(stage) == pytest.approx(plain.q, abs=1e-9)
    assert plain.extensions > 5


@pytest.mark.parametrize("agent", PLANNERS, ids=lambda agent: type(agent).__name__)
def test_the_engines_agree(agent):
    assert_fused_equals_eager(agent, ROOM.replace(step_reward=0.0, text=["S.", ".G"]), steps=15, max_steps=4)


@pytest.mark.slow
@pytest.mark.parametrize("agent", PLANNERS, ids=lambda agent: type(agent).__name__)
def test_neither_evaluation_nor_company_changes_a_learner(agent):
    alone = dopatorch.train(agent, ROOM, seed=3, seeds=1, episodes=6)
    among = dopatorch.train(agent, ROOM, seeds=40, episodes=6, evaluation={"every": 2, "episodes": 2})
    assert torch.equal(alone.learner(0).agent.q, among.learner(3).agent.q)


def test_what_a_planner_cannot_use_is_refused():
    with pytest.raises(SettingError, match="features=table"):
        DynaQ(Tiles())
    with pytest.raises(SettingError, match="infinite"):
        GainNeed(gamma=1.0)


@pytest.mark.slow
def test_revaluation_tells_three_kinds_of_agent_apart():
    results = experiment("revaluation", "seeds=500", "measures=[planning.first_choice]")
    expected = {
        "Model-free": {"reward": (13.5, 27), "transition": (13.5, 27), "policy": (13.5, 28.5)},
        "Successor": {"reward": (40.3, 27), "transition": (13.5, 27), "policy": (17.5, 28.5)},
        "Model-based": {"reward": (45, 30), "transition": (30, 15), "policy": (45, 30)},
    }
    values = np.zeros((results.size, 2))
    for numbers, survey in surveys(results):
        values[numbers] = survey.ask(lambda _, seen, agent=survey.agent: agent.preferences(seen.code))[:, 0]
    for point, found in zip(results.grid, results.by_point(values).mean(1)):
        tolerance = 1e-3 if point["condition"] == "Model-based" else 1
        assert found == pytest.approx(expected[point["condition"]][point["env.change"]], abs=tolerance)
    assert results.learners.advantage.to_numpy() == pytest.approx(values[:, 0] - values[:, 1])


@pytest.mark.slow
def test_planning_shortens_the_early_episodes_of_the_dyna_maze():
    results = experiment("dyna_maze", "seeds=2000", "episodes=10")
    model = results.untrained(0).env.model
    assert exact.occupancy(model, exact.uniform_policy(model), 1.0).sum() == pytest.approx(868.7, abs=0.05)
    steps = results.by_point(results.table("steps"))
    assert steps[..., 0].mean() == pytest.approx(868.7, abs=60)
    assert steps.min() == 14
    for found, mean, tolerance in zip(steps[..., 1:].mean((1, 2)), (297, 41, 19.6, 19.0), (30, 3, 0.7, 0.5)):
        assert found == pytest.approx(mean, abs=tolerance)


@pytest.mark.slow
def test_dyna_plus_finds_the_shortcut():
    results = experiment("shortcut_maze", "seeds=200")
    plain, plus = results.by_point(results.learners.late_reward.to_numpy())
    assert (plain.mean(), plus.mean()) == pytest.approx((55.0, 80.6), abs=1)
    assert plus.min() > 1000 / 16  # the most that the long way allows
    assert (
        plain > 1000 / 16
    ).mean() < 0.03  # 0.5% do in a plain loop, most having no route yet when it opens


@pytest.mark.slow
def test_dyna_plus_gets_round_a_block():
    results = experiment("blocking_maze", "seeds=200")
    plain, plus = results.by_point(results.learners.late_reward.to_numpy()).mean(1)
    assert plain == pytest.approx(22, abs=8)
    assert plus == pytest.approx(49.5, abs=1)


def test_a_planner_learns_a_maze_without_reward():
    results = experiment("latent_learning", "seeds=200", "episodes=12")
    paid, latent, model_free = results.by_point(results.table("steps"))
    assert latent[:, 10].mean() == pytest.approx(868.7, abs=200)
    assert (latent[:, 11] == 14).all()
    assert model_free[:, 11].mean() == pytest.approx(710, abs=200)
    assert (paid[:, 1] == 14).mean() == pytest.approx(0.63, abs=0.14)


@pytest.mark.slow
def test_replay_runs_forward_before_a_run_and_backward_after_it():
    results = experiment("replay")
    means = results.learners.mean(numeric_only=True)
    assert means.forward_before > 3 * means.reverse_before
    assert means.reverse_after > 3 * means.forward_after
    assert results.table("reverse_after")[:, 0].mean() > 10


@pytest.mark.slow
def test_a_random_walk_learns_the_rooms_map():
    assert experiment("successor_fields").learners.successor_error.max() < 0.03
