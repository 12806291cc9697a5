"""The choice models as plain scalar loops over two arms, which share no code with the package."""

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
