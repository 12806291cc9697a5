import math
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.animals.tracking.measure import Escape, Gait, gait, track_table
from dopatorch.animals.tracking.models import Estimate, enclosure, generate
from dopatorch.animals.tracking.read import read_tracks
from dopatorch.animals.tracking.track import Track, training_order
from dopatorch.envs import Arena
from dopatorch.errors import SettingError

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not beside the checkout")

# East for 30 cm and north for 20, at 10 cm/s, with one sample lost and one row absent.
CORNER = "time (s),x (cm),y (cm)\n10,0,0\n11,10,0\n12,-,-\n13,30,0\n15,30,20\n"
ETHOVISION = """\
"Number of header lines:";"6"
"Mouse ID";"m1"
"Day";"2"
"Trial";"3"
"Trial time";"Recording time";"X center";"Y center";"Area"
"s";"s";"mm";"mm";"mm²"
10;0;0;0;1,5
11;1;100,0;0;1,5
12;2;"-";"-";"-"
13;3;300,0;0;1,5
15;5;300,0;200;1,5
"""


def written(directory, text, name="track.csv", encoding="utf-8"):
    (directory / name).parent.mkdir(exist_ok=True)
    (directory / name).write_text(text, encoding)
    return directory / name


def measured(tracks, escape=None, step_time=0.2):
    return track_table(tracks, [gait(track, step_time, 2.0) for track in tracks], escape or Escape())


def track_of(points, interval=0.2, **labels):
    return Track(
        "file",
        interval * np.arange(len(points)),
        np.ones(len(points), bool),
        np.array(points, float),
        **labels,
    )


def assert_is_the_corner(reading):
    (track,) = reading.tracks
    np.testing.assert_allclose(track.time, [10, 11, 12, 13, 15])
    np.testing.assert_allclose(track.position, [(0, 0), (10, 0), (20, 0), (30, 0), (30, 20)])
    assert track.seen.tolist() == [True, True, False, True, True]


def test_a_track_is_measured_across_its_gaps(tmp_path):
    row = measured(read_tracks(written(tmp_path, CORNER)).tracks).iloc[0]
    assert (row.duration, row.latency, row.path_length, row.speed) == (5, 5, 50, 10)
    assert (row.file, row.samples, row.missing, row.gaps, row.longest_gap) == ("track.csv", 5, 1, 2, 2)
    assert row.segments.tolist() == pytest.approx([10])  # no step is made up within a gap
    assert pd.isna(row.reached)


def test_missing_ends_stay_where_the_animal_was_seen(tmp_path):
    tracks = read_tracks(written(tmp_path, "t_s,x_cm,y_cm\n0,,\n1,50,60\n-,1,1\n2,60,60\n3,NaN,4\n")).tracks
    assert tracks[0].position.tolist() == [[50, 60], [50, 60], [60, 60], [60, 60]]
    row = measured(tracks).iloc[0]
    assert (row.samples, row.missing, row.duration, row.speed) == (5, 3, 3, 10)


@pytest.mark.parametrize(
    "text",
    [
        CORNER.replace(",", ";").replace("10;0\n", "10,0;0\n"),
        "\ufeffMy rat\n\n" + CORNER.upper().replace(",", "\t").replace("\n", "\r\n") + "\t\t\n",
        "Time (ms),x_m,y_m\n10000,0,0\n11000,0.1,0\n12000,,\n13000,0.3,0\n15000,0.3,0.2\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text):
    assert_is_the_corner(read_tracks(written(tmp_path, text)))


def test_ethovision_exports_read_as_text_and_as_xlsx(tmp_path):
    rows = [line.replace('"', "").replace(",", ".").split(";") for line in ETHOVISION.splitlines()]
    pd.DataFrame([(row + [None] * 5)[:5] for row in rows]).to_excel(
        tmp_path / "raw.xlsx", header=False, index=False
    )
    for path in (written(tmp_path, ETHOVISION, "raw.txt", "utf-16"), tmp_path / "raw.xlsx"):
        assert_is_the_corner(reading := read_tracks(path))
        assert (reading.tracks[0].name, reading.notes) == ("m1, day 2, trial 3", [])


def test_arrays_read_and_their_unit_is_asked_for(tmp_path):
    t, pos = [10, 11, 12, 13, 15], np.array([(0, 0), (0.1, 0), (np.nan, 0), (0.3, 0), (0.3, 0.2)])
    for arrays in (
        {"t": t, "pos": pos},
        {"Time": t, "position": pos.T},
        {"t": t, "x": pos[:, 0], "y": pos[:, 1]},
    ):
        np.savez(tmp_path / "a.npz", **arrays)
        assert_is_the_corner(read_tracks(tmp_path / "a.npz", unit="m", time_unit="s"))
        with pytest.raises(SettingError, match="give unit="):
            read_tracks(tmp_path / "a.npz", time_unit="s")
    np.savez(tmp_path / "a.npz", t_s=t, x_m=pos[:, 0], y_m=pos[:, 1])
    assert_is_the_corner(read_tracks(tmp_path / "a.npz"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"t": [0, 1], "speed": [1, 2]}, "needs arrays t and pos"),
        ({"t": [0, 1, 2], "pos": np.zeros((4, 2))}, "one value per time stamp"),
        ({"t": [0, 2, 1], "pos": np.zeros((3, 2))}, "index 2"),
        ({"t": np.array([0, None]), "pos": np.zeros((2, 2))}, "arrays of numbers"),
    ],
)
def test_faulty_arrays_are_an_error(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(SettingError, match=message):
        read_tracks(tmp_path / "a.npz")


def test_columns_and_units_can_be_given(tmp_path):
    path = written(tmp_path, "frame,u,v\n250,0,0\n275,500,0\n300,,\n325,1500,0\n375,1500,1000\n")
    assert_is_the_corner(read_tracks(path, {"time": "frame", "x": "u", "y": "v"}, 0.02, 0.04))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x,z\n0,1,2\n", "no column called 'y'.*columns.y="),
        ("time,x,y\n0,1,2\n1,oops,2\n", "track.csv, line 3: x is 'oops'"),
        ("time,x,y\n0,1,2\n1,1,2\n0,1,2\n", "line 4: time is '0', which is not later"),
        ("time,x,y\n0,1,2\n1,-,-\n", "fewer than two positions"),
        ("time,x,y\n0,1,2\n0.1,90,2\n", "no unit for its positions; give unit="),
        ("time,x (px),y (px)\n0,1,2\n0.1,9,2\n", "'px'.*give unit="),
        ("time,x (cm),y (m)\n0,1,2\n1,9,2\n", "different units"),
        ("time,x,y\n0,1,2\n40,9,2\n", "time_unit=ms"),
        ("rat,time,x,y\nA,0,1,2\n,1,9,2\n", "line 3: rat is ''"),
    ],
)
def test_a_faulty_table_is_an_error_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(SettingError, match=message):
        read_tracks(written(tmp_path, text))


def test_a_directory_gives_labels_from_names_and_says_what_it_left_out(tmp_path):
    for name in ("rat10/day1_trial2.csv", "rat2/Day1_Trial10.CSV", "rat2/day2_trial1.txt", ".hidden.csv"):
        written(tmp_path, CORNER, name)
    written(tmp_path, "id,group\n1,2\n", "groups.csv")
    tracks, notes = read_tracks(tmp_path, unit="cm")
    assert [track.name for track in tracks] == [
        "2, day 1, trial 10",
        "2, day 2, trial 1",
        "10, day 1, trial 2",
    ]
    assert len(notes) == 1
    assert "groups.csv" in notes[0]


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        ([("a", 1, 1), ("a", 1, 2), ("a", 2, 1), ("b", 2, 1), ("b", 1, 1)], [1, 2, 3, 3, 1]),
        ([("a", None, 1), ("b", None, 2), ("a", None, 3), ("b", None, 4)], [1, 1, 2, 2]),
        ([("a", None, 1), ("a", None, 2), ("a", None, 1)], None),
        ([("a", None, None), ("b", None, 1)], None),
    ],
)
def test_the_order_of_training(labels, order):
    assert (
        training_order([track_of([(0, 0), (1, 1)], subject=s, day=d, trial=t) for s, d, t in labels]) == order
    )


@pytest.mark.parametrize(
    ("escape", "latency", "reached"),
    [
        (Escape((30, 0, 5), stay=0), 3, True),
        (Escape((30, 0, 5)), 5, False),  # it swims on
        (Escape((20, 0, 5)), 5, False),  # an interpolated position is no arrival
        (Escape((30, 20, 5)), 5, True),  # it ends there
        (Escape((30, 28, 5), 60), 5, True),  # stopped with the animal on the edge
        (Escape((30, 28, 5), 5), 5, False),
        (Escape(None, 60), 5, True),
        (Escape(None, 5.5), 5.5, False),
        (Escape(None, 15), 15, False),  # the clock ran to the limit, though the track began late
        (Escape((30, 0, 5), 2, stay=0), 2, False),  # led there after the time limit
        (Escape((30, 0, 5), 3, stay=0), 3, True),
    ],
)
def test_latency(tmp_path, escape, latency, reached):
    row = measured(read_tracks(written(tmp_path, CORNER)).tracks, escape).iloc[0]
    assert (row.latency, row.reached) == (latency, reached)


@given(st.floats(0, math.tau), st.sampled_from([1, 2, 10]))
def test_segments_and_turns_depend_on_neither_rotation_nor_sampling_rate(angle, samples_per_step):
    moves = np.array([5] * 4 + [5j] * 2 + [0] * 3 + [-5j] * 3 + [3 - 3j] * 2) * np.exp(1j * angle)
    path = np.cumsum([0, *(moves / samples_per_step).repeat(samples_per_step)])
    found = gait(track_of(np.stack([path.real, path.imag], 1), 0.2 / samples_per_step), 0.2, 2.0)
    np.testing.assert_allclose(found.segments, [20, 10, 15, 6 * math.sqrt(2)])
    np.testing.assert_allclose(found.turn_shares(), [0.7, 0.1, 0.1, 0, 0.1])


def test_the_estimates_recover_the_model_that_made_the_tracks():
    true = Estimate((3.0, 8.0), [0.6, 0.12, 0.05, 0.02, 0.02])
    field = Arena((1e4, 1e4), start=(5e3, 5e3), goals=[], step_length=true.step_length)
    paths = generate(field, true, 500, seeds=80, engine="fused")
    found = Estimate.of(Gait.pooled([gait(track_of(path), 0.2, 2.0) for path in paths]))
    assert found.step_length == pytest.approx(true.step_length, abs=0.05)
    assert found.turns == pytest.approx(true.turns, abs=0.01)  # four standard errors


def test_the_enclosure_is_the_shape_that_the_tracks_fill():
    square, estimate = np.random.default_rng(0).uniform(-50, 50, (5000, 2)), Estimate((1, 2), [1, 0])
    for points, is_round in ((square, False), (square[np.hypot(*square.T) < 50], True)):
        floor = enclosure([track_of(points)], None, estimate).observations
        assert (floor.corners is None) == is_round
        assert floor.high == pytest.approx((50, 50), abs=2)


def test_the_command_writes_a_config_that_the_rat_takes(command, tmp_path):
    status, out, errors = command(
        "tracks", "data=sample", "platform=[20,20,6]", "seeds=4", "hydra.run.dir=run"
    )
    assert status == 0, errors
    table, replayed = (pd.read_parquet(tmp_path / f"run/{name}.parquet") for name in ("tracks", "replay"))
    assert len(table) == 72
    assert len(replayed) == table.samples.sum()
    assert table.speed.mean() == pytest.approx(30, rel=0.05)
    assert (tmp_path / "run/report.html").read_text("utf-8").count("<img") == 5
    saved = yaml.safe_load((tmp_path / "run/conf/measured/rat.yaml").read_text("utf-8"))
    suggested = shlex.split(out.partition("To use them: dopatorch ")[2].splitlines()[0])
    assert command(*suggested, "seeds=1", "episodes=1", "figures=[]", "hydra.run.dir=rat")[0] == 0
    (used,) = yaml.safe_load((tmp_path / "rat/config.yaml").read_text("utf-8"))["variants"]
    assert used["env"]["step_length"] == saved["env"]["step_length"]
    assert used["agent"]["policy"]["turns"] == saved["policy"]["turns"]
    assert "already has" in command("tracks", "data=sample", "hydra.run.dir=run")[2]


def test_an_animal_that_never_moves_is_still_measured(command, tmp_path):
    written(tmp_path, "t,x (cm),y (cm)\n0,1,1\n0.1,1,1\n0.2,1,1\n", "<b> rat (1).csv")
    status, out, errors = command("tracks", "data=<b> rat (1).csv", "hydra.run.dir=run")
    assert status == 0, errors
    assert "not estimated" in out
    assert pd.read_parquet(tmp_path / "run/tracks.parquet").path_length.tolist() == [0]
    assert "<b> rat" not in (tmp_path / "run/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the tracks"),
        (["data=nowhere"], "no file or directory nowhere"),
        (["data=sample", "platfrom=[1,2,3]"], "did you mean 'platform'"),
        (["data=sample", "platform=[1,2]"], "platform="),
        (["data=sample", "platform=[200,0,5]", "pool=[0,0,100]"], "outside pool"),
        (["data=sample", "time_limit=40", "replay.horizon=0"], "replay.horizon=0"),
        (["data=sample", "replay.horizon=9"], "replay.horizon has no effect"),
        (["data=sample", "stay=1"], "stay has no effect"),
        (["data=sample", "step_time=0.1"], "less than the longest sampling interval"),
        (["data=sample", "confidence=0.9"], "confidence has no effect"),
        (["data=sample", "namesakes=same"], "namesakes has no effect"),
        (["data=sample", "bodypart=nose"], "no body parts"),
        (["data=sample", "time_unit=0.04"], "sample.csv says 1 s"),
        (["data=sample", "columns.x=0"], "its number from 1"),
    ],
)
def test_the_command_names_a_mistake_and_leaves_nothing(command, tmp_path, arguments, message):
    status, _, errors = command("tracks", *arguments, "hydra.run.dir=run")
    assert status == 2
    assert message in errors
    assert not (tmp_path / "run").exists()


@needs_data
def test_the_water_maze_tracks_give_their_listed_durations():
    table = measured(read_tracks(DATA / "watermaze_gehring2015", pool=(100, 100, 100)).tracks)
    assert (len(table), table.subject.nunique(), table.missing.sum()) == (240, 20, 1525)
    means = table.groupby("order").duration.mean().round(1)  # the fourth is 47.48, and is listed as 48
    assert (means - [72, 60, 57, 48, 59, 32, 34, 38, 40, 21, 16, 18]).abs().max() <= 0.5
    for row in table.itertuples():
        last_line = (DATA / "watermaze_gehring2015" / row.file).read_bytes().splitlines()[-1]
        assert row.duration == float(last_line.split(b",")[1])
    assert table[["path_length", "speed", "mean_segment", "turn_0"]].notna().all(axis=None)


@needs_data
def test_the_ethovision_and_sargolini_files_load_unedited():
    (mouse,) = read_tracks(DATA / "ethovision_xt").tracks
    (rat,) = read_tracks(DATA / "sargolini2006", unit="m").tracks
    assert (mouse.name, mouse.time[0], mouse.interval) == ("1wh, day 1, trial 1", 9.92, pytest.approx(0.04))
    assert (len(rat.time), len(rat.gaps), rat.gaps.max()) == (29800, 60, pytest.approx(0.36))
    assert np.ptp(rat.position) == pytest.approx(100, abs=5)
    assert np.isfinite(mouse.position).all()
    assert not mouse.seen.all()
