"""The design language, and the task that runs a design."""

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import dopatorch
from dopatorch.agents.rescorla_wagner import RescorlaWagner
from dopatorch.envs.conditioning import Conditioning
from dopatorch.envs.notation import read_design
from dopatorch.errors import SettingError

SPACED = "Pre : 20 A ( at = 3 , for = 2 ) [tone] + ( size = 1 | -2.5 , p = 0.5 ) / 5 b - ; A + ? , B ? ..."
TOKENS = SPACED.split()


def run(design, seeds=1, episodes=None, **task):
    env = Conditioning(design, **{"steps": 8, "cue_at": 2, "interval": 3} | task)
    return dopatorch.train(RescorlaWagner(), env, seeds=seeds, episodes=episodes, engine="fused", threads=1)


@given(st.lists(st.text(" \t\n\r\u00a0", max_size=2), min_size=len(TOKENS), max_size=len(TOKENS)))
def test_spacing_is_free(gaps):
    assert read_design("".join(gap + token for gap, token in zip(gaps, TOKENS))) == read_design(
        "".join(TOKENS)
    )


def test_case_matters_only_in_cue_names():
    assert read_design("A(AT=3) +(P=0.5, Size=1E-1)") == read_design("A(at=3) +(p=0.5, size=1e-1)")
    assert read_design("A+; a+; [Tone] [tone]+").cues == ("A", "Tone", "a", "tone")


def test_typeset_signs_and_a_final_semicolon_are_read():
    assert read_design("A− / B– / A+(size=−1);") == read_design("A- / B- / A+(size=-1)")


def test_yaml_says_the_same_as_a_string():
    phases = """
    - 200 A+
    - Name: Test
      order: Alternating
      trials:
        - {count: 5, cues: [A, tone], reward: {p: 0.5, size: 2}}
        - {cues: {B: {at: 3, for: 2}, A: }, probe: true}
        - {cues: [A], reward: true}
        - 3 A-
    """
    text = "200 A+; Test: 5 A[tone]+(p=0.5, size=2) / B(at=3, for=2)A? / A+ / 3 A-"
    assert read_design(yaml.safe_load(phases)) == read_design(text)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ("200 A+; 200 A&B+", "character 14, '200 A+; 200 A▸&B+': expected a cue"),
        ("200 A+ 200 AB+", "character 8, '200 A+ ▸200 AB+': expected the end, ';'"),
        ("200 A", "'200 A▸': expected"),
        ("", "character 1"),
        ("A+; 0 B+", "'A+; ▸0 B+': count: it should be greater than or equal to 1"),
        ("A+(p=1.5)", "'A+(▸p=1.5)': p: it should be less than or equal to 1"),
        ("A+(at=3, prob=1)", "at=3, ▸prob=1)': 'prob' is not one of at, odds, p, size, jitter"),
        ("A(at=2.5)+", "▸at=2.5)+': at: it should be a valid integer"),
        ("A+(p=0.5", "0.5▸': expected ',' or ')'"),
        ("A-(p=0.5)", "'p' is already set, by the '-'"),
        ("ABA+", "'AB▸A+': the trial has cue A twice"),
        ("200 tone+", "write [tone] for one cue"),
        ("200 x A+", "a count takes no 'x'"),
        ("A+, B+ / C+", "'A+, B+ ▸/ C+': a phase is shuffled"),
        ("A+ ...; B+", "phase 1: only the last phase can repeat"),
        (
            "A+; B+(at=40)",
            "phase 2, trial B+: the reward is timed for step 40, and a trial has steps 0 to 39",
        ),
        ("A(at=1, jitter=2)+", "phase 1, trial A+: cue A is timed for step 1 ± 2"),
        ("20 +", "it has no cue"),
        (["A+", "3 B"], "phase 2, character 4"),
        (["A+", {"trials": ["A+", {"cue": ["B"]}]}], "phase 2, trial 2: 'cue' is not one of count, cues"),
        ([{"trials": ["A+"], "order": "mixed"}], "phase 1: order: it should be 'shuffled'"),
        (200, "it should be a string"),
    ],
)
def test_an_error_points_at_the_place(design, message):
    with pytest.raises(SettingError, match="^design is not valid at ") as error:
        Conditioning(design)
    assert message in str(error.value)


@given(st.text("AB ab+-?;,/()=|.019[]:\n", max_size=12))
def test_any_text_is_a_design_or_a_one_line_error(text):
    try:
        outcome = str(len(read_design(text).phases))
    except SettingError as error:
        outcome = str(error)
    assert outcome.isdigit() or (outcome.startswith("design is not valid at") and "\n" not in outcome)


def test_the_command_takes_a_quoted_design_and_names_a_mistake(command):
    status, _, errors = command("experiment=schultz", 'env.design="200 A+; 200 A&B+"')
    assert status == 2
    assert "env.design is not valid at character 14" in errors


def test_phases_come_in_order_and_alternation_is_even():
    blocked = {"order": "blocked", "trials": ["2 A+", "2 B+"]}
    results = run(["2 A+; 4 A+ / 2 B-", blocked])
    assert results.episodes.trial_type.tolist() == [0, 0, 1, 1, 2, 1, 1, 2, 3, 3, 4, 4]
    assert results.episodes.phase.tolist() == [0] * 2 + [1] * 6 + [2] * 4


def test_a_shuffle_keeps_the_counts_and_favours_no_place():
    kinds = run("3 A+, 1 B-", seeds=4000).table("trial_type")
    assert (kinds.sum(1) == 1).all()
    np.testing.assert_allclose(kinds.mean(0), 0.25, atol=0.025)


def test_a_longer_run_rests_unless_the_design_repeats():
    ended, repeated = (run(design, episodes=7) for design in ("A-; A+ / B+", "A-; A+ / B+ ..."))
    assert ended.episodes.trial_type.tolist() == [0, 1, 2, -1, -1, -1, -1]
    assert ended.learner(0).agent.weight.flatten().tolist() == pytest.approx([0.1, 0.1])
    assert repeated.episodes.trial_type.tolist() == [0, 1, 2, 1, 2, 1, 2]


def test_probability_sizes_and_jitter():
    table = run("4000 A(jitter=1) +(p=0.6, size=1|-3), 4000 B+", jitter=2, size=2, probability=0.25).episodes
    first, second = (rows for _, rows in table.groupby("trial_type"))

    def shares(column):
        return column.value_counts(normalize=True).to_dict()

    assert shares(first["return"]) == pytest.approx({0: 0.4, 1: 0.3, -3: 0.3}, abs=0.03)
    assert shares(second["return"]) == pytest.approx({0: 0.75, 2: 0.25}, abs=0.03)
    assert shares(first.cue_at) == pytest.approx(dict.fromkeys([1, 2, 3], 1 / 3), abs=0.03)
    assert shares(table.reward_at) == pytest.approx(dict.fromkeys([3, 4, 5, 6, 7], 0.2), abs=0.03)


def test_a_spread_reward_is_paid_in_full_at_the_edge_of_a_trial():
    assert run("A+", interval=5, spread=3, size=2).episodes["return"].tolist() == pytest.approx([2])


@pytest.mark.parametrize(
    ("design", "setting"),
    [
        ("A(at=1)+(at=5)", {"cue_at": 3}),
        ("A+(at=25)", {"interval": 3}),
        ("A+(p=0.5), A-", {"probability": 0.25}),
        ("A+(size=2), A-", {"size": 3}),
        ("A+(jitter=1)", {"jitter": 2}),
        ("A-", {"spread": 2}),
    ],
    ids=str,
)
def test_a_setting_that_the_design_overrules_everywhere_is_refused(design, setting):
    with pytest.raises(SettingError, match=f"env.{next(iter(setting))} would have no effect"):
        dopatorch.train(RescorlaWagner(), Conditioning(design, **setting))
    dopatorch.train(RescorlaWagner(), Conditioning(f"{design}; B+", **setting), episodes=1, engine="eager")


def test_a_serial_compound_longer_than_the_trial_is_refused():
    with pytest.raises(SettingError, match="length would have no effect"):
        dopatorch.experiment("schultz", "features.length=60")
