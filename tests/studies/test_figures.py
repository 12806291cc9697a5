"""What figures and their captions must own up to."""

import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import dopatorch
from dopatorch.agents import TD, Sarsa
from dopatorch.analysis.figures import STYLE, Plate, band, legend, panels, plate
from dopatorch.analysis.figures.limits import past_the_start
from dopatorch.analysis.page import draw
from dopatorch.envs import Cliff, Maze, RandomWalk
from dopatorch.studies import curves, finite


@pytest.mark.parametrize(
    ("limits", "styles"),
    [
        ({}, ["-", "-", "--", "--"]),
        ({"ylim": (0, 5)}, ["-", "-", "-", "--"]),
        ({"yscale": "log"}, ["-", "-", "-", "--"]),
    ],
)
def test_a_curve_is_dashed_if_it_would_hide_another_on_the_axes_as_they_are(limits, styles):
    figure, (axes,) = panels()
    for samples in ([1, 1000, 1000], [1, 2, 2], [1, 3, 3], [1, 3, 3.001]):
        band(axes, np.arange(3), np.array([samples]))
    axes.set(**limits)
    plate(figure)
    assert [line.get_linestyle() for line in axes.lines] == styles


def test_each_of_three_equal_curves_can_be_seen():
    figure, (axes,) = panels()
    with matplotlib.rc_context(STYLE):
        for colour in ("#ff0000", "#00ff00", "#0000ff"):
            band(axes, np.arange(2), np.ones((1, 2)), color=colour, linewidth=3)
        canvas = FigureCanvasAgg(plate(figure).figure)
        canvas.draw()
    pixels = set(map(tuple, np.asarray(canvas.buffer_rgba())[..., :3].reshape(-1, 3).tolist()))
    assert {(255, 0, 0), (0, 255, 0), (0, 0, 255)} <= pixels


def test_a_caption_counts_the_episodes_that_the_time_limit_ended():
    results = dopatorch.train(Sarsa(alpha=0.5), Cliff(), seeds=4, episodes=60, max_steps=40)
    cut = 1 - results.episodes.terminated.mean()
    assert 0.1 < cut < 0.9
    figure, caption = curves.learning(results, {"steps": "Steps"}, blocks=6)
    assert f"The time limit cuts {cut:.0%}" in caption
    assert "averages 10 episodes" in caption
    blocks = results.episodes.groupby(results.episodes.episode // 10).steps.mean()
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx(blocks.to_numpy())


@pytest.mark.parametrize(
    ("rewards", "labels"), [((-1, -1), ["Return", "Steps"]), ((1, 1), ["Return"]), ((0, 1), ["Steps"])]
)
def test_no_learning_curve_is_constant_or_repeats_another(rewards, labels):
    maze = Maze(text="S..G", step_reward=rewards[0], goal_reward=rewards[1])
    figure, _ = curves.learning(dopatorch.train(Sarsa(alpha=0), maze, episodes=5))
    assert [axes.get_ylabel() for axes in figure.axes] == labels


def test_curves_that_differ_only_at_their_start_keep_it_on_the_axis():
    _, (axes,) = panels()
    axes.plot([-500, *[10] * 19])
    assert "starts off the axis" in past_the_start(axes)
    axes.plot([-100, *[10] * 19])
    assert not past_the_start(axes)


def test_a_report_says_when_its_captions_were_written_for_other_settings(command, tmp_path):
    for name, changes in {"own": [], "other": ["agent.alpha=0.2"]}.items():
        command("experiment=cliff", "seeds=1", "episodes=2", "figures=[]", *changes, f"hydra.run.dir={name}")
        page = (tmp_path / name / "report.html").read_text(encoding="utf-8")
        assert "1 seed × 2 episodes" in page
        assert ("The command set" in page) == ("The command set agent.alpha=0.2," in page) == bool(changes)


def test_a_predictor_is_shown_beside_the_true_values_of_its_policy():
    figure, _ = finite.beside_optimal(
        dopatorch.train(TD(gamma=1.0), RandomWalk(), episodes=2, engine="eager")
    )
    ((_, true),) = (axes.lines for axes in figure.axes)
    assert true.get_ydata() == pytest.approx(np.arange(1, 6) / 6)


@pytest.mark.parametrize(
    ("limits", "labels"),
    [
        ((9, 110), ["10", "20", "50", "100"]),
        ((1.5e5, 6e5), ["2×10⁵", "5×10⁵"]),
        ((9e-6, 0.002), ["10⁻⁵", "10⁻⁴", "0.001"]),
    ],
)
@matplotlib.rc_context(STYLE)
def test_a_saved_figure_has_plain_log_ticks_and_its_legend_fits(limits, labels, tmp_path):
    figure, (axes,) = panels(size=(6, 4))
    for k in range(7):
        axes.plot(limits, label=f"dimensions={k}")
    axes.set(yscale="log", ylim=limits)
    legend(figure, axes)
    draw([("one", lambda: Plate(figure, ""))], tmp_path)
    shown = [x for x in axes.get_yticklabels() if limits[0] <= x.get_position()[1] <= limits[1]]
    assert [label.get_text() for label in shown] == labels
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


OWN = """
from dopatorch.analysis.figures import Plate, panels
from dopatorch.analysis.measures import Measure

def worst(results):
    return {"worst": Measure(results.table("return").min(1), "worst return")}

def spread(results):
    return Plate(panels()[0], "")
"""


@pytest.fixture
def own_dopamine(tmp_path, monkeypatch):
    """A user's measure and figure, in a module with the name of a study."""
    (tmp_path / "dopamine.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("dopamine", None)


@pytest.mark.parametrize(
    ("listing", "remedy"),
    [
        ("measures=[curves.learning]", "figures"),
        ("figures=[basic.performance]", "measures"),
        ("measures=[dopamine.spread]", "figures"),
        ("figures=[dopamine.worst]", "measures"),
    ],
)
@pytest.mark.usefixtures("own_dopamine")
def test_a_function_in_the_wrong_list_is_refused_before_training(listing, remedy, command, tmp_path):
    status, _, errors = command("experiment=cliff", listing, "hydra.run.dir=run")
    assert status != 0
    assert f"it belongs in {remedy}" in errors
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.usefixtures("own_dopamine")
def test_a_users_module_may_have_the_name_of_a_study():
    results = dopatorch.experiment("cliff", "seeds=1", "episodes=2", "measures=[dopamine.worst]")
    assert results.learners.worst.tolist() == results.table("return").min(1).tolist()
