"""What TensorBoard's own loader and HParams backend make of our events."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from tensorboard import context
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, get_experiment, list_session_groups

from dopatorch.training.board import EVENTS, _file_cut_to
from dopatorch.training.board_names import run_name

SMALL = "experiment=cliff", "seeds=2", "figures=[]"


def opened(directory):
    board = EventMultiplexer(tensor_size_guidance={"scalars": 0}).AddRunsFromDirectory(directory)
    return board.Reload()


def scalars(board, run, tag):
    return {k: (x.step, x.tensor_proto.float_val[0]) for k, x in enumerate(board.Tensors(run, tag))}


def hparams_rows(directory):
    """With every value of every column ticked, and no bound on any metric, as the page asks at first."""
    provider = MultiplexerDataProvider(opened(directory), directory)
    backend = context.RequestContext(), backend_context.Context(TBContext(data_provider=provider)), ""
    experiment = get_experiment.Handler(*backend, api_pb2.GetExperimentRequest()).run()
    request = api_pb2.ListSessionGroupsRequest(slice_size=100, allowed_statuses=[0, 1, 2, 3])
    for column in experiment.hparam_infos:
        if len(column.domain_discrete):
            request.col_params.add(hparam=column.name, filter_discrete=column.domain_discrete)
    for metric in experiment.metric_infos:
        anything = api_pb2.Interval(min_value=-float("inf"), max_value=float("inf"))
        request.col_params.add(metric=metric.name, filter_interval=anything)
    return list_session_groups.Handler(*backend, request).run().session_groups


def test_runs_are_named_by_all_that_is_swept_and_open_on_the_return(command):
    sweep = "agent=sarsa,q_learning", "agent.gamma=0.9", "+grid.agent.alpha=[0.1,0.5]"
    assert command("-m", *SMALL, "episodes=2", *sweep, "hydra.sweep.dir=out")[0] == 0
    runs = opened("out").Runs()
    with_curves = {run: tags["tensors"] for run, tags in runs.items() if "episode/return" in tags["tensors"]}
    assert sorted(Path(run).as_posix() for run in with_curves) == [
        "0/tensorboard/agent=sarsa/0_alpha=0.1",
        "0/tensorboard/agent=sarsa/1_alpha=0.5",
        "1/tensorboard/agent=q_learning/0_alpha=0.1",
        "1/tensorboard/agent=q_learning/1_alpha=0.5",
    ]
    shown = {tag for tags in runs.values() for tag in tags["tensors"] if not tag.startswith("_hparams")}
    assert min(shown) == "episode/return"  # the cards are in alphabetical order


def test_a_long_name_keeps_every_value(tmp_path):
    settings = {f"agent.a_rather_long_key_{k}": k / 7 for k in range(12)} | {"env.map": "#./\n" * 200}
    name = run_name(settings)
    (tmp_path / name).mkdir(parents=True)
    assert all(f"key_{k}={k / 7:.6g}" in name for k in range(12))
    assert run_name({"agent.alpha": 1.0, "policy.alpha": None}) == "agent.alpha=1,policy.alpha=None"


def test_hparams_has_a_row_for_each_setting_of_any_runs(command):
    runs = {
        "a/run": ["+grid.agent.path_limit=[null,50]", "max_steps=20"],
        "b/run": ["+grid.agent.path_limit=[null,50]", "max_steps=null"],
        "c": ["+conditions={1:['agent.lam=0.1'],Slow:['agent.lam=0.2']}", "description='λ is \"high\"'"],
        "overflowed": ["agent.alpha=1e30", "episodes=6"],
    }
    for name, overrides in runs.items():
        status, _, errors = command(*SMALL, "episodes=2", *overrides, f"hydra.run.dir=out/{name}")
        assert status == 0, errors
    assert (pd.read_parquet("out/overflowed/learners.parquet").status == "overflowed").all()
    assert len(hparams_rows("out")) == 7


def test_an_open_tensorboard_follows_a_run_that_is_resumed_and_extended(command):
    command(*SMALL, "episodes=10", "hydra.run.dir=run")
    board = opened("run/tensorboard")
    shutil.copy("run/checkpoints/last.pt", "early.pt")
    for episodes in (20, 30, 25):
        if episodes == 25:  # as after a kill, when TensorBoard has seen more than the checkpoint holds
            shutil.copy("early.pt", "run/checkpoints/last.pt")
            Path("run/summary.json").unlink()
        status, _, errors = command("resume=run", f"episodes={episodes}")
        assert status == 0, errors
        board.Reload()
        means = pd.read_parquet("run/episodes.parquet").groupby("episode")["return"].mean()
        assert list(scalars(board, ".", "episode/return").values()) == list(means.items())
        assert scalars(board, ".", "result/mean_return") == {0: (episodes - 1, pytest.approx(means.mean()))}
        fresh = opened("run/tensorboard")
        for tag in fresh.Runs()["."]["tensors"]:
            assert board.Tensors(".", tag) == fresh.Tensors(".", tag)


def test_a_kill_while_the_events_are_cut_loses_none(tmp_path):
    (tmp_path / EVENTS).write_bytes(b"kept, and more")
    (tmp_path / f"{EVENTS}.000001").write_bytes(b"ke")
    latest = _file_cut_to(tmp_path, 4)
    assert [file.read_bytes() for file in sorted(tmp_path.iterdir())] == [b"", b"", b"kept"]
    assert _file_cut_to(tmp_path, 4) == latest == max(tmp_path.iterdir())
