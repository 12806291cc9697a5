"""Zones, probes and groups, on paths whose measures have closed forms."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_fused_equals_eager

import dopatorch
from dopatorch.agents import ActorCritic
from dopatorch.animals.tracking import comparison
from dopatorch.animals.tracking.measure import Escape, Gait, track_table
from dopatorch.animals.tracking.read import read_tracks
from dopatorch.animals.tracking.track import Track
from dopatorch.animals.tracking.zones import Zones
from dopatorch.envs import Cliff, WaterMaze
from dopatorch.errors import SettingError
from dopatorch.nn import PlaceCells

GEHRING = Path(__file__).parents[3] / "shared" / "data" / "watermaze_gehring2015"
POOL = (0.0, 0.0, 100.0)
PLATFORM = (50.0, 0.0, 5.0)
ZONES = Zones(POOL, PLATFORM)
QUICK = {"seeds": 2, "replay": None, "verbose": False}
SMALL = WaterMaze(radius=30, platform=(10, 10), platform_radius=6, time_limit=6, probes=[2])
BRIEF = SMALL.replace(time_limit=0.2)


def track_of(points, time=None, **labels):
    """Points are x + iy."""
    time = 0.01 * np.arange(len(points)) if time is None else time
    return Track("a.csv", time, np.isfinite(points), np.column_stack([points.real, points.imag]), **labels)


def circle(radius, laps=1, samples=2000):
    return radius * np.exp(2j * math.pi * np.linspace(0, laps, laps * samples + 1))


def measured(tracks, escape):
    return track_table(tracks, [Gait.pooled([])] * len(tracks), escape, ZONES)


@pytest.mark.parametrize(("radius", "by_the_wall"), [(30, 0), (79, 0), (81, 1), (110, 1)])
def test_a_circle_shares_the_quadrants_and_has_an_elliptic_mean_distance(radius, by_the_wall):
    found = ZONES.measures(track_of(circle(radius)))
    distance = 2 / math.pi * (radius + 50) * special.ellipe(4 * radius * 50 / (radius + 50) ** 2)
    assert found["platform_distance"] == pytest.approx(distance)
    assert found["thigmotaxis"] == pytest.approx(by_the_wall)
    assert [found[key] for key in comparison.SHARES] == pytest.approx([0.25] * 4, abs=1e-3)


def test_a_chord_spends_its_lengths_in_the_zones():
    zones = Zones(POOL, PLATFORM, wall=32, discs={"corner": (20, 52, 10)})
    found = zones.measures(track_of(np.linspace(-80, 80, 16001) + 60j))

    def integral(u):  # of the distance, at 60 cm from the platform's line
        return (u * math.hypot(u, 60) + 60**2 * math.asinh(u / 60)) / 2

    assert found == pytest.approx(
        {
            "thigmotaxis": 1 - 2 * 32 / 160,
            "quadrant_target": 20 / 160,
            "quadrant_anticlockwise": 120 / 160,
            "quadrant_opposite": 20 / 160,
            "quadrant_clockwise": 0,
            "platform_distance": (integral(30) - integral(-130)) / 160,
            "zone_corner": 12 / 160,
        },
        abs=2e-4,
    )


@given(st.floats(-math.pi, math.pi), st.complex_numbers(max_magnitude=500), st.floats(0.1, 10))
def test_measures_move_turn_and_scale_with_the_maze(angle, shift, scale):
    path = np.random.default_rng(0).uniform(-70, 70, (50, 2)) @ (1, 1j)
    turn = scale * np.exp(1j * angle)
    platform = 50 * turn + shift
    zones = Zones((shift.real, shift.imag, 100 * scale), (platform.real, platform.imag, 5 * scale))
    expected = ZONES.measures(track_of(path))
    expected["platform_distance"] *= scale
    assert zones.measures(track_of(path * turn + shift)) == pytest.approx(expected)


def test_shares_are_of_the_time_that_was_seen_however_it_is_sampled():
    time = np.concatenate([np.arange(0, 10, 0.01), np.arange(10, 40.1, 0.1)])
    points = np.select([time < 10, time < 20], [90 + 0j, np.nan], -20 + 0j)
    track = track_of(points, time)
    found = ZONES.measures(track.bridged(track.seen))
    assert found["thigmotaxis"] == pytest.approx(10 / 30, abs=2e-3)
    assert found["platform_distance"] == pytest.approx((10 * 40 + 20 * 70) / 30, abs=0.1)


def test_training_ends_at_the_escape_and_a_probe_runs_on():
    laps = circle(50, laps=3) * 1j  # 20 s each, from a quarter of a lap past the platform
    escape = Escape(PLATFORM, time_limit=30, stay=0)
    training, probe = measured([track_of(laps), track_of(laps, probe=True)], escape).itertuples()
    entry = 20 * (0.75 - math.asin(2.5 / 50) / math.pi)
    assert (training.latency, training.crossings) == (pytest.approx(entry, abs=0.01), 0)
    assert training.quadrant_target == pytest.approx((entry - 12.5) / entry, abs=1e-3)
    assert (probe.crossings, probe.first_entry) == (3, pytest.approx(entry, abs=0.01))
    assert (probe.quadrant_target, probe.path_length) == pytest.approx((0.25, 300 * math.pi), abs=2e-3)
    assert pd.isna([probe.latency, probe.reached]).all()


def cohort(random, trials=6):
    """Tracks of two groups that do not differ, though their animals do."""
    rats = np.repeat(np.arange(12), trials)
    return pd.DataFrame(
        {
            "subject": rats.astype(str),
            "group": np.where(rats < 5, "a", "b"),
            "order": np.tile(np.arange(trials) + 1, 12),
            "probe": False,
            "latency": 40 + 10 * random.normal(size=12)[rats] + random.normal(size=len(rats)),
        }
    )


def test_groups_are_compared_by_welchs_test_of_the_animals_means():
    tracks = cohort(np.random.default_rng(0)).drop(index=[3, 40])
    (row,) = comparison.differences(comparison.animal_table(tracks)).itertuples()
    a, b = ([own.mean() for _, own in tracks[tracks.group == x].groupby("subject").latency] for x in "ab")
    test = stats.ttest_ind(b, a, equal_var=False)
    assert (row.group, row.minus, row.difference) == ("b", "a", pytest.approx(np.mean(b) - np.mean(a)))
    assert (row.low, row.high, row.p) == pytest.approx((*test.confidence_interval(), test.pvalue))


@pytest.mark.slow
def test_groups_that_do_not_differ_are_told_apart_one_time_in_twenty():
    random = np.random.default_rng(0)
    p = [comparison.differences(comparison.animal_table(cohort(random))).p.item() for _ in range(1000)]
    assert np.mean(np.less(p, 0.05)) == pytest.approx(0.05, abs=0.02)


def test_a_lost_probe_leaves_a_hole():
    tracks = cohort(np.random.default_rng(0)).eval("probe = order in (3, 6)").drop(index=2)
    assert comparison.phases(tracks)[tracks.subject == "0"].tolist() == ["training"] * 4 + ["probe 2"]


@pytest.fixture
def lab(tmp_path):
    """Four rats circle the pool. Each has two trials and a probe, and the lesioned keep to the wall."""
    for rat, name in itertools.product((1, 2, 3, 4), ("trial1", "trial2", "probe")):
        points = circle(rat + (85 if rat > 2 else 48), samples=100) * 1j
        samples = {"time": 0.2 * np.arange(101), "x (cm)": points.real, "y (cm)": points.imag}
        pd.DataFrame(samples).to_csv(tmp_path / f"rat0{rat}_{name}.csv", index=False)
    rows = ["Cohort;Animal ID;Surgery", "1;1;0", "1;2;0", "1;3;1", "1;4;1", "2;1;1"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    return tmp_path


def roster(lab, **changes):
    return {"file": lab / "list.csv", "column": "surgery", "where": {"cohort": 1}} | changes


def test_a_lab_gets_its_groups_and_probes_side_by_side(lab):
    groups = roster(lab, names={0: "sham", 1: "lesion"})
    study = dopatorch.tracks(lab, pool=POOL, platform=PLATFORM, time_limit=20, groups=groups, **QUICK)
    probes = study.animals[study.animals.phase == "probe"].set_index("subject")
    crossings = study.differences.set_index(["phase", "measure"]).loc["probe", "crossings"]
    assert study.table.order[study.table.probe].tolist() == [3] * 4
    assert probes.group.tolist() == ["sham", "sham", "lesion", "lesion"]
    assert probes.thigmotaxis.tolist() == pytest.approx([0, 0, 1, 1])
    assert (crossings.group, crossings.difference, math.isnan(crossings.p)) == ("sham", 1, True)
    assert [note.partition(",")[0] for note in study.warnings] == ["Tracks that are called probes"]
    assert "lesion (n = 2)" in repr(study)
    assert {"learning", "trials", "animals", "quadrants", "occupancy"} <= study.figures().keys()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"where": None}, r"subject 01 is in group 0 \(.*line 2\) and in 1 \(.*line 6\)"),
        ({"where": {"cohort": 2}}, "gives no group for subject 02"),
        ({"where": {"cohort": 3}}, "none has Cohort 3"),
        ({"column": "drug"}, "no header with all of 'subject', 'drug'"),
        ({"names": {2: "sham"}}, "renames 2, but the groups are: 0, 1"),
        ({"file": None}, "groups.column has no effect"),
    ],
)
def test_a_faulty_list_of_groups_is_refused(lab, changes, message):
    with pytest.raises(SettingError, match=message):
        read_tracks(lab, groups=roster(lab, **changes))


def test_probes_go_by_number_and_not_by_the_name_of_a_file_of_many_trials(tmp_path):
    dopatorch.datasets.tracks().to_csv(tmp_path / "training_and_probe.csv", index=False)
    assert not any(track.probe for track in read_tracks(tmp_path, probes="auto").tracks)
    assert {(x.day, x.trial) for x in read_tracks(tmp_path, probes=[12]).tracks if x.probe} == {(3, 4)}
    with pytest.raises(SettingError, match="the trials are 1 to 12"):
        read_tracks(tmp_path, probes=[13])


def test_tracks_that_give_no_measure_give_no_figure():
    positions = dopatorch.datasets.tracks().rename(columns={"x (cm)": "x", "y (cm)": "y"})
    assert not dopatorch.tracks(positions, pool=(0, 0, 1), platform=(0, 0, 0.1), **QUICK).figures()


def test_an_animal_in_two_groups_is_not_taken_for_two():
    positions = (
        dopatorch.datasets.tracks().query("trial == 1").assign(group=lambda x: np.where(x.day < 3, "a", "b"))
    )
    study = dopatorch.tracks(positions, namesakes="same", resting=1e6, **QUICK)
    assert study.differences.empty
    assert any("subject A is in more than one" in warning for warning in study.warnings)


def test_a_probe_has_no_platform_and_teaches_nothing():
    rat = ActorCritic(PlaceCells(20, 15, output="rates"))
    before, after = (dopatorch.train(rat, SMALL.replace(probes=[9]), seeds=5, episodes=n) for n in (10, 11))
    without = dopatorch.train(rat, SMALL.replace(probes=[]), seeds=5, episodes=9)
    assert (before.table("steps")[:, 9] == 60).all()
    assert np.isnan(before.table("latency")).sum(0).tolist() == [0] * 9 + [5]
    assert after.table("return")[:, 10].any()
    assert without.learner(0).agent.value.weight.any()
    assert before.learner(0).agent.value.weight.equal(without.learner(0).agent.value.weight)
    assert_fused_equals_eager(rat, SMALL.replace(probes=[1]), steps=12, max_steps=4)


@pytest.mark.slow
def test_a_run_is_measured_as_its_paths_would_be_from_a_file(tmp_path):
    run = {"seeds": 3, "episodes": 3, "record": {"seeds": "all"}, "grid": {"env.speed": [10, 30]}}
    results = dopatorch.train(ActorCritic(PlaceCells(20, 15, output="rates")), SMALL, **run)
    results.save(tmp_path / "run")
    study = dopatorch.tracks(tmp_path / "run", **QUICK)
    np.testing.assert_allclose(study.table.latency, results.episodes.latency, rtol=1e-6)
    rows = [(x.subject, x.trial, t, *at) for x in study.tracks for t, at in zip(x.time, x.position)]
    positions = pd.DataFrame(rows, columns=["rat", "trial", "time", "x (cm)", "y (cm)"])
    filed = dopatorch.tracks(
        positions, pool=(0, 0, 30), platform=(10, 10, 6), time_limit=6, probes=[3], **QUICK
    )
    columns = list(comparison.headings(study.table, "cm"))
    pd.testing.assert_frame_equal(study.table[columns], filed.table[columns])
    faster = study.differences.query("measure == 'speed'")
    assert faster.difference.tolist() == pytest.approx([20, 20], abs=2)


@pytest.mark.parametrize(
    ("env", "run", "message"),
    [
        (Cliff(), {"max_steps": 2}, "only a run of env=water_maze"),
        (BRIEF, {"record": {"seeds": 0}}, "record.seeds=all"),
        (BRIEF, {"grid": {"env.radius": [30, 40]}}, "varies the pool"),
        (BRIEF.replace(moves=[{"episode": 1, "to": (0, 5)}]), {}, "moves its platform"),
    ],
)
def test_a_run_that_cannot_be_measured_is_refused(env, run, message):
    results = dopatorch.train(ActorCritic(), env, episodes=3, engine="eager", **run)
    with pytest.raises(SettingError, match=message):
        dopatorch.tracks(results)


@pytest.mark.slow
@pytest.mark.skipif(not GEHRING.exists(), reason="the public data sets are not beside the checkout")
def test_real_rats_shares_follow_their_trackers_own_zones():
    groups = {"file": GEHRING / "animal_groups.csv", "where": {"Session": 1}}
    maze = {"pool": (100, 100, 100), "platform": (50, 110, 6), "wall": 15}
    study = dopatorch.tracks(GEHRING, unit="cm", groups=groups, probes="all", **maze, **QUICK)
    zones = [
        pd.read_csv(GEHRING / x, skiprows=6, encoding="latin1").query("X != '-'").ZONES
        for x in study.table.file
    ]
    assert study.animals.groupby("group").subject.nunique().tolist() == [10, 10]
    for column, names in (("thigmotaxis", ". ext"), ("quadrant_target", "west|w ext|platform")):
        theirs = [own.str.fullmatch(names).mean() for own in zones]
        assert study.table[column].mean() == pytest.approx(np.mean(theirs), abs=0.02)
        assert np.corrcoef(study.table[column], theirs)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("heading", "training", "probe"),
    [("probe", False, True), ("isProbe", 0, 1), ("Trial type", "Acquisition", "24 h probe")],
)
def test_a_column_or_a_line_above_the_header_may_mark_a_probe(tmp_path, heading, training, probe):
    positions = dopatorch.datasets.tracks().query("rat == 'A' and day == 3")
    marked = positions.assign(**{heading: np.where(positions.trial == 4, probe, training)})
    for number, own in positions.groupby("trial"):
        above = f"{heading},{probe if number == 4 else training}\n"
        (tmp_path / f"{number}.csv").write_text(above + own.to_csv(index=False))
    for data in (marked, tmp_path):
        assert [x.probe for x in read_tracks(data, probes="auto").tracks] == [False, False, False, True]
        assert not any(x.probe for x in read_tracks(data, probes=[]).tracks)


def test_a_diameter_in_place_of_the_radius_is_remarked_on():
    positions = dopatorch.datasets.tracks().query("rat == 'A' and day == 1")
    for radius in (60, 120):
        warnings = dopatorch.tracks(positions, pool=(0, 0, radius), resting=1e6, **QUICK).warnings
        assert any("near the wall" in warning for warning in warnings) == (radius == 120)


def test_groups_that_were_saved_as_floats_are_whole_numbers(lab):
    pd.read_csv(lab / "list.csv", sep=";").astype(float).to_csv(lab / "list.csv", index=False)
    tracks = read_tracks(lab, groups=roster(lab, names={0: "sham"})).tracks
    assert [track.group for track in tracks[::3]] == ["sham", "sham", "1", "1"]
