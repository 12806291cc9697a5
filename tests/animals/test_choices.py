import pytest

from dopatorch.animals.fitting.choices import MISSED, read_choices
from dopatorch.errors import SettingError

CLEAN = "subject,choice,reward\nA,left,0.5\nA,right,0\nB,right,0.5\nA,,\nB,left,0\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **settings):
        (tmp_path / "trials.csv").write_text(text, encoding="utf-8")
        return read_choices(tmp_path / "trials.csv", **settings)

    return write_and_read


def table(choices, rewards=None, subjects=None):
    rows = zip(subjects or "A" * len(choices), choices, rewards or [k % 2 for k in range(len(choices))])
    return "subject,choice,reward\n" + "".join(f"{s},{c},{r}\n" for s, c, r in rows)


def test_trials_are_gathered_by_subject_and_what_was_read_is_stated(read):
    choices = read(CLEAN)
    assert choices.trials[["subject", "line", "choice"]].to_numpy().tolist() == [
        ["A", 2, 0],
        ["A", 3, 1],
        ["A", 5, MISSED],
        ["B", 4, 1],
        ["B", 6, 0],
    ]
    assert choices.notes[1:] == [
        "Subjects: 2. Sessions: 2. Trials: 4 with a choice, and 1 missed.",
        "Arms: left (2 trials), right (2 trials).",
        "Rewards: 0 (2 trials), 0.5 (2 trials).",
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.upper(),
        CLEAN.replace("B,left", "B,Left"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n\r\n,,\r\n"),
        "Choice and reward, by subject\n\n" + CLEAN,
        CLEAN.replace("subject,choice,reward", "subjID,Response,Outcome"),
    ],
)
def test_the_way_a_table_was_saved_makes_no_difference(read, text):
    clean, other = read(CLEAN), read(text)
    assert other.arms == clean.arms
    assert other.trials.drop(columns="line").equals(clean.trials.drop(columns="line"))


@pytest.mark.parametrize(
    ("codes", "settings", "arms", "indices"),
    [
        (["1.0", 2, 1], {}, ["1", "2"], [0, 1, 0]),
        (["n\u00e9", "ne\u0301", "a"], {}, ["a", "n\u00e9"], [1, 1, 0]),
        ([1, -1], {}, ["-1", "1"], [1, 0]),
        ([0, 1, 2], {"missed": 2}, ["0", "1"], [0, 1, MISSED]),
        ([10, 9, 2], {"arms": [10, 2, 9]}, ["10", "2", "9"], [0, 2, 1]),
        ([0, 10, 2, 3], {"missed": [0]}, ["2", "3", "10"], [MISSED, 2, 0, 1]),
        (["go", "none"], {"arms": ["Go", "None"]}, ["go", "none"], [0, 1]),
        ([1, 1], {"arms": [0, 1]}, ["0", "1"], [1, 1]),
    ],
)
def test_codes_become_arms(read, codes, settings, arms, indices):
    choices = read(table(codes), **settings)
    assert (choices.arms, choices.trials.choice.tolist()) == (arms, indices)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (table([0, 1, 2]), {}, r"2 \(1 trials\).*add missed=CODE.*add arms=\[0,1,2\]"),
        (table([0, 1, 2]), {"missed": 3}, "add missed=CODE"),
        (table([0, 1, 2, 4]), {"missed": [2, 3]}, "add missed=CODE"),
        (table([0, 1, 2, -1]), {"missed": 2}, "add missed=CODE"),
        (table(["left", "timeout"]), {}, "add missed=CODE"),
        (table([1, 99]), {}, "add missed=CODE"),
        (table([0, 1, 2]), {"arms": [0, 1]}, "line 4: choice is '2'.*missed="),
        (table([0, 1]), {"arms": [0, 1], "missed": 1}, "none of them missed"),
        (table([1, 1]), {}, "only the choice 1.*arms="),
        (table(range(200)), {}, "limit is 100"),
        (table([0, 1], [1, ""]), {}, "line 3: reward is '', but the trial has a choice"),
        (table([0, 1], [1, "win"]), {}, "line 3: reward is 'win'"),
        (table([0, 1], [1, -1]), {"rewards": [0, 1]}, "line 3: a reward of -1, where 0, 1 were expected"),
        (table([0, 1] * 20, [0, 1] * 19 + [999, 1]), {}, "line 40: a reward of 999.*rewards=any"),
        (table([0, 1] * 3, [0, 1, 0, 1, -1, 1], "AAAABB"), {}, "line 6: a reward of -1"),
        (table([0, 1], subjects="Aa"), {}, "line 3: subject is 'a'.*letter case"),
        (table([0, 1], subjects=["A", ""]), {}, "line 3: subject is ''"),
        ("subject,side,reward\nA,0,1\n", {}, "line 1 has subject, side, reward.*columns.choice=HEADING"),
        (CLEAN, {"columns": {"session": "day"}}, "no column called 'day'"),
        (CLEAN, {"columns": {"sesion": "day"}}, "did you mean 'columns.session'"),
        (CLEAN, {"columns": {"schedule": ["reward"]}}, "a column for each of the arms left, right"),
    ],
)
def test_doubt_is_an_error_that_names_the_remedy(read, text, settings, message):
    with pytest.raises(SettingError, match=message):
        read(text, **settings)


def test_columns_can_be_mapped_and_rewards_added_up(read):
    columns = {"subject": None, "choice": "side", "reward": ["l", "r"], "schedule": ["pl", "pr"]}
    choices = read("side,L,R,pR,pL\n0,True,False,0.1,0.9\n1,False,False,0.2,0.8\n", columns=columns)
    assert choices.trials.reward.tolist() == [1, 0]
    assert choices.schedule.tolist() == [[0.9, 0.1], [0.8, 0.2]]


def test_trial_numbers_give_the_order_and_may_not_repeat(read):
    text = "subject,trial,choice,reward\nA,10,0,1\nA,9,1,0\n"
    assert read(text).trials.line.tolist() == [3, 2]
    with pytest.raises(SettingError, match="line 4: trial is '9' for the second time.*columns.session="):
        read(text + "A,9,1,1\n")
    assert read(text + "A,9,1,1\n", columns={"trial": None}).trials.line.tolist() == [2, 3, 4]


def test_one_table_of_a_batch_may_have_no_missed_trial(read):
    choices = read(table([0, 1]), missed=2)
    assert (choices.arms, choices.notes[-1]) == (["0", "1"], "No trial has the missed code 2.")


def test_a_subject_that_never_responds_is_named_and_left_out(read):
    choices = read(CLEAN + "C,NA,NA\n")
    assert list(choices.subjects) == ["A", "B"]
    assert choices.notes[-1].endswith("never responded: C.")
