"""The choice models as plain scalar loops over two arms, which share no code with the package."""

import collections
import itertools
import math

import numpy as np
from scipy.optimize import minimize

NEUTRAL = {"alpha": 0.0, "beta": 1.0, "forgetting": 0.0, "bias": 0.0, "perseveration": 0.0}


def trial_by_trial(session, parameters):
    """−ln π(choice), the preferences and δ for each (choice, reward) of a session."""
    p = NEUTRAL | parameters
    gain, loss = p.get("alpha_gain", p["alpha"]), p.get("alpha_loss", p["alpha"])
    q, critic, previous = [0.0, 0.0], 0.0, None
    for choice, reward in session:
        odds = (
            p["beta"] * (q[1] - q[0]) + p["bias"] + p["perseveration"] * ((previous == 1) - (previous == 0))
        )
        against, before = -odds if choice else odds, tuple(q)
        if "actor_rate" in p:
            delta = reward - critic
            critic += p["alpha"] * delta
            q[choice] += p["actor_rate"] * delta
        else:
            delta = reward - q[choice]
            q[choice] += (gain if delta > 0 else loss) * delta
            q[1 - choice] *= 1 - p["forgetting"]
        previous = choice
        yield max(against, 0) + math.log1p(math.exp(-abs(against))), before, delta


def nll(sessions, parameters):
    return sum(cost for session in sessions for cost, _, _ in trial_by_trial(session, parameters))


def best_nll(sessions, bounds, restarts=10, penalty=lambda parameters: 0):
    def objective(x):
        parameters = dict(zip(bounds, x.tolist()))
        return nll(sessions, parameters) + penalty(parameters)

    low, high = np.transpose(list(bounds.values()))
    starts = np.random.default_rng(1).uniform(low, high, (restarts, len(bounds)))
    return min(minimize(objective, x, method="L-BFGS-B", bounds=list(bounds.values())).fun for x in starts)


def sessions_of(trials):
    """From a table with `session`, `choice` (0 or 1) and `reward`."""
    return [list(zip(x.choice.tolist(), x.reward.tolist())) for _, x in trials.groupby("session")]


def bandit_subject(alpha, beta, trials, random):
    """(choice, reward) of a Q-learner whose first arm pays 80% of the time, and whose second 20%."""
    q = [0.0, 0.0]
    for u, v in random.random((trials, 2)).tolist():
        choice = int(u < 1 / (1 + math.exp(beta * (q[0] - q[1]))))
        reward = int(v < (0.8, 0.2)[choice])
        q[choice] += alpha * (reward - q[choice])
        yield choice, reward


def surprise(log_odds, choice):
    """−ln of the softmax of a dict of log odds."""
    return math.log(sum(math.exp(x - log_odds[choice]) for x in log_odds.values()))


def hybrid_nll(trials, alpha1, beta1, alpha2, beta2, lam, w, perseveration, recomputes=False):
    """For (first choice, second state, second choice, reward), each counted from 0."""
    q1, q2, previous, total = [0.0, 0.0], [[0.0, 0.0], [0.0, 0.0]], None, 0.0
    for c, s, b, reward in trials:
        planned = [0.7 * max(q2[k]) + 0.3 * max(q2[1 - k]) for k in (0, 1)]
        first = {
            k: beta1 * (w * planned[k] + (1 - w) * q1[k]) + perseveration * (k == previous) for k in (0, 1)
        }
        total += surprise(first, c) + surprise({k: beta2 * q2[s][k] for k in (0, 1)}, b)
        q1[c] += alpha1 * (q2[s][b] - q1[c])
        delta = reward - q2[s][b]
        q2[s][b] += alpha2 * delta
        q1[c] += lam * alpha1 * (reward - q2[s][b] if recomputes else delta)
        previous = c
    return total


def sarsa_nll(trials, alpha, beta, gamma=0.0, lam=0.0, bonus=0.0, decay=0.0):
    """Each trial is a list of (state, options, choice, reward, next state). Its last step is terminal."""
    q, visits, total = collections.defaultdict(float), collections.Counter(), 0.0
    for trial in trials:
        trace = collections.defaultdict(float)
        for t, (state, options, choice, reward, there) in enumerate(trial):
            total += surprise({k: beta * q[state, k] for k in options}, choice)
            later = q[there, trial[t + 1][2]] if t + 1 < len(trial) else 0
            delta = reward + bonus * decay ** visits[there] + gamma * later - q[state, choice]
            visits[there] += 1
            trace[state, choice] += 1
            for pair in trace:
                q[pair] += alpha * delta * trace[pair]
                trace[pair] *= gamma * lam
    return total


def sr_sarsa_nll(trials, alpha, alpha_r, beta, gamma):
    """For trials as in `sarsa_nll`. ψ counts arrivals, and w is what entering a state pays."""
    psi, w, total = collections.defaultdict(collections.Counter), collections.Counter(), 0.0
    for trial in trials:
        for t, (state, options, choice, reward, there) in enumerate(trial):
            values = {k: sum(x * w[s] for s, x in psi[state, k].items()) for k in options}
            total += surprise({k: beta * x for k, x in values.items()}, choice)
            later = dict(psi[there, trial[t + 1][2]]) if t + 1 < len(trial) else {}
            own = psi[state, choice]
            for s in {there, *own, *later}:
                own[s] += alpha * ((s == there) + gamma * later.get(s, 0) - own[s])
            w[there] += alpha_r * (reward - w[there])
    return total


def dyna_q_nll(trials, draws, alpha, beta, gamma):
    """Each step takes five uniform `draws`, which pick among the pairs, listed as first tried."""
    q, latest, total = collections.defaultdict(float), {}, 0.0
    for trial in trials:
        for t, (state, options, choice, reward, there) in enumerate(trial):
            total += surprise({k: beta * q[state, k] for k in options}, choice)
            latest[state, choice] = reward, there, trial[t + 1][1] if t + 1 < len(trial) else []
            for pair in [
                (state, choice),
                *(list(latest)[int(u * len(latest))] for u in itertools.islice(draws, 5)),
            ]:
                paid, entered, ways_on = latest[pair]
                q[pair] += alpha * (paid + gamma * max((q[entered, k] for k in ways_on), default=0) - q[pair])
    return total


def model_based_nll(trials, alpha, beta, gamma, sweeps=60):
    """An untried pair stays where it is and pays 0. The model is solved after each trial."""
    q, offers, total = collections.defaultdict(float), {}, 0.0
    tries, paid, leads = collections.Counter(), collections.Counter(), {}
    for trial in trials:
        for t, (state, options, choice, reward, there) in enumerate(trial):
            total += surprise({k: beta * q[state, k] for k in options}, choice)
            offers[state] = options
            pair = state, choice
            tries[pair] += 1
            rate = max(alpha, 1 / tries[pair])
            paid[pair] += rate * (reward - paid[pair])
            leads[pair] = {s: (1 - rate) * p for s, p in leads.get(pair, {}).items()}
            if t + 1 < len(trial):
                leads[pair][there] = leads[pair].get(there, 0) + rate
        q.clear()
        for _ in range(sweeps):
            v = {s: max(q[s, k] for k in offers[s]) for s in offers}
            for pair in [(s, k) for s in offers for k in offers[s]]:
                q[pair] = paid[pair] + gamma * sum(p * v[s] for s, p in leads.get(pair, {pair[0]: 1}).items())
    return total
