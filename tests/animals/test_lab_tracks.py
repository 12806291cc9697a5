"""Trackers' exports, the names of subjects, and what counts as an escape."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dopatorch.animals.paths import parse
from dopatorch.animals.tracking.measure import Escape, gait, track_table
from dopatorch.animals.tracking.read import read_tracks
from dopatorch.animals.tracking.replay import place_cell_learner, replay
from dopatorch.animals.tracking.track import Track
from dopatorch.errors import SettingError

VIDEO = {"unit": 0.25, "time_unit": 0.04}
MAZE = Escape((20, 20, 6), 40)
HEADER = "time (s),x (cm),y (cm)"


def lines(header, row, count=51):
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *map(row, range(count))])


WALK = lines(HEADER, lambda k: f"{k / 10},{k},0")


def measured(tracks, escape=None):
    return track_table(tracks, [gait(track, 0.2, 2.0) for track in tracks], escape or Escape())


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        return tmp_path

    return write


@pytest.fixture
def table(folder):
    def write_and_measure(text, **settings):
        return measured(read_tracks(folder({"a.csv": text}) / "a.csv", **settings).tracks)

    return write_and_measure


def track_of(x, y, start=0.0):
    position = np.stack(np.broadcast_arrays(x, y), 1).astype(float)
    return Track("file", start + 0.1 * np.arange(len(position)), np.ones(len(position), bool), position)


def deeplabcut(parts, row, individuals=None):
    rows = {"scorer": ["net"] * len(parts), "individuals": individuals, "bodyparts": parts}
    above = [",".join([name, *np.repeat(cells, 3)]) for name, cells in rows.items() if cells]
    return lines("\n".join([*above, "coords" + ",x,y,likelihood" * len(parts)]), row)


TWO_PARTS = deeplabcut(["nose", "body"], lambda k: f"{k},{4 * k},9,0.99,{2 * k},9,0.99")
TWO_ANIMALS = deeplabcut(["body"] * 2, lambda k: f"{k},{2 * k},9,0.99,{k},50,0.99", ["m1", "m2"])
SLEAP = "track,frame_idx,instance.score,head.x,head.y,head.score,tail.x,tail.y,tail.score"
EZTRACK = "File,Location_Thresh,Start_Frame,Frame,X,Y,Distance_px"


def test_a_position_of_low_likelihood_is_missing(table):
    text = deeplabcut(["body"], lambda k: "25,51,11,0.001" if k == 25 else f"{k},{2 * k},9,0.99")
    row = table(text, **VIDEO).iloc[0]
    assert (row.path_length, row.missing, row.duration) == (25, 1, 2)
    assert table(text, confidence=0, **VIDEO).missing.item() == 0
    assert table(text, columns={"time": 1, "x": 2, "y": 3}, **VIDEO).missing.item() == 1


def test_body_parts_and_animals_can_be_chosen(table):
    assert table(TWO_PARTS, **VIDEO).path_length.item() == 25
    assert len(table(TWO_ANIMALS.replace("\n", ",note\n"), **VIDEO)) == 2
    assert table(TWO_PARTS, bodypart="Nose", **VIDEO).path_length.item() == 50
    both = table(TWO_ANIMALS, **VIDEO)
    assert dict(zip(both.subject, both.path_length)) == {"m1": 25, "m2": 12.5}


def test_sleap_has_a_row_per_animal_and_frame(table):
    def row(k):
        score = {6: "0.1", 8: ""}.get(k, "0.9")  # a position that a person labelled has no score
        return f"track_{k % 2},{k // 2},0.9,{k // 2 * (1 + k % 2)},5,{score},0,0,0.9"

    found = table(lines(SLEAP, row, 42), bodypart="head", **VIDEO)
    assert (found.path_length.tolist(), found.missing.tolist()) == ([5, 10], [1, 0])


def test_eztrack_may_give_its_own_units(table):
    text = lines(f"{EZTRACK},Distance_cm,FPS", lambda k: f"a.mp4,99,0,{k},{2 * k},9,2,0.5,25")
    assert table(text)[["duration", "path_length"]].iloc[0].tolist() == [2, 25]


@pytest.mark.parametrize(
    "clock",
    [
        lambda t: f"0:00:{t:06.3f}",
        lambda t: f"{int(58 + t) // 60}:{(58 + t) % 60:04.1f}",
        lambda t: f"11:59:{58 + t:.1f} AM" if t < 2 else f"12:00:{t - 2:04.1f} PM",
        lambda t: f"23:59:{58 + t:.1f}" if t < 2 else f"00:00:{t - 2:04.1f}",
        lambda t: f"2024-01-30T10:00:{t:06.3f}+01:00",
    ],
)
def test_clock_times(table, clock):
    text = lines("Time,Centre position X,Centre position Y", lambda k: f"{clock(k / 10)},{k},9")
    assert table(text, unit=0.5)[["duration", "speed"]].iloc[0].tolist() == pytest.approx([5, 5])


def test_a_workbook_may_hold_times_and_errors(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Time", "x (cm)", "y (cm)", "speed"])
    for k, x in enumerate([0, "#DIV/0!", 2, "#N/A", 4]):
        book.active.append([datetime.time(0, 0, k, 500000), x, 0, "#N/A"])
    book.save(tmp_path / "a.xlsx")
    row = measured(read_tracks(tmp_path / "a.xlsx").tracks).iloc[0]
    assert (row.duration, row.path_length, row.missing) == (4, 4, 2)


@pytest.mark.parametrize("above", ["", "My rat", "a,b,c", "id,7,\na,b,c\ns,cm,cm"])
def test_columns_by_number_lose_no_row(table, above):
    text = lines(above, lambda k: f"{k / 10},{k or '-'},0")
    row = table(text, columns={"time": 1, "x": 2, "y": 3}, unit="cm").iloc[0]
    assert (row.duration, row.samples, row.missing) == (5, 51, 1)


def test_animals_side_by_side(table):
    header = "m1,1/2/2020,10:00 AM,m2,1/2/2020,10:05 AM\nx,y,t,x,y,t"
    text = lines(header, lambda k: f"{k},10,{k / 10}," + (f"20,{k},{k / 10}" if k < 30 else ",,"))
    both = table(text, unit="cm")
    assert (both.subject.tolist(), both.duration.tolist(), both.missing.sum()) == (["m1", "m2"], [5, 2.9], 0)
    assert table(text, columns={"time": 6, "x": 4, "y": 5}, unit="cm").duration.item() == 2.9


@pytest.mark.parametrize("header", ["timeMs,xMm,yMm", "TIMEMS,XMM,YMM", "t [ms],pos_x_mm,pos_y_mm"])
def test_units_are_read_from_headings(table, header):
    row = table(lines(header, lambda k: f"{4 * k},{4 * k},80", 50)).iloc[0]
    assert (row.duration, row.path_length) == pytest.approx((0.196, 19.6))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (lines(EZTRACK, lambda k: f"a,99,0,{k},{k},9,1"), {"columns": {"time": "Frame"}}, "time_unit=0.04"),
        (lines(EZTRACK, lambda k: f"a,99,0,{k},{k},9,1"), {"time_unit": "s"}, "count of frames"),
        (lines(EZTRACK, lambda k: f"a,99,0,{k},{k},9,1"), {"time_unit": 0.04}, "'px'; give unit="),
        (lines("time,x,y", lambda k: f"{k}.0,{k},9"), {"unit": "cm"}, "1 apart.*time_unit="),
        (TWO_PARTS, {"time_unit": 0.04, "pool": (100, 9, 100)}, "give unit="),
        (TWO_PARTS.replace("body,", "ear,").replace("body\n", "ear\n"), VIDEO, "nose, ear; .*bodypart="),
        (TWO_ANIMALS.replace("individuals", "who"), VIDEO, "body twice"),
        (lines("", lambda k: f"{k / 10},{k},9"), {}, "by its number"),
        (lines("t,x,y,x,y", lambda k: f"{k / 10},{k},9,1,1"), {}, "more than one column.*columns.x=2"),
        (lines(f"rat,{HEADER}", lambda k: f"{'Anna' if k < 9 else 'anna'},{k},1,1"), {}, "'Anna'.*'anna'"),
        (lines(f"rat,{HEADER}", lambda k: f"{'r01' if k < 9 else 'r 1'},{k},1,1"), {}, "'r01'.*'r 1'"),
        (lines(f"drug,{HEADER}", lambda k: f"{k // 30},{k},1,1"), {}, "drug is '1', which changes within"),
        (lines(f"rat,group,{HEADER}", lambda k: f"1,{k // 30},{k % 30},1,1"), {}, "namesakes=different"),
    ],
)
def test_what_cannot_be_read_is_asked_for(table, text, settings, message):
    with pytest.raises(SettingError, match=message):
        table(text, **settings)


@pytest.mark.parametrize("cm", [1, 100, 2.54, 1.5, 0.1, 0.25])
def test_only_positions_in_the_pools_coordinates_do_without_a_unit(table, cm):
    text = lines("time,x,y", lambda k: f"{k / 10},{(2 * k - 50) / cm},0")
    row = table(text, pool=(0, 0, 60)).iloc[0]
    assert row.duration == 5
    np.testing.assert_equal(row.path_length, 100 if cm == 1 else np.nan)
    assert (row.unit == "pool units") if cm == 1 else pd.isna(row.unit)


@pytest.mark.parametrize("cm", [100, 0.1, 0.25])
def test_thresholds_in_cm_are_not_applied_to_a_pool_in_metres_or_pixels(table, cm):
    text = lines("time,x,y", lambda k: f"{k / 10},{(2 * k - 50) / cm},0")
    row = table(text, pool=(0, 0, 60 / cm)).iloc[0]
    assert (row.duration, row.missing) == (5, 0)
    assert row[["unit", "path_length", "jumps"]].isna().all()


def test_given_units_go_to_the_files_that_have_none(folder):
    found = measured(read_tracks(folder({"a.csv": WALK, "b.csv": TWO_PARTS}), **VIDEO).tracks)
    assert (found.duration.tolist(), found.path_length.tolist()) == ([5, 2], [50, 25])


@given(st.sets(st.integers(1, 9), max_size=4), st.integers(1, 3))
def test_jumps_are_counted_and_strays_add_no_length(places, width):
    y = np.zeros(60)
    for place in places:
        y[5 * place : 5 * place + width] = 300
    row = measured([track_of(np.arange(60), y).without_jumps(200)]).iloc[0]
    assert (row.jumps, row.missing, row.path_length) == (2 * len(places), width * len(places), 59)


def test_a_jump_with_no_return_is_counted_and_kept():
    row = measured([track_of([0, 1, 2, 99, 100], 0).without_jumps(200)]).iloc[0]
    assert (row.jumps, row.missing) == (1, 0)


def test_a_track_that_ends_far_from_the_platform_is_no_escape():
    late = track_of(np.linspace(0, 21, 381), -45, start=2)
    cut_short = track_of(np.arange(50), -45)
    found = measured([late, cut_short], MAZE)
    assert found.reached.tolist() == [False, False]
    np.testing.assert_equal(found.latency.to_numpy(), [40, np.nan])


def test_a_crossing_is_counted_and_not_rewarded():
    angle = 0.05 * np.arange(401)
    circling = track_of(40 * np.cos(angle), 40 * np.sin(angle))
    escape = Escape((0, 40, 5), 40)
    row = measured([circling], escape).iloc[0]
    assert (row.reached, row.crossings, row.latency, row.first_entry) == (False, 3, 40, pytest.approx(2.9))
    assert replay([circling], place_cell_learner(0.1, cells=9), escape, engine="eager").reward.sum() == 0


@pytest.mark.parametrize("afterwards", [[], [30, 40, 50]])
def test_the_path_to_an_escape_leaves_out_the_time_on_the_platform(afterwards):
    x = [*range(0, 20, 2), *[20, 20.5] * 95, *afterwards]
    row = measured([track_of(x, 20)], MAZE).iloc[0]
    assert (row.reached, row.crossings, row.path_length) == (True, 0, 14)
    assert (row.latency, row.speed) == pytest.approx((0.7, 20))
    assert row.total_path_length == np.abs(np.diff(x)).sum()


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["3,1", "3,2", "3,probe", "4,1"], [1, 2, 3, 4]),
        (["3,Trial 1", "3,Trial 2", "3,Probe 1"], [1, 2, 3]),
        (["30.01,1", "31.01,1", "01.02,1"], [1, 2, 3]),
        (["300124,1", "010224,1"], [1, 2]),
        (["2024-02-01,1", "2024-01-30,1"], [2, 1]),
        (["Day 10,1", "Day 9,2", "Day 9,1"], [3, 2, 1]),
    ],
)
def test_labels_that_tell_no_order_keep_the_files(table, labels, order):
    text = lines(f"rat,day,trial,{HEADER}", lambda k: f"A,{labels[k // 2]},{k % 2},{k},0", 2 * len(labels))
    assert table(text).order.tolist() == order


def test_sessions_within_a_day_are_tracks_of_their_own(table):
    text = lines(f"rat_id,day,session_number,{HEADER}", lambda k: f"A,{k // 4},{k // 2 % 2},{k % 2},{k},0", 8)
    assert table(text).order.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        (["control/rat1/day1_trial1", "lesion/rat1/day1_trial1"], ["control/1", "lesion/1"]),
        (["rat7a_trial1", "rat7b_trial1", "rat7btrial2"], ["7a", "7b", "7b"]),
        (["mouse1_trial1", "rat1_trial2"], ["mouse1", "rat1"]),
        (["day1/rat1_trial1", "day2/Rat1_trial1"], ["1", "1"]),
        (["2024-01-30/rat1_trial1", "2024-01-31/rat1_trial1"], ["1", "1"]),
        (["probe/rat1", "training/rat1_day1"], ["1", "1"]),
        (["mouse_M12_day1", "mouse_M13_day1"], ["M12", "M13"]),
        (["sub-01_ses-1", "sub-01_ses-2"], ["01", "01"]),
        (["ratA_day1", "ratB_day1"], ["A", "B"]),
        (["rat1DLC_resnet50_maze", "rat1_day2"], ["1", "1"]),
    ],
)
def test_paths_name_subjects(folder, files, subjects):
    tracks = read_tracks(folder({f"{name}.csv": WALK for name in files})).tracks
    assert [track.subject for track in tracks] == subjects


@pytest.mark.parametrize("name", ["rate1.csv", "separate2.csv", "ratio_3.csv", "rat_data.csv"])
def test_other_words_name_no_subject(name):
    assert parse(name).subject is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["a/rat1_day1", "b/rat1_day2"], "namesakes=same"),
        (["control_rat1_day1", "lesion_rat1_day1"], "namesakes=same"),
        (["rat01_day1", "rat1_day2"], "'01'.*'1'"),
        (["rat7_a_trial1", "rat7_b_trial2"], "namesakes=same"),
        (["rat1.1_day1", "rat1.2_day2"], "namesakes=same"),
        (["rat1_trial1", "rat1_trial1_filtered"], "are both subject 1, trial 1"),
    ],
)
def test_doubt_about_a_subject_is_an_error(folder, files, message):
    with pytest.raises(SettingError, match=message):
        read_tracks(folder({f"{name}.csv": WALK for name in files}))


def test_namesakes_settles_it(folder):
    path = folder({"a/rat1_day1.csv": WALK, "b/rat1_day2.csv": WALK})
    assert measured(read_tracks(path, namesakes="same").tracks).subject.nunique() == 1
    assert measured(read_tracks(path, namesakes="different").tracks).subject.nunique() == 2


def test_a_trackers_name_for_an_animal_does_not_join_videos(folder):
    text = lines(SLEAP, lambda k: f"track_0,{k},1,{k},5,1,0,0,1")
    path = folder({"rat1_day1.csv": text, "rat2_day2.csv": text})
    assert [x.subject for x in read_tracks(path, bodypart="head", **VIDEO).tracks] == ["1", "2"]


def test_each_file_that_is_left_out_is_named(folder):
    useless = {
        "headed.csv": HEADER,
        "empty.csv": "",
        "empty.xlsx": "",
        "notes.txt": "We saved time x and y of each rat\nIt went well on day 2\n",
        "video.mp4": "frames",
    }
    tracks, notes = read_tracks(folder({"a.csv": WALK, "b.tab": WALK.replace(",", "\t"), **useless}))
    assert [track.file for track in tracks] == ["a.csv", "b.tab"]
    assert all(name in " ".join(notes) for name in useless)


def test_the_command_measures_only_times_where_lengths_are_unknown(command, folder):
    path = folder({"a.csv": lines("Time,Centre position X,Centre position Y", lambda k: f"0:0:{k},{k},300")})
    status, out, _ = command("tracks", "data=a.csv", "pool=[0,0,60]", "platform=[9,9,6]", "hydra.run.dir=run")
    row = pd.read_parquet(path / "run/tracks.parquet").iloc[0]
    assert (status, row.duration) == (0, 50)
    assert row[["path_length", "speed", "latency", "reached"]].isna().all()
    assert "give unit=" in out


def test_a_column_of_rewards_needs_a_replay(command, folder):
    folder({"a.csv": lines(f"{HEADER},licks", lambda k: f"{k},{k},0,1")})
    status, _, errors = command("tracks", "data=a.csv", "columns.reward=licks", "replay=null")
    assert status == 2
    assert "columns.reward has no effect" in errors
