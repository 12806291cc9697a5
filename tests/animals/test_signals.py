"""Time stamps in, a dopamine regressor out, and its fit to a trace."""

import numpy as np
import pandas as pd
import pytest

import dopatorch
from dopatorch import agents, envs, nn
from dopatorch.animals.signals.read import read_events, read_trace
from dopatorch.animals.signals.settings import SignalSettings
from dopatorch.animals.signals.timeline import clock, timeline
from dopatorch.errors import SettingError
from dopatorch.experiments import CONF

SAMPLE = dopatorch.datasets.events()
ONE = SAMPLE.query("mouse == 'M1'")
TRUTH = {"alpha": 0.2, "gamma": 0.95, "lam": 0.6}


def signals(*arguments, **settings):
    return dopatorch.signals(*arguments, verbose=False, threads=1, **settings)


def events(*rows):
    return pd.DataFrame(rows, columns=["time", "event"])


@pytest.mark.parametrize(
    "agent",
    [
        agents.NeuronalTD(lam=0.8),
        pytest.param(agents.AverageRewardNeuronalTD(nn.Microstimuli(4), lam=0.5), marks=pytest.mark.slow),
        pytest.param(agents.NeuronalTD(nn.BeliefState()), marks=pytest.mark.slow),
        pytest.param(agents.NeuronalTD(nn.Presence()), marks=pytest.mark.slow),
        pytest.param(agents.Kalman(), marks=pytest.mark.slow),
    ],
)
def test_played_events_give_the_signals_of_the_simulation_that_made_them(agent):
    env = envs.Conditioning("30 A+(at=12, p=0.7), 30 AB+(at=12, size=1|2)", 15, 2, iti=9.0)
    run = {"dtype": "float64", "record": {"seeds": 1}, "threads": 1}
    steps = dopatorch.train(agent, env, **run).trace.assign(time=lambda x: x.index / 4)
    cued = steps[steps.step == 2]
    rows = [cued.assign(event="A"), cued[cued.trial_type == 1].assign(event="B")]
    table = pd.concat([*rows, steps[steps.reward > 0].assign(event="reward")]).rename(
        columns={"reward": "size"}
    )
    played = signals(table[["time", "event", "size"]], agent, step=0.25, window=3.75).steps()
    both = steps.merge(played, on="time")
    assert len(both) == len(steps)
    np.testing.assert_allclose(both.delta_y, both.delta_x, atol=1e-12)


def test_signals_are_the_steps_convolved_with_the_kernel_on_any_clock():
    found = signals(ONE[:30], rate=7.0, rise=0.2, decay=0.9, latency=0.13)
    steps = found.steps()
    samples = found.regressors()
    np.testing.assert_allclose(samples.time, np.arange(len(samples)) / 7)

    def kernel(lag):
        return np.exp(-lag.clip(0) / 0.9) - np.exp(-lag.clip(0) / 0.2)

    answers = kernel(samples.time.to_numpy()[:, None] - 0.13 - steps.time.to_numpy())
    peak = kernel(np.linspace(0, 1, 10**5)).max()
    np.testing.assert_allclose(samples.delta, answers @ steps.delta / peak, atol=1e-8)
    np.testing.assert_allclose(samples.value, answers @ steps.value * 0.2 / 0.7, atol=1e-8)


@pytest.mark.parametrize("delay", [0.5, 1.0, 1.5, 2.1, 3.0])
def test_a_delay_always_has_the_same_number_of_steps(delay):
    random = np.random.default_rng(0)
    cues = np.cumsum(random.uniform(5, 20, 200))
    times = np.sort(np.append(cues, cues + delay + random.uniform(-0.02, 0.02, 200)))
    steps, places = clock(times, 0.0, times[-1] + 1, 0.2)
    np.testing.assert_array_equal(steps[places], times)
    assert len(set(np.diff(places)[::2])) == 1
    assert 0.15 <= np.diff(steps).min() <= np.diff(steps).max() < 0.35


@pytest.mark.slow
def test_learning_carries_over_sessions_and_never_between_subjects():
    together = signals(SAMPLE).steps()
    alone = signals(SAMPLE.query("mouse == 'M2'")).steps()
    pd.testing.assert_frame_equal(together.query("subject == 'M2'").reset_index(drop=True), alone)
    assert alone.query("session == 2 and time < 11").value.abs().max() > 0
    assert alone.query("session == 1 and time < 11").value.abs().max() == 0


def test_variance_explained_is_that_of_a_plain_loop():
    trace = signals(ONE.query("session == 1"), values=TRUTH).simulate()
    trace.loc[(trace.time % 100 < 1) | trace.time.between(300, 330), "signal"] = np.nan
    found = signals(ONE.query("session == 1"), trace=trace, values=TRUTH)
    starts = found.steps().time.to_numpy()
    samples = found.regressors().dropna()
    means = samples.groupby(np.searchsorted(starts, samples.time, "right") - 1)[["delta", "data"]].mean()
    baseline = np.zeros(2)
    last = -np.inf
    parts = ([], [])
    part = None
    times = starts[means.index]
    for time, both in zip(times, means.to_numpy()):
        before = part
        part = int((time - times[0]) % 240 >= 180)
        if time - last > 10 or part != before:
            number = 0
        else:
            parts[part].append(both - baseline)
        number += 1
        baseline = baseline + max(1 - np.exp((last - time) / 10), 1 / number) * (both - baseline)
        last = time
    line = np.polyfit(*np.transpose(parts[0]), 1)
    shares = [1 - ((y - np.polyval(line, x)) ** 2).mean() / y.var() for x, y in map(np.transpose, parts)]
    np.testing.assert_allclose(found.table[["gain", "explained", "held_out"]].iloc[0], [line[0], *shares])


def test_nothing_that_is_held_out_reaches_the_fit():
    own = ONE.query("session == 1")
    trace = signals(own, values=TRUTH).simulate()
    spoilt = trace.assign(signal=trace.signal + 50 * (trace.time % 240).between(181, 239))
    clean, other = (signals(own, trace=x, values=TRUTH).table.iloc[0] for x in (trace, spoilt))
    assert (other.gain, other.explained) == (clean.gain, clean.explained)
    assert other.held_out < clean.held_out / 10


@pytest.mark.parametrize(
    ("filed", "lived"),
    [
        (["day1", "day10", "day2"], ["day1", "day2", "day10"]),
        (["2024-03-02", "2023-12-30", "2024-03-01"], ["2023-12-30", "2024-03-01", "2024-03-02"]),
        (["30.01.2024", "02.02.2024"], ["30.01.2024", "02.02.2024"]),
        (["train 1", "train 2", "test 1"], ["train 1", "train 2", "test 1"]),
    ],
)
def test_sessions_go_in_order_whichever_another_subject_has(filed, lived):
    runs = [("first", lived[-1]), *(("second", name) for name in filed)]
    table = pd.concat(PAIR.assign(subject=subject, session=name) for subject, name in runs)
    rows, _ = read_events(table, SignalSettings())
    assert list(rows.query("subject == 'second'").session.unique()) == lived


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (events((1, "tone"), (1.1, "reward")), {}, "share a step"),
        (events((1, "tone"), (13, "reward")), {}, "no cue is learnt"),
        (events((1, "tone"), (2, "reward"), (7201, "tone"), (7202, "reward")), {}, "no event for 2.0 hours"),
        (ONE[:14], {"values": {"alpha": 3.0, "lam": 0.0}}, "may be unstable"),
    ],
)
def test_doubtful_times_and_unstable_learning_get_a_warning(data, settings, message):
    assert message in " ".join(signals(data, **settings).warnings)
    assert not signals(ONE[:14]).warnings


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [0.9, 0.98])
@pytest.mark.parametrize("truth", ["serial_compound", "microstimuli", "belief_state"])
def test_the_generating_model_and_its_discount_are_recovered(truth, gamma):
    mice = pd.concat(SAMPLE.assign(mouse=SAMPLE.mouse + copy) for copy in "ab")
    trace = signals(mice, truth, values=TRUTH | {"gamma": gamma}).simulate()
    found = signals(mice, ["serial_compound", "microstimuli", "belief_state", "rescorla_wagner"], trace)
    assert found.comparison().model.iloc[0] == truth
    assert found.table.query("model == @truth").gamma.mean() == pytest.approx(gamma, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in CONF.glob("signal_model/*.yaml")))
def test_every_model_fits_its_own_signal(name):
    trace = signals(ONE, name).regressors().assign(signal=lambda x: 3 * x.delta + 7)
    found = signals(ONE, name, trace[["session", "time", "signal"]], engine="fused").table
    assert found.held_out[0] > 0.999
    assert found.gain[0] == pytest.approx(3, rel=0.02)


@pytest.mark.slow
def test_the_command_fits_ranks_and_draws(command, tmp_path):
    ONE.to_csv("events.csv", index=False)
    trace = signals(ONE, values=TRUTH).simulate()
    trace.to_csv("trace.csv", index=False)
    given = ["model=[rescorla_wagner,serial_compound]", "values.lam=0.6", "restarts=1", "hydra.run.dir=run"]
    status, output, errors = command("signals", "data=events.csv", "trace=trace.csv", *given)
    assert status == 0, errors
    assert output.index("serial_compound") < output.index("rescorla_wagner")
    written = pd.read_parquet("run/signals.parquet").query("model == 'serial_compound'")
    np.testing.assert_allclose(written[["time", "data"]], trace[["time", "signal"]])
    assert pd.read_parquet("run/fits.parquet").gamma[1] == pytest.approx(0.95, abs=0.03)
    assert {path.stem for path in tmp_path.glob("run/figures/*.png")} == {"events", "ranking"}


def test_the_command_writes_signals_without_a_trace(command):
    ONE[:20].to_csv("events.csv", index=False)
    status, _, errors = command("signals", "data=events.csv", "values.gamma=0.9", "hydra.run.dir=run")
    assert status == 0, errors
    expected = signals(ONE[:20], values={"gamma": 0.9}).regressors()
    pd.testing.assert_frame_equal(pd.read_parquet("run/signals.parquet"), expected)
    status, _, errors = command("report", "run")
    assert status != 0
    assert "`dopatorch signals`" in errors


def test_other_layouts_of_the_same_events_read_alike(tmp_path):
    def read(source, columns=None, **settings):
        usual = SignalSettings()
        table, _ = read_events(source, SignalSettings(usual.columns | (columns or {}), **settings))
        return table[["session", "time", "event", "size"]]

    for session, own in ONE.groupby("session"):
        own[["time (s)", "event"]].to_csv(tmp_path / f"mouse1_day{session}.csv", index=False)
    wide = ONE.pivot(columns="event", values="time (s)").assign(session=ONE.session)
    in_ms = ONE.assign(**{"time (ms)": (ONE["time (s)"] * 1000).round()}).drop(columns="time (s)")
    licking = pd.concat([ONE, ONE.assign(event="lick").drop_duplicates()])
    cues = ["tone", "light", "click"]
    minus = {"cues": ["tone", "light", "CS min"], "rewards": "reward"}
    for other in (
        read(tmp_path),
        read(wide, {"event": None}, cues=cues, rewards="reward"),
        read(in_ms),
        read(in_ms.rename(columns={"time (ms)": "time_ms"})),
        read(in_ms.assign(time_min=ONE["time (s)"] / 60), {"time": "time_min"}),
        read(wide.rename(columns={"click": "CS min"}), {"event": None}, **minus).replace("CS min", "click"),
        read(licking, cues=cues),
        read(ONE.sort_values("event", kind="stable")),
    ):
        pd.testing.assert_frame_equal(other, read(ONE))
    assert set(
        read(ONE, rewards={"reward": 2.0, "click": -1.0}).query("event != 'tone'")["size"].dropna()
    ) == {2, -1}


def test_an_accent_is_the_same_however_it_is_encoded():
    table = events((1, "lumi\u00e8re"), (2, "reward"), (9, "lumie\u0300re"))
    assert read_events(table, SignalSettings(cues="lumi\u00e8re"))[0].is_cue.sum() == 2


def test_the_files_that_a_directory_leaves_out_are_named(tmp_path):
    ONE[:9].to_csv(tmp_path / "mouse1.csv", index=False)
    (tmp_path / "mouse2.xls").touch()
    assert "mouse2.xls" in " ".join(read_events(tmp_path, SignalSettings())[1])


@pytest.mark.parametrize(
    ("first_event", "trace_from", "start"),
    [(0, None, 0), (299.9, None, 0), (300, None, 290), (1e6, None, 1e6 - 10), (-5, None, -15), (100, 40, 40)],
)
def test_a_session_begins_with_its_trace_or_at_zero_or_just_before_a_late_event(
    first_event, trace_from, start
):
    settings = SignalSettings()
    table, _ = read_events(events((first_event, "tone"), (first_event + 1, "reward")), settings)
    trace = None
    if trace_from is not None:
        trace, _ = read_trace(pd.DataFrame({"time": range(trace_from, 200), "signal": 0}), settings, table)
    line = timeline(table, trace, settings)
    assert line.samples.time[0] == pytest.approx(start, abs=1 / settings.rate)
    assert 0 < start - line.steps.time[0] < 2.01 * settings.step


PAIR = events((1, "tone"), (2, "reward"))
FLAT = pd.DataFrame({"time": np.arange(0, 300, 0.1), "signal": 1.0})


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (ONE.drop(columns="session"), {}, "columns.session="),
        (events((1, "tone"), (2, "lick"), (3, "reward")), {}, "'lick' may be neither"),
        (events((1, "tone"), (2, "no reward")), {}, "'no reward' may be neither"),
        (events((1, "tone"), (2, "drop")), {}, "which events are rewards"),
        (events((1, "tone"), (None, "reward")), {}, "needs its time"),
        (events((1, "reward cue"), (2, "outcome")), {}, "which events are rewards"),
        (events((1000, "tone"), (1500, "reward")), {}, "milliseconds"),
        (pd.concat([PAIR, PAIR.assign(time=PAIR.time + 1e9)]), {}, "beyond the limit"),
        (ONE, {"values": {"alpha": 3.0, "lam": 0.0}}, "diverges on subject M1"),
        (PAIR, {"cues": "bell"}, "names 'bell'"),
        (PAIR, {"trace": FLAT.assign(time=FLAT.time + 1000)}, "one clock"),
        (PAIR, {"trace": FLAT}, "no trace that varies"),
        (PAIR, {"trace": FLAT.assign(signal=np.nan)}, "no trace that varies"),
        (PAIR, {"trace": FLAT.assign(signal=FLAT.time)[:900]}, "too little"),
        (PAIR, {"trace": FLAT, "rate": 5.0}, "no effect with a trace"),
        (SAMPLE, {"trace": FLAT}, "no column for the subject"),
        (PAIR, {"bounds": {"gamma": [0.5, 1]}}, "no effect without a trace"),
        (PAIR, {"values": {"gama": 0.5}}, "gama"),
        (PAIR, {"rise": 0.5}, "less than decay"),
        (PAIR, {"model": "q_learning"}, "q_learning"),
    ],
)
def test_a_fault_is_named(data, settings, message):
    with pytest.raises(SettingError, match=message):
        signals(data, **settings)
