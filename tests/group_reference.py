"""Simulated groups of Q-learners, and their likelihood in NumPy. It shares no code with the package."""

import numpy as np
import pandas as pd
from scipy.special import expit

MEAN = np.array([-0.5, 1.2])  # of logit α and ln β
SD = np.array([0.6, 0.4])


def natural(h):
    return np.column_stack([expit(h[:, 0]), np.exp(h[:, 1])])


def reversals(truth, trials, random):
    """Choices and rewards, each (subjects, trials), in an 80/20 bandit that reverses every 25 trials."""
    alpha, beta = truth.T
    each = np.arange(len(truth))
    q = np.zeros((len(truth), 2))
    rows = []
    for trial in range(trials):
        choice = (random.random(len(truth)) < expit(beta * (q[:, 1] - q[:, 0]))).astype(int)
        reward = random.random(len(truth)) < np.where(choice == trial // 25 % 2, 0.8, 0.2)
        q[each, choice] += alpha * (reward - q[each, choice])
        rows.append((choice, reward))
    return np.transpose(rows, (1, 2, 0))


def group(seed, subjects=40, trials=100, shift=0):
    """The true h, (subjects, 2), the choices and the rewards. Odd subjects' logit α is higher by `shift`."""
    random = np.random.default_rng(seed)
    h = random.normal(MEAN, SD, (subjects, 2))
    h[1::2, 0] += shift
    return h, *reversals(natural(h), trials, random)


def likelihood(choices, rewards):
    """The NLL of numbered subjects, at rows of α and β."""

    def nll(subjects, values):
        alpha, beta = values.T
        left, right, total = np.zeros((3, len(subjects)))
        for choice, reward in zip(choices[subjects].T, rewards[subjects].T):
            total += np.log1p(np.exp(beta * (left - right) * (2 * choice - 1)))
            left += alpha * (1 - choice) * (reward - left)
            right += alpha * choice * (reward - right)
        return total

    return nll


def table(choices, rewards):
    subject = np.arange(len(choices)).repeat(choices.shape[1])
    trials = pd.DataFrame({"subject": subject, "choice": choices.ravel(), "reward": rewards.ravel()})
    return trials.assign(group=np.where(subject % 2, "odd", "even"))
