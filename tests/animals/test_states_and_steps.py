"""Tables with states, options and several steps to a trial, and directories of tables."""

import functools
import itertools
import math
from pathlib import Path

import choice_reference as reference
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dopatorch
from dopatorch.agents import QLearning
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.figures import time_course
from dopatorch.animals.fitting.fit import fit
from dopatorch.animals.fitting.held_out import earlier
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.fitting.sessions import Sessions
from dopatorch.animals.fitting.simulated import likely_payoffs, simulate
from dopatorch.animals.fitting.tasks import playback_of
from dopatorch.core import populate
from dopatorch.errors import SettingError
from dopatorch.experiments.animals.models import models
from dopatorch.nn import Gibbs

DATA = Path(__file__).parents[3] / "shared" / "data"
EDGES = {"hall": ["cellar", "den", "exit"], "den": ["cellar", "hall"], "cellar": ["hall"]}
WALK = {"state": "room", "choice": None}


def shipped(name, **bounds):
    return models(name, bounds, {})[0]


def nll(model, choices, *values, engine="eager"):
    return Sessions(model, choices, engine=engine).nll(np.array([0]), np.array([values])).item()


@functools.cache
def walks():
    random = np.random.default_rng(0)
    trials = []
    for _ in range(30):
        room, trial = "hall", []
        while room != "exit":
            there = str(random.choice(EDGES[room]))
            trial.append((room, EDGES[room], there, {"den": 1, "exit": 2}.get(there, 0), there))
            room = there
        trials.append(trial)
    return trials


def as_visits():
    rows = [(k, x[4], x[3]) for k, trial in enumerate(walks()) for x in [(*"....", "hall"), *trial]]
    return pd.DataFrame(rows, columns=["bout", "room", "reward"]).replace(".", "").assign(subject=1), WALK


def as_choices():
    rows = [(k, x[0], "|".join(x[1]), x[2], x[3]) for k, trial in enumerate(walks()) for x in trial]
    table = pd.DataFrame(rows, columns=["trial", "room", "doors", "choice", "reward"]).assign(subject=1)
    return table, {"state": "room", "options": "doors"}


@functools.cache
def likelihood(name, layout):
    return Sessions(shipped(name), read_choices(*layout()), engine="fused")


@pytest.mark.parametrize(("name", "layout"), [("sarsa", as_choices), ("novelty", as_visits)])
@given(shares=st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_the_likelihood_of_a_walk_is_that_of_a_scalar_loop(name, layout, shares):
    sessions = likelihood(name, layout)
    free = sessions.learners.model.free
    values = sessions.learners.model.scaled(np.array([shares[: len(free)]]))
    values[:, :2] /= 5  # accumulating traces diverge at high rates
    expected = reference.sarsa_nll(walks(), **dict(zip(free, values[0])))
    assert sessions.nll(np.array([0]), values) == pytest.approx(expected, rel=1e-10)


def test_a_random_walk_has_the_likelihood_of_chance():
    choices = read_choices(*as_visits())
    expected = sum(math.log(len(step[1])) for trial in walks() for step in trial)
    assert [nll(shipped("random"), choices), *choices.chance] == pytest.approx([expected] * 2)


def test_a_walk_that_breaks_off_does_not_end_in_a_terminal_state():
    visits = pd.DataFrame(
        {"subject": 1, "trial": [1, 1, 1, 2, 2, 2, 2], "room": list("abxacab"), "reward": 0}
    )
    playback = playback_of(read_choices(visits, WALK))
    assert (playback.terminated.tolist(), playback.ends.tolist()) == (
        [False, True, False, False, False],
        [2, 5],
    )
    assert playback.last_legal[1].tolist() == [True, False]


@pytest.mark.parametrize("layout", [as_visits, as_choices])
def test_simulated_agents_walk_the_same_graph_for_as_many_steps(layout):
    table, columns = layout()
    real = read_choices(pd.concat([table, table[table.iloc[:, 0] < 9].assign(subject=2)]), columns)
    simulated = simulate(shipped("sarsa"), real, np.tile([0.5, 9, 0.9, 0.5], (2, 1)), likely_payoffs(real))
    assert not simulated.trials.choice.equals(real.trials.choice)
    for _, own in simulated.trials.groupby("subject"):
        rooms = own.state.astype(str).tolist()
        is_walk = layout is as_visits
        entered = [EDGES[room][k] if is_walk else real.arms[k] for room, k in zip(rooms, own.choice)]
        assert all(there in EDGES[room] for room, there in zip(rooms, entered))
        assert rooms[1:] == ["hall" if there == "exit" else there for there in entered[:-1]]
        assert own.ends.tolist() == [there == "exit" for there in entered]
        assert own.reward.tolist() == [{"den": 1, "exit": 2}.get(there, 0) for there in entered]
    assert math.isfinite(nll(shipped("random"), simulated))


def test_go_and_no_go_in_hbayesdms_layout():
    random = np.random.default_rng(0)
    cue, pressed = random.integers([[1], [0]], [[5], [2]], (2, 90))
    outcome = np.where(pressed == cue % 2, 1, -(cue > 2).astype(int))
    choices = read_choices(pd.DataFrame({"subjID": 1, "cue": cue, "keyPressed": pressed, "outcome": outcome}))
    trials = [[(s, [0, 1], a, r, None)] for s, a, r in zip(cue, pressed, outcome)]
    assert nll(shipped("q_learning"), choices, 0.3, 2) == pytest.approx(reference.sarsa_nll(trials, 0.3, 2))
    own = simulate(shipped("q_learning"), choices, np.array([[0.3, 2]]), likely_payoffs(choices)).trials
    assert own.reward.tolist() == np.where(own.choice == cue % 2, 1, -(cue > 2).astype(int)).tolist()


@pytest.mark.parametrize("layout", ["hbayesdm", "sides", "columns", "list"])
def test_probabilistic_selection(layout):
    random = np.random.default_rng(0)
    left, right = np.array([random.choice(6, 2, replace=False) + 1 for _ in range(60)]).T
    first, reward = random.integers(2, size=(2, 60))
    chosen = np.where(first, left, right)
    pair = {"columns": {"options": ["l", "r"]}}
    columns, settings = {
        "hbayesdm": ({"type": 10 * left + right, "choice": first}, {}),
        "sides": (
            {"l": left, "r": right, "choice": np.where(first, "L", "R")},
            pair | {"positions": ["L", "R"]},
        ),
        "columns": ({"l": left, "r": right, "choice": chosen}, pair),
        "list": (
            {"o": [[*x] for x in zip(left.tolist(), right.tolist())], "choice": chosen},
            {"columns": {"options": "o"}},
        ),
    }[layout]
    choices = read_choices(pd.DataFrame({"subjID": 1, **columns, "reward": reward}), **settings)
    trials = [[(0, [x, y], a, r, None)] for x, y, a, r in zip(left, right, chosen, reward)]
    assert nll(shipped("q_learning"), choices, 0.3, 2) == pytest.approx(reference.sarsa_nll(trials, 0.3, 2))
    own = simulate(shipped("q_learning"), choices, np.array([[0.3, 2]]), likely_payoffs(choices)).trials
    assert ((own.choice + 1 == left) | (own.choice + 1 == right)).all()


def test_hbayesdms_gains_and_losses_are_added_up_and_other_types_are_no_pairs():
    trials = pd.DataFrame(
        {"subjID": 1, "choice": [1, 2, 3, 4], "gain": [100, 50, 50, 0], "loss": [-250, 25, 0, 0]}
    )
    assert read_choices(trials).trials.reward.tolist() == [-150, 25, 50, 0]
    plain = pd.DataFrame({"subjID": 1, "type": ["free", "forced"], "choice": [0, 1], "reward": [0, 1]})
    assert read_choices(plain).offered is None


def test_a_trial_with_a_missed_step_is_skipped_whole_and_has_no_regressors():
    table, columns = as_choices()
    table.loc[table.index[table.trial == 3][-1], "choice"] = ""
    fixed = {"alpha": (0.3, 0.3), "beta": (2, 2), "gamma": (0.8, 0.8), "lam": (0.5, 0.5)}
    fitted = fit(shipped("sarsa", **fixed), read_choices(table, columns), engine="eager")
    assert fitted.table.nll.item() == pytest.approx(
        reference.sarsa_nll(walks()[:3] + walks()[4:], 0.3, 2, 0.8, 0.5)
    )
    regressors = fitted.regressors()
    assert (
        regressors.probability_den.isna().tolist()
        == regressors.missed.tolist()
        == (table.trial == 3).tolist()
    )


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"choice": "attic"}, {}, "line 2: choice is 'attic', which is not among the options on offer"),
        ({"room": ""}, {}, "line 2: room is '', but every row needs its state"),
        ({"reward": "#REF!"}, {}, "line 2: reward is '#REF!'"),
        ({"trial": lambda x: x.trial.astype(str).replace("0", "o")}, {}, "line 2: trial is 'o', where most"),
        ({"trial": lambda x: x.trial % 2}, {}, "for the second time.*columns.session="),
        ({"step": 1}, {}, "for the second time"),
        ({}, {"positions": [1, 2]}, "a code for each of columns.options"),
        ({}, {"columns": {"state": "auto"}}, "several steps, name their states with columns.state="),
        ({}, {"columns": {"stimulus": "trial"}}, "does not go with columns.state"),
        ({}, {"columns": {"choice": None}}, "needs a column of choices"),
    ],
)
def test_steps_that_cannot_be_right_are_refused(change, settings, message):
    table, columns = as_choices()
    with pytest.raises(SettingError, match=message):
        read_choices(table.assign(**change), **settings | {"columns": columns | settings.get("columns", {})})


@pytest.fixture
def folder(tmp_path):
    def write(**files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        return tmp_path

    return write


def test_each_file_of_a_directory_is_a_subject(folder):
    choices = read_choices(
        folder(s10="choice;reward\n0;0,5\n", s9="reward,choice\n0,1\n0,0\n", notes="Chose well\n")
    )
    rows = choices.trials[["subject", "line", "choice", "reward"]].to_numpy().tolist()
    assert rows == [["s9", 2, 1, 0], ["s9", 3, 0, 0], ["s10", 2, 0, 0.5]]
    assert "notes.csv has no column called 'choice'" in " ".join(choices.notes)


def test_files_of_one_subject_are_its_sessions(folder):
    text = "rat,trial,choice,reward\nA,1,0,1\nA,2,1,0\n"
    assert read_choices(folder(mon=text, tue=text)).runs.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (
            "rat,session,choice,reward\nA,1,0,1\n",
            "b.csv, line 2: session is '1', and .*a.csv has that session",
        ),
        ("rat,choice,reward\nB,0,1\n", "only one of .* has a column for session"),
        ("rat,session,choice,reward\nB,1,0,1\nB,1,1,won\n", "b.csv, line 3: reward is 'won'"),
    ],
)
def test_a_fault_in_a_directory_names_its_file(folder, other, message):
    with pytest.raises(SettingError, match=message):
        read_choices(folder(a="rat,session,choice,reward\nA,1,0,1\nA,1,1,0\n", b=other))


class CountsInPython(QLearning):
    """Learns from its first twenty steps alone."""

    steps = 0

    def update(self, here, transition, there):
        self.steps += 1
        return super().update(here, transition, there) if self.steps <= 20 else {}


class CountsInItsClass(QLearning):
    steps = 0

    def update(self, here, transition, there):
        type(self).steps += 1
        return super().update(here, transition, there)


class Tosses(QLearning):
    def act(self):
        return self.alpha.new_tensor([np.random.randint(2)]).long()


def in_python(kind):
    return Model("mine", kind(policy=Gibbs(2.0)), {"alpha": Parameter("alpha", (0, 1))})


TWINS = pd.DataFrame({"subject": np.repeat([1, 2], 20), "choice": [0, 1, 1, 0] * 10, "reward": [0, 1] * 20})


def test_an_agent_that_needs_python_starts_afresh_for_each_subject_and_call():
    sessions = Sessions(in_python(CountsInPython), read_choices(TWINS))
    trials = [[(0, [0, 1], a, r, None)] for a, r in zip(TWINS.choice[:20], TWINS.reward)]
    for alphas in ([0.2, 0.7], [0.4, 0.4]):
        expected = [reference.sarsa_nll(trials, alpha, 2) for alpha in alphas]
        assert sessions.nll(np.arange(2), np.array(alphas)[:, None]) == pytest.approx(expected)


def test_learners_of_a_fit_may_not_share_state():
    with pytest.raises(SettingError, match="which all learners share"):
        nll(in_python(CountsInItsClass), read_choices(TWINS), 0.5, engine="auto")


def test_simulated_subjects_that_draw_in_python_each_have_a_seed():
    real = read_choices(TWINS)
    own = simulate(in_python(Tosses), real, np.full((2, 1), 0.5), likely_payoffs(real)).trials.choice
    assert own[:20].tolist() != own[20:].tolist()


@pytest.mark.slow
@pytest.mark.skipif(not DATA.is_dir(), reason="the public data are not beside this checkout")
def test_mice_in_a_labyrinth_are_predicted_better_than_by_a_random_walk():
    columns = {"subject": "recording", "state": "node", "choice": None, "reward": None}
    file = DATA / "labyrinth_rosenberg2021/nodes.csv"
    table = dopatorch.fit(
        file, ["random", "novelty"], columns=columns, bounds={"beta": (1, 1)}, held_out=0.3
    ).table
    scores = table[table.trials > 100].pivot(index="subject", columns="model", values="held_out_nll")
    assert len(scores) == 3
    assert (scores.novelty < scores.random).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sr_sarsa", "dyna_q", "model_based"])
def test_a_planner_is_fitted_to_the_walks_that_it_is_simulated_on(name):
    table, columns = as_visits()
    real = read_choices(pd.concat([table.assign(subject=k) for k in range(10)]), columns)
    model = shipped(name, gamma=(0.5, 0.5))
    truth = np.tile([{"beta": 2.0}.get(key, 0.3) for key in model.free], (10, 1))
    simulated = simulate(model, real, truth, likely_payoffs(real))
    fitted = fit(model, simulated, engine="fused")
    assert (fitted.table.nll <= fitted.sessions.nll(np.arange(10), truth) + 1e-6).all()
    assert fitted.table.nll.sum() < 0.9 * simulated.chance.sum()


@pytest.mark.parametrize("layout", [as_visits, as_choices])
@pytest.mark.parametrize("name", ["sr_sarsa", "dyna_q", "model_based"])
def test_a_planners_likelihood_is_that_of_a_scalar_loop_for_every_copy_of_a_subject(name, layout):
    table, columns = layout()
    twins = read_choices(pd.concat([table, table.assign(subject=2)]), columns)
    sessions = Sessions(shipped(name), twins, copies=2, engine="fused")
    model = sessions.learners.model
    values = model.scaled(np.random.default_rng(0).uniform(0.1, 0.6, (2, len(model.free))))
    expected = []
    for row in values:
        parameters = dict(zip(model.free, row))
        if name == "dyna_q":
            stream = populate(sessions.learners.template, [0]).agent.random
            words = (x for count in itertools.cycle([2, 2, 1]) for x in stream.bits(count)[0].tolist())
            parameters["draws"] = (x % 2**31 / 2**31 for x in words)
        expected.append(getattr(reference, f"{name}_nll")(walks(), **parameters))
    found = sessions.nll(np.repeat([0, 1, 0], 2), np.tile(values, (3, 1)))  # more than run at once
    assert found == pytest.approx(expected * 3, rel=1e-10)


@pytest.mark.parametrize("layout", [as_visits, as_choices])
def test_forced_steps_are_not_counted_as_choices(layout):
    free = sum(len(step[1]) > 1 for trial in walks() for step in trial)
    choices = read_choices(*layout())
    model = shipped("sarsa", alpha=(0.1, 0.1), gamma=(0.5, 0.5), lam=(0, 0))
    row = fit(model, choices, restarts=1, engine="fused").table.iloc[0]
    assert free < len(choices.trials)
    assert (row.trials, row.missed, row.bic) == (free, 0, pytest.approx(2 * row.nll + math.log(free)))
    assert earlier(choices, 0.25).free.sum() == round(0.75 * free)


PAIRS = pd.DataFrame({"subjID": 1, "type": [12, 12, 43, 34], "choice": [1, 0, 1, 1], "reward": [0, 1, 1, 0]})


@pytest.mark.parametrize(
    ("table", "columns"),
    [
        (PAIRS.astype(float), {}),
        (PAIRS.rename(columns={"subjID": "participant"}), {}),
        (PAIRS, {"choice": "choice"}),
        (PAIRS, {"options": "type"}),
    ],
)
def test_pairs_of_options_are_never_taken_for_a_bandit(table, columns):
    assert read_choices(table, columns).trials.choice.tolist() == [0, 1, 3, 2]


def test_known_layouts_need_no_column_of_subjects_and_do_not_mix(folder):
    pairs = PAIRS.drop(columns="subjID").to_csv(index=False)
    assert read_choices(folder(a=pairs, b=pairs)).trials.choice.tolist() == [0, 1, 3, 2] * 2
    with pytest.raises(SettingError, match="a.csv and .*b.csv are of different tasks"):
        read_choices(folder(b="choice,reward\n0,1\n1,0\n"))


@pytest.mark.parametrize("columns", [{}, {"reward": ["gain", "loss"]}])
def test_the_iowa_gambling_task_may_call_its_choices_decks(columns):
    table = pd.DataFrame({"deck": [3, 2, 1], "gain": [50, 100, 100], "loss": [0, -1250, 150], "subjID": 1})
    trials = read_choices(table, columns).trials
    assert (trials.choice.tolist(), trials.reward.tolist()) == ([2, 1, 0], [50, -1150, -50])


def test_values_can_carry_over_between_the_files_of_a_subject(folder):
    text = "rat,choice,reward\nA,0,1\nA,1,0\n"
    assert read_choices(folder(mon=text, tue=text), {"session": None}).runs.tolist() == [0] * 4


def test_an_option_that_nobody_took_is_asked_about():
    table = pd.DataFrame({"rat": 1, "l": [1, 1, 0], "r": [2, 0, 2], "choice": [2, 1, 2], "reward": [0, 1, 1]})
    columns = {"options": ["l", "r"]}
    with pytest.raises(SettingError, match=r"offers '0', which nobody ever chose.*if not, arms=\[1,2\]"):
        read_choices(table, columns)
    assert read_choices(table, columns, arms=[1, 2]).chance == pytest.approx(math.log(2))


@pytest.mark.parametrize("heading", ["forced", "free_choice", "isForced", "option 1"])
def test_a_column_that_marks_forced_trials_is_asked_about(heading):
    table = TWINS.assign(**{heading: [0, 0, 0, 1] * 10})
    with pytest.raises(SettingError, match="may differ in the options on offer"):
        read_choices(table)
    assert read_choices(table, {"options": None}).free.all()


def test_a_row_that_is_there_twice_is_no_second_step():
    table = TWINS.assign(trial=range(40), cue=[1, 2] * 20)
    with pytest.raises(SettingError, match="line 8: trial is '5' for the second time"):
        read_choices(pd.concat([table[:6], table[5:]]), {"state": "cue"})


def test_a_walk_that_stays_in_place_is_remarked_on():
    table, columns = as_visits()
    notes = read_choices(table.loc[table.index.repeat(2)], columns).notes
    assert any(note.startswith(f"{len(table)} of the") and "stay in place" in note for note in notes)


@pytest.mark.parametrize("stray", ["", "n/a", "1", "123"])
def test_a_type_that_is_no_pair_is_refused(stray):
    with pytest.raises(SettingError, match=f"line 3: type is '{stray}', where the others name a pair"):
        read_choices(PAIRS.assign(type=["12", stray, "43", "34"]))


def test_a_point_among_whole_numbers_and_semicolons_may_mark_thousands(folder):
    with pytest.raises(SettingError, match="line 3: loss is '-1.250', where the point may mark"):
        read_choices(folder(a="deck;gain;loss\n1;100;-50\n2;100;-1.250\n"))
    decimals = read_choices(folder(a="deck;gain;loss\n1;100;-0.500\n2;100;-1.250\n"))
    assert decimals.trials.reward.tolist() == [99.5, 98.75]


class Heedless(QLearning):
    def probabilities(self):
        return self.alpha.new_full((len(self.alpha), 2), 0.5)


@pytest.mark.parametrize(
    ("offers", "message"),
    [(["0 1", "1", "1", "0"], "might choose an option that is not on offer"), (["0 1 2"] * 4, "has 3 arms")],
)
def test_an_agent_that_does_not_heed_the_options_is_refused(offers, message):
    choices = read_choices(
        TWINS[:4].assign(offer=offers), {"options": "offer"}, arms=sorted({*offers[0].split()})
    )
    with pytest.raises(SettingError, match=message):
        fit(Model("mine", Heedless(), {}), choices, engine="eager")


def test_the_time_course_counts_only_free_choices_of_the_arm():
    free = {"offer": "a b", "choice": "b"}
    rows = [free, {"offer": "a", "choice": "a"}, {"offer": "a c", "choice": "c"}, free | {"choice": "a"}]
    rows += [{"offer": "b", "choice": "b"}, free, free, {"offer": "b c", "choice": "c"}, free, free]
    table = pd.DataFrame(rows * 4).assign(rat=1, reward=[0, 1] * 20)
    fits = dopatorch.fit(table, "random", columns={"options": "offer"}, simulations=50, verbose=False)
    observed, predicted, simulated = time_course(*fits._fits, fits._checks["random"]).figure.axes[0].lines
    np.testing.assert_allclose(observed.get_ydata(), 5 / 7)
    np.testing.assert_allclose(predicted.get_ydata(), 0.5)
    np.testing.assert_allclose(simulated.get_ydata(), 0.5, atol=0.1)


def test_a_fit_keeps_torch_to_its_threads(monkeypatch):
    limits = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    monkeypatch.setattr(torch, "set_num_threads", limits.append)
    fit(shipped("random"), read_choices(TWINS), threads=1)
    assert set(limits[::2]) == {1}
    assert limits[-1] == 8
