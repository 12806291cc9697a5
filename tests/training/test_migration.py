"""Runs that release 0.1.0 stored open whole, redraw their reports, and go on from their stored state."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest
import torch

import dopatorch
from dopatorch.core.random import to_uniform
from dopatorch.envs import Cliff
from dopatorch.errors import Unavailable
from dopatorch.experiments.assemble import instantiate
from dopatorch.nn import EpsilonGreedy, Policy, Straightening
from dopatorch.rules.choice import greedy
from dopatorch.training.migration import stored_name, upgraded_part
from dopatorch.training.simulation import Simulation

ARCHIVE = Path(__file__).parents[1] / "stored/0.1.0.zip"
SINGLE = ["rat", "traces", "adam", "nac_td", "nac_lstd", "conditioning"]


@pytest.fixture(autouse=True)
def unpacked(tmp_path, command):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path)


def value_weights(folder):
    """Each learner's, straight from the checkpoint."""
    cohorts = torch.load(folder / "checkpoints/last.pt")["cohorts"]
    return {int(k): x for each in cohorts for k, x in zip(each["learner"], each["agent.value.weight"])}


def first_sample(self, values, legal=None):
    """ε-greedy as release 0.1.0 drew it, with a word for each action."""
    if isinstance(self, Straightening):
        return Policy.sample(self, values, legal)
    bits, places = self.random.bits(values.shape[1] + 1), torch.arange(values.shape[1])
    explores = to_uniform(bits[:, -1:]) < self.schedule(self.epsilon)[:, None]
    low = 2 ** (len(places) - 1).bit_length() - 1
    tickets = (bits[:, :-1] & (2**31 - 1 - low)) | places
    return torch.where(greedy(values, legal) | explores, tickets, 0).amax(1) & low


def assert_goes_on_as_it_would_have(command, name):
    """Given that release's draws, which shows that every tensor was restored."""
    folder, expected = Path("stored", name), Path("continued", name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EpsilonGreedy, "sample", first_sample)
        assert command(f"resume={folder}", "episodes=8")[0] == 0
    ours, theirs = (pd.read_parquet(each / "episodes.parquet") for each in (folder, expected))
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, rtol=1e-5, atol=1e-6)
    torch.testing.assert_close(value_weights(folder), value_weights(expected))


@pytest.mark.parametrize("name", SINGLE)
def test_a_run_opens_with_its_learners_and_resumes(name, command):
    folder = Path("stored", name)
    results = dopatorch.load(folder)
    assert len(results.episodes) == 4 * len(results.learners)
    stored = value_weights(folder)
    assert any(weight.any() for weight in stored.values())
    for number, weight in stored.items():
        assert torch.equal(results.learner(number).agent.value.weight[0], weight)
    assert_goes_on_as_it_would_have(command, name)
    assert "<img" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "name", [x if x == "adam" else pytest.param(x, marks=pytest.mark.slow) for x in SINGLE]
)
def test_a_run_redraws_its_report_as_it_is(name, command):
    assert command("report", f"stored/{name}")[0] == 0
    assert "<img" in Path("stored", name, "report.html").read_text(encoding="utf-8")


def test_learners_whose_seeds_now_draw_otherwise_resume_but_are_not_trained_again(command):
    before = pd.read_parquet("stored/traces/episodes.parquet")
    assert command("resume=stored/traces", "episodes=8")[0] == 0
    results = dopatorch.load("stored/traces")
    kept = results.episodes.query("episode < 4").reset_index(drop=True)
    pd.testing.assert_frame_equal(kept[before.columns], before)
    with pytest.raises(Unavailable, match="cannot stand for it"):
        results.steps(1, [1])


def test_learners_whose_task_was_in_python_come_from_the_checkpoint():
    path = Path("stored/traces/checkpoints/last.pt")
    torch.save(torch.load(path) | {"whole": False}, path)
    weight = dopatorch.load("stored/traces").learner(1).agent.value.weight[0]
    assert torch.equal(weight, value_weights(Path("stored/traces"))[1])


def test_the_stored_traces_are_a_ring_and_a_dense_one():
    results = dopatorch.load("stored/traces")
    traces = [results.learner(number).agent.trace.past for number in (0, 2)]
    assert [type(each).__name__ for each in traces] == ["Ring", "Dense"]
    assert all(each.values.any() for each in traces)


def test_a_multirun_opens_reports_and_resumes(command):
    results = dopatorch.load("stored/multirun")
    assert len(results.learners) == 4
    assert torch.equal(
        results.learner(1, job=1).agent.value.weight[0], value_weights(Path("stored/multirun/1"))[1]
    )
    assert command("report", "stored/multirun")[0] == 0
    assert "<img" in Path("stored/multirun/report.html").read_text(encoding="utf-8")
    assert_goes_on_as_it_would_have(command, "multirun/1")


def test_only_version_1_may_lack_a_tensor():
    assert stored_name("agent.schedule.left", (), 1) is None
    assert stored_name("agent.schedule.left", (), 2) == "agent.schedule.left"
    assert stored_name("agent.mine", (), 1) == "agent.mine"


def test_a_plain_module_of_the_first_release_stays_in_eval_mode_and_as_features_frozen():
    layers = [{"_target_": "torch.nn.Linear", "_args_": [2, 4]}, {"_target_": "torch.nn.Dropout"}]
    module = {"_target_": "torch.nn.Sequential", "_args_": layers}
    config = {"_target_": "dopatorch.agents.Sarsa", "features": module}
    for release, changes in ((None, False), ("0.2.0", True)):
        features = Simulation(instantiate(upgraded_part(config, release)), Cliff()).agent.features
        assert features.trainable == features.network.noisy == changes
