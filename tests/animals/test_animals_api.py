"""`dopatorch.fit`, `dopatorch.tracks` and `dopatorch.datasets`."""

import io
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from pandas.testing import assert_frame_equal

import dopatorch
from dopatorch import progress
from dopatorch.agents import QLearning
from dopatorch.animals.fitting.choices import read_choices
from dopatorch.animals.fitting.models import Model, Parameter
from dopatorch.animals.tracking.read import read_tracks
from dopatorch.errors import SettingError
from dopatorch.nn import Gibbs

VIDEO = {"unit": 0.25, "time_unit": 0.04}
OWN = Model("own", QLearning(policy=Gibbs(beta=4)), {"alpha": Parameter("alpha", (0, 1))})
START = pd.Timestamp("2024-01-30 23:59:59", tz="Europe/Berlin")


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def few_trials():
    return dopatorch.datasets.choices().groupby(["subject", "session"]).head(30).head(120)


def walk(**columns):
    """2 s to the east at 25 Hz and 12.5 cm/s, in pixels, with one position lost."""
    x = np.arange(51, dtype=np.float32) * 2
    x[7] = np.nan
    return pd.DataFrame({"x": x, "y": 9, **columns})


def poses(*animals):
    """As `pd.read_hdf` gives DeepLabCut's results."""
    parts = {
        ("net", name, part): walk(likelihood=0.9).assign(x=lambda own: own.x * speed)  # noqa: B023
        for name in animals
        for part, speed in (("nose", 2), ("body", 1))
    }
    return pd.concat(parts, axis=1, names=["scorer", "individuals", "bodyparts", "coords"])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.astype({"subject": "category", "choice": "category", "session": "category"}),
        lambda x: x.convert_dtypes(),
        lambda x: x.astype(object),
        lambda x: x.set_index("subject"),
        lambda x: x.set_index(["subject", "session"]),
        lambda x: x.set_index("subject", drop=False),
        lambda x: x.set_axis([7] * len(x)),
        lambda x: x.assign(reward=x.reward.astype("boolean"), note="a, b"),
    ],
)
def test_a_frame_of_choices_reads_as_its_file(change):
    few_trials().to_csv("a.csv", index=False)
    frame = change(few_trials())
    before = frame.copy()
    ours, theirs = read_choices(frame), read_choices("a.csv")
    assert_frame_equal(ours.trials, theirs.trials, check_exact=True)
    assert (ours.arms, ours.notes) == (theirs.arms, theirs.notes)
    assert_frame_equal(frame, before)


def test_dates_can_be_sessions():
    frame = few_trials()
    frame["session"] = pd.to_datetime("2024-01-0" + frame.session.astype(str))
    assert read_choices(frame).runs.tolist() == read_choices(few_trials()).runs.tolist()


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (walk(frame=range(51)), VIDEO),
        (walk().rename_axis("frame"), VIDEO),
        (walk(time=pd.date_range(START, periods=51, freq="40ms")), {"unit": 0.25}),
        (walk(time=pd.timedelta_range(0, periods=51, freq="40ms")), {"unit": 0.25}),
        (walk().set_axis(pd.date_range(START, periods=51, freq="40ms")), {"unit": 0.25}),
        (walk().set_axis(pd.timedelta_range(0, periods=51, freq="40ms")), {"unit": 0.25}),
        (walk(t=range(51)).set_axis(range(3), axis=1), VIDEO | {"columns": {"time": 3, "x": 1, "y": 2}}),
        (poses("m1"), VIDEO),
        (poses("m1").droplevel("individuals", axis=1).rename_axis("image"), VIDEO),
        (poses("m1").set_axis(pd.Index(np.arange(51) / 25, name="time (s)")), {"unit": 0.25}),
        (pd.read_csv(io.StringIO(poses("m1").to_csv()), header=[0, 1, 2, 3]), VIDEO),
    ],
)
def test_a_frame_of_positions_in_any_layout(frame, settings):
    (track,) = read_tracks(frame, **settings).tracks
    np.testing.assert_allclose(track.time - track.time[0], np.arange(51) / 25, atol=1e-9)
    np.testing.assert_allclose(track.position, [(k / 2, 2.25) for k in range(51)])
    assert np.flatnonzero(~track.seen).tolist() == [7]


@pytest.mark.parametrize(
    "frame",
    [
        poses("m1", "m2"),
        pd.concat({"m1": walk(), "m2": walk()}, names=["mouse", "frame"]),
        pd.concat({name: poses("single") for name in ("m1", "m2")}, names=["mouse"]).droplevel(1, axis=1),
        pd.concat({name: walk(frame=range(51)) for name in ("m1", "m2")}, axis=1),
    ],
)
def test_a_frame_may_hold_several_animals(frame):
    assert [(x.subject, x.duration) for x in read_tracks(frame, **VIDEO).tracks] == [("m1", 2), ("m2", 2)]


def test_headings_that_pandas_has_numbered_lose_no_animal():
    text = pd.concat([walk(frame=range(51))] * 2, axis=1).to_csv(index=False)
    assert len(read_tracks(pd.read_csv(io.StringIO(text)), **VIDEO).tracks) == 2


def test_a_fit_writes_nothing_until_it_saves_the_commands_files(command, tmp_path):
    few_trials().to_csv("a.csv", index=False)
    fits = dopatorch.fit(few_trials(), "q_learning", bounds={"beta": (0, np.float64(9))}, simulations=0)
    figures = fits.figures()
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
    assert list(figures) == ["comparison", "choices", "estimates_q_learning"]
    assert figures["choices"]._repr_png_()[0].startswith(b"\x89PNG")
    ours = fits.save("ours")
    assert command("fit", "data=a.csv", "bounds.beta=[0,9]", "simulations=0", "hydra.run.dir=theirs")[0] == 0
    theirs = tmp_path / "theirs"
    assert {x.relative_to(ours) for x in ours.rglob("*")} == {
        x.relative_to(theirs) for x in theirs.rglob("*")
    }
    assert_frame_equal(fits.table, pd.read_parquet(theirs / "fits.parquet"), check_exact=True)
    assert_frame_equal(fits.regressors(), pd.read_parquet(theirs / "trials.parquet"), check_exact=True)
    saved, typed = (yaml.safe_load((x / "config.yaml").read_bytes()) for x in (ours, theirs))
    assert saved == typed | {"data": "DataFrame"}
    with pytest.raises(SettingError, match="name a new directory"):
        fits.save("ours")


def test_a_model_of_ones_own_is_compared_under_the_same_bounds(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    trials = few_trials()
    bounds = {"alpha": np.array([0.1, 0.2]), "beta": (4, 4)}
    fits = dopatorch.fit(trials, [OWN, "q_learning"], bounds=bounds, arms=trials.choice.dropna().unique())
    own, shipped = (each for _, each in fits.table.groupby("model"))
    assert own.alpha.between(0.1, 0.2).all()
    np.testing.assert_allclose(own.nll, shipped.nll)
    assert set(fits.comparison().model) == {"own", "q_learning"}
    assert yaml.safe_load(fits.config)["model"]["own"]["agent"]["policy"]["beta"] == 4
    assert "Fitting" in terminal.getvalue()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("q_lerning", {}, "did you mean 'q_learning'"),
        (["q_learning", "q_learning"], {}, "two called q_learning"),
        ([], {}, "name a model"),
        (OWN.agent, {}, r"Model\(name, agent, parameters\)"),
        (OWN, {"restart": 3}, "did you mean 'restarts'"),
        (OWN, {"columns": {"choise": "side"}}, "did you mean 'columns.choice'"),
        (OWN, {"columns": {"choice": "side"}}, "DataFrame has no column called 'side'"),
    ],
)
def test_a_mistake_in_a_call_is_named(model, settings, message):
    with pytest.raises(SettingError, match=message):
        dopatorch.fit(few_trials(), model, **settings)


def test_the_shipped_tracks_are_the_same_as_a_frame_and_as_a_file():
    ours, theirs = (read_tracks(x).tracks for x in (dopatorch.datasets.tracks(), dopatorch.datasets.TRACKS))
    assert [x.name for x in ours] == [x.name for x in theirs]
    assert all(np.array_equal(a.position, b.position) for a, b in zip(ours, theirs))


def test_lengths_of_no_known_unit_are_nowhere_called_cm(tmp_path, capsys):
    angle = np.arange(60) / 10
    frame = pd.DataFrame({"time": angle, "x": 50 * np.cos(angle), "y": 50 * np.sin(angle)})
    study = dopatorch.tracks(frame, pool=(0, 0, 60), seeds=2, replay=None, engine="eager")
    assert "lengths are in pool units" in capsys.readouterr().out
    assert (study.table.unit.item(), study.table.speed.item()) == ("pool units", pytest.approx(50, rel=0.01))
    labels = [axes.get_xlabel() for figure in study.figures().values() for axes in figure.axes]
    page = study.report("page.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]
    assert not re.search(r"\(cm|\d cm|\] cm", " ".join([repr(study), page, *labels]))
    with pytest.raises(SettingError, match="no replay"):
        study.regressors()
