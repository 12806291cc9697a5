"""Sessions, groups and stimuli in a table of choices."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dopatorch.agents import QLearning
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.fit import fit
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.fitting.recovery import check
from dopatorch.errors import SettingError
from dopatorch.nn import Gibbs

TRIALS = pd.DataFrame({"subject": "A", "choice": [0, 1] * 4, "reward": [0, 1, 1, 0] * 2})
HALVES = [1] * 4 + [2] * 4


@pytest.fixture
def read(tmp_path):
    def write_and_read(further, trials=TRIALS, **columns):
        trials.assign(**further).to_csv(tmp_path / "trials.csv", index=False)
        return read_choices(tmp_path / "trials.csv", columns)

    return write_and_read


@pytest.mark.parametrize("heading", ["session_number", "SessionID", "sess", "Session #", "ses_idx"])
def test_a_column_of_sessions_is_used(read, heading):
    assert read({heading: HALVES}).trials.session.tolist() == HALVES


@pytest.mark.parametrize(
    ("heading", "remedy"),
    [
        *((x, f"columns.session={x}") for x in ("day", "Date", "block_no", "run", "training_day")),
        *((x, f"columns.stimulus={x}") for x in ("cue", "stimID", "trial_type", "odour", "State")),
        *((x, rf"columns.subject=\[{x},subject\]") for x in ("group", "genotype", "Condition")),
    ],
)
def test_a_column_that_may_matter_is_asked_about(read, heading, remedy):
    with pytest.raises(SettingError, match=f"line 6: {heading} is '2'.*{remedy}"):
        read({heading: HALVES})
    assert len(read({heading: HALVES}, session=None, stimulus=None, group=None).trials) == 8
    assert len(read({heading: 1}).trials) == 8


def test_columns_that_do_not_matter_are_not_asked_about(read):
    further = {
        "session": HALVES,
        "block": [1, 2] * 4,
        "goCue_start_time": range(8),
        "session_trial": range(8),
    }
    assert read(further).runs.tolist() == [0] * 4 + [1] * 4


def test_several_columns_make_a_subject_or_a_session(read):
    assert list(read({"group": HALVES}, subject=["group", "subject"]).subjects) == ["1/A", "2/A"]
    further = {"day": HALVES, "session": [1, 1, 2, 2] * 2}
    with pytest.raises(SettingError, match=r"columns.session=\[day,session\]"):
        read(further)
    assert read(further, session=["day", "session"]).runs.nunique() == 4


@pytest.mark.parametrize("names", [("01", "1"), ("rat 1", "rat_1"), ("1", "#REF!"), ("1", "NA")])
def test_doubtful_subjects_are_an_error(read, names):
    with pytest.raises(SettingError, match="line 6: subject"):
        read({"subject": np.repeat(names, 4)})


def test_each_stimulus_has_values_of_its_own(read):
    random = np.random.default_rng(0)
    trials = pd.DataFrame({key: random.integers(2, size=60) for key in ("cue", "choice", "reward")})
    choices = read({"subject": "A", "group": "sham"}, trials, stimulus="cue")
    model = Model("q", QLearning(policy=Gibbs(beta=3)), {"alpha": Parameter("alpha", (0.3, 0.3))})
    fitted = fit(model, choices, engine="eager")
    q = np.zeros((2, 2))
    nll = 0
    deltas = []
    for cue, choice, reward in trials.to_numpy():
        nll += np.log(np.exp(3 * q[cue]).sum()) - 3 * q[cue, choice]
        deltas.append(reward - q[cue, choice])
        q[cue, choice] += 0.3 * deltas[-1]
    assert (fitted.table.nll.item(), fitted.table.group.item()) == (pytest.approx(nll), "sham")
    assert fitted.regressors().delta.tolist() == pytest.approx(deltas)
    assert fitted.regressors().trial.tolist() == list(range(60))
    assert check(fitted, 2, engine="eager").refit.choices.runs.nunique() == 4


def test_excels_errors_matter_only_where_they_are_used(tmp_path):
    book = openpyxl.Workbook()
    for row in [["subject", "choice", "reward", "rt"], [1, 0, 1, "#N/A"], [1, 1, 0, "#DIV/0!"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_choices(tmp_path / "a.xlsx").trials.reward.tolist() == [1, 0]
    book.active.append([1, "#REF!", 0, 1])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(SettingError, match="#ref!"):
        read_choices(tmp_path / "a.xlsx")


@pytest.mark.parametrize("header", ["", "who,side,won\n"])
def test_columns_by_number(tmp_path, header):
    (tmp_path / "a.csv").write_text(header + "A,none,\nA,left,1\nA,right,0\n", "utf-8")
    choices = read_choices(tmp_path / "a.csv", {"subject": 1, "choice": 2, "reward": 3})
    assert choices.trials.choice.tolist() == [-1, 0, 1]
