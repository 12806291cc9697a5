"""An agent lives through sessions of trials. Each trial is an episode, and each session a new learner."""

import numpy as np

from dopatorch.agents.base import Agent
from dopatorch.animals.fitting.choices import Choices
from dopatorch.animals.fitting.codes import MISSED
from dopatorch.animals.fitting.learners import Learners, Steps, in_float64
from dopatorch.animals.fitting.models import Model
from dopatorch.animals.fitting.tasks import lengths_of, task_of
from dopatorch.core import state
from dopatorch.engine.choose import EngineName
from dopatorch.engine.program import Row, Rows
from dopatorch.envs.base import Env
from dopatorch.errors import SettingError
from dopatorch.training.simulation import Simulation


class Scored(Simulation):
    """Adds up the log probability that the agent gave to each recorded choice."""

    def __init__(self, agent: Agent, env: Env) -> None:
        super().__init__(agent, env)
        self.arms = env.actions.size  # type: ignore[union-attr]
        self.log_likelihood = state(0.0, finite=False)

    def step(self) -> Row:
        agent, choice = self.agent, self.env.recorded_action()
        if choice is None:
            return super().step()
        before = {"probabilities": agent.probabilities().clone()}
        if (given := before["probabilities"].shape[1]) != self.arms:
            raise SettingError(f"the agent gives {given} probabilities, and the table has {self.arms} arms")
        if agent.follows_preferences:
            before["preferences"] = agent.present_preferences().clone()  # type: ignore[operator]
        self.log_likelihood += agent.log_probability(choice)
        return super().step() | before

    def end_episode(self) -> Row:
        super().end_episode()
        return {}


class Sessions:
    """Runs a model through the sessions of a table, with any values of its free parameters.

    Missed trials are skipped. With `payoffs`, as from `likely_payoffs`, the agent makes its own choices.
    """

    @in_float64()
    def __init__(
        self,
        model: Model,
        choices: Choices,
        payoffs: np.ndarray | None = None,
        copies: int = 1,
        engine: EngineName = "auto",
        threads: int = 1,
    ) -> None:
        trials = choices.trials
        self.session = choices.runs.to_numpy()
        self.answered = (trials.choice != MISSED).to_numpy()
        self.lengths = lengths_of(choices)
        self.owner = choices.subjects.get_indexer(trials.subject.groupby(self.session).first())
        self.offered = choices.offered
        self.trials_differ = "state" in trials or self.offered is not None
        env, self.selectors = task_of(choices, payoffs)
        self.learners = Learners(Scored, model, env, copies * len(self.lengths), engine, threads)

    def nll(self, subjects: np.ndarray, values: np.ndarray) -> np.ndarray:
        """−ln likelihood for each row of `subjects` and `values`; infinite where the agent overflows."""
        counts = np.bincount(self.owner)[subjects]
        rows = np.repeat(np.arange(len(subjects)), counts)
        within_subject = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        sessions = np.searchsorted(self.owner, subjects)[rows] + within_subject
        episodes = self.selectors["stop_episode"] - self.selectors["first_episode"]
        logs = self._run(sessions, values[rows], episodes[sessions])
        return np.bincount(rows, np.where(np.isnan(logs), np.inf, -logs), len(subjects))

    def record(self, values: np.ndarray, seed: int = 0) -> Rows:
        """The signals at each row of the table, given each subject's parameters.

        A missed trial has those of the next choice if all trials are alike, and otherwise NaN.
        """
        steps = Steps()
        sessions = np.arange(len(self.lengths))
        self._run(sessions, values[self.owner], self.lengths + 1, steps, seed)
        rows = steps.rows()
        taken = np.bincount(rows["learner"], minlength=len(sessions))
        if (taken <= self.lengths).any():
            raise SettingError("the agent overflows at the fitted parameters; narrow their bounds")
        surplus = taken - self.lengths
        wanted = self.answered.cumsum() - self.answered + (surplus.cumsum() - surplus)[self.session]
        signals = {name: x[wanted] for name, x in rows.items() if name not in ("learner", "episode", "step")}
        for x in signals.values():
            if self.trials_differ and x.dtype.kind == "f":
                x[~self.answered] = np.nan
        return signals

    def require_legal_choices(self, values: np.ndarray) -> None:
        """Raises if, with each subject's parameters, the agent might take an option that is not on offer."""
        if self.offered is None:
            return
        if self.record(values)["probabilities"][self.answered][~self.offered].any():
            raise SettingError(
                f"{self.learners.model.name} might choose an option that is not on offer; its "
                "probabilities() must be 0 wherever the observation's legal is false"
            )

    def _run(
        self,
        sessions: np.ndarray,
        values: np.ndarray,
        episodes: np.ndarray,
        steps: Steps | None = None,
        seed: int = 0,
    ) -> np.ndarray:
        """The log likelihood of each of `sessions`."""
        settings = {f"env.{name}": each[sessions] for name, each in self.selectors.items()}
        settings |= {"learner": sessions, "episodes": episodes}
        free_to_choose = self.learners.template.env.recorded_action() is None
        # A likelihood must be a function of the parameters alone, so all its learners draw alike.
        seeds = sessions + (seed << 32) if free_to_choose else np.zeros_like(sessions)
        return self.learners.run(
            values, settings, seeds, int(self.lengths.max()) + 1, "log_likelihood", steps
        )
