"""GPU kernels give the CPU's bits. They run on a card if there is one, else on the host."""

import random
import re

import card
import pytest
import test_programs
import torch
from harness import EXPERIMENTS, Apply, small_run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import assert_same_state

from dopatorch.core.population import moved, populate, reseed, select
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.gpu import card as placement
from dopatorch.engine.gpu import kernel, layout, runner, tapes
from dopatorch.engine.gpu.card import on_card
from dopatorch.engine.gpu.emit import LIBDEVICE
from dopatorch.engine.gpu.runner import FusedOnGpu
from dopatorch.engine.gpu.schedule import TEAMS
from dopatorch.errors import SettingError
from dopatorch.training.history import History

HAS_CARD = torch.cuda.is_available()
QUICK = ("cliff", "rat")


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    return None if HAS_CARD else card.install(monkeypatch)


def crowd(cohort, learners):
    """Learners whose episodes differ in length, of which some stop early and some are watched."""
    numbers = torch.arange(learners)
    population = select(cohort, numbers % len(cohort.phase))
    reseed(population, numbers)
    population.learner.copy_(numbers)
    population.max_steps.clamp_(max=9 + 7 * (numbers % 5))
    population.run_until(100)
    population.episodes[::4] = 1
    population.watched.copy_(numbers % 5 == 1)
    return population


def record(history):
    """What a history holds, whatever the order in which the learners' rows came."""
    saved = history.state_dict()
    steps = []
    for rows in saved["steps"]:
        order = rows["learner"].argsort(stable=True)
        steps.append({name: column[order] for name, column in rows.items()})
    return {"tables": saved["tables"], "steps": steps}


def tolerance(engine):
    """None, unless a real card runs a function of NVIDIA's maths library for more than huge angles."""
    code = kernel.source(engine.recording, watching=True).code
    inexact = set(re.findall(rf"@{LIBDEVICE}(\w+)", code)) - {"sinf", "cosf"}
    size = 0
    if HAS_CARD and inexact:
        size = 1e-4 if torch.get_default_dtype() == torch.float32 else 1e-9
    return {"rtol": size, "atol": size}


def assert_same_as_cpu(population, team=None, chunks=(1, 17, 42)):
    learners = len(population.phase)
    (twin,) = on_card([population])
    expected = History(learners, 100)
    found = History(learners, 100)
    cpu = choose_engine(population, "fused")
    gpu = FusedOnGpu(twin, cpu.recording, threads=2, team=team)
    taken = cpu.advance(sum(chunks), expected)
    assert sum(gpu.advance(steps, found) for steps in chunks) == taken
    allowed = tolerance(gpu) if HAS_CARD else {"rtol": 0, "atol": 0}
    assert_same_state(moved(twin, "cpu"), population, **allowed)
    torch.testing.assert_close(record(found), record(expected), equal_nan=True, **allowed)
    return gpu


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in EXPERIMENTS]
)
def test_an_experiment_gives_the_cpus_bits(name):
    run = small_run(name, "float32")
    with run.environment():
        for cohort in run.cohorts:
            team = kernel.source(choose_engine(cohort, "fused").recording, watching=False).team
            assert_same_as_cpu(crowd(cohort, layout.WARP * 5 // 4 // team + 2))  # over a warp of unwatched


@pytest.mark.slow
@pytest.mark.parametrize(("team", "dtype"), [(4, "float64"), (32, "float32")])
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_size_of_the_team_changes_no_bit(name, team, dtype):
    run = small_run(name, dtype)
    with run.environment():
        assert_same_as_cpu(crowd(run.cohorts[-1], 5), team, chunks=(1, 24))


@pytest.mark.slow
def test_skipping_the_weights_of_silent_cells_changes_no_bit():
    run = small_run("rat", "float32", "features.cells=5000")
    with run.environment():
        assert_same_as_cpu(crowd(run.cohorts[0], 5))


def test_full_tapes_and_few_rows_for_each_host_thread_lose_nothing(monkeypatch):
    monkeypatch.setattr(tapes, "TAPE_BYTES", 2000)
    monkeypatch.setattr(tapes, "ROWS_PER_THREAD", 3)
    run = small_run("cliff", "float32")
    with run.environment():
        assert_same_as_cpu(crowd(run.cohorts[0], 70), chunks=[150])


def test_learners_share_a_table_only_while_it_is_equal_in_all():
    program = applying({"total": lambda x: x.sum(1)}, torch.ones(5, 20))
    recording = choose_engine(program, "fused").recording
    (twin,) = on_card([program])
    engine = FusedOnGpu(twin, recording)
    engine.advance(1)
    assert engine.common == ("in0",)
    assert getattr(twin, "out total").tolist() == [20] * 5
    twin.in0[2, 7] = 4
    engine.advance(1)
    assert getattr(twin, "out total").tolist() == [20, 20, 23, 20, 20]


def test_a_tensor_comes_back_whole_in_several_pieces(monkeypatch):
    for module in (placement, tapes):
        monkeypatch.setattr(module, "TAPE_BYTES", 1000)
    program = applying({"copy": lambda x: x}, torch.arange(5 * 333.0).view(5, 333))
    assert_same_state(placement.off_card(*on_card([program])), program, rtol=0, atol=0)


def _scattered(x, index):
    return x.scatter_add(2, index.expand(-1, x.shape[1], -1), x[:, :, :6] * 3)


SHARED_OUT = {
    "sum": lambda x, index: x.sum(2),
    "sum of all": lambda x, index: (x * x).sum((1, 2)),
    "sum down": lambda x, index: x.sum(1),
    "product": lambda x, index: (1 + x / 64).prod(2),
    "largest": lambda x, index: x.amax(2),
    "least of zeros": lambda x, index: 1 / (x * 0).amin(2),
    "nan": lambda x, index: torch.where(x > 2, torch.nan, x).amax(2),
    "any": lambda x, index: (x > 2).any(2),
    "count": lambda x, index: (x > 0).sum(2),
    "matrix": lambda x, index: x @ x.mT,
    "shifted": lambda x, index: x[:, :, 1:] - x[:, :, :-1],
    "running": lambda x, index: x.cumsum(2),
    "gathered": lambda x, index: x[:, :1].gather(2, index),
    "row": lambda x, index: x.gather(1, (index[:, :, :1] % x.shape[1]).expand(-1, 1, x.shape[2])).tanh(),
    "scattered": _scattered,
    "flat and by rows": lambda x, index: (x.flatten(1).cumsum(1)[:, -1:] * x.flatten(1)).view_as(x).sum(2),
    "joined": lambda x, index: torch.cat([x[:, 0, 1:].exp(), x[:, -1] * 2], 1),
    "softmax": lambda x, index: x.softmax(2),
}


def applying(functions, *inputs):
    program = populate(Apply(functions, inputs), range(len(inputs[0])))
    for held, x in zip(program.inputs(), inputs):
        held.copy_(x)
    return program


def assert_same_step(program, team):
    (twin,) = on_card([program])
    cpu = choose_engine(program, "fused")
    gpu = FusedOnGpu(twin, cpu.recording, team=team)
    assert cpu.advance(2) == gpu.advance(2)
    assert_same_state(moved(twin, "cpu"), program, rtol=0, atol=0)
    return gpu


def shared_out(rows, length):
    generator = torch.Generator().manual_seed(length)
    x = torch.randn(5, rows, length, generator=generator)
    return applying(SHARED_OUT, x, torch.randint(length, (5, 1, 6), generator=generator))


def test_sums_keep_their_order_when_rows_do_not_fill_the_team():
    assert_same_step(shared_out(3, 21), team=8)


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=st.integers(1, 9), length=st.integers(6, 140), team=st.sampled_from(TEAMS))
def test_any_shape_with_any_team(rows, length, team):
    assert_same_step(shared_out(rows, length), team)


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(48))
def test_random_programs_with_each_team(batch):
    """Of fractions, so that a sum in another order would show."""
    chance = random.Random(batch)
    generator = torch.Generator().manual_seed(batch)
    shapes = [chance.choices(test_programs.SIZES, k=2) for _ in range(3)]
    inputs = [3 * torch.randn(3, *shape, generator=generator) for shape in shapes]
    functions = {str(seed): test_programs.program(seed) for seed in range(4 * batch, 4 * batch + 4)}
    assert_same_step(applying(functions, *inputs), TEAMS[batch % len(TEAMS)])


@pytest.mark.parametrize("team", [1, 4])
def test_large_tensors_stay_in_main_memory_and_few_teams_go_at_once(team, monkeypatch):
    monkeypatch.setattr(runner, "SCRATCH_BYTES", 100_000)
    x = torch.randn(5, 2, layout.PRIVATE + 1, generator=torch.Generator().manual_seed(0))
    gpu = assert_same_step(applying({"centred": lambda x: (x * x).cumsum(1) - x.sum(2, True)}, x), team)
    assert sum(gpu.kernels[False][0].scratch.values()) * len(x) > runner.SCRATCH_BYTES


def _looked_up(x, index):
    return x.gather(1, index)


def _divided(x, index):
    return index // (index - 40)


@pytest.mark.parametrize(("function", "team"), [(_looked_up, 1), (_divided, 8)])
def test_a_bad_index_in_one_thread_names_its_line(function, team):
    program = applying({"result": function}, torch.zeros(40, 9), torch.zeros(40, 9, dtype=torch.int64))
    recording = choose_engine(program, "fused").recording
    program.in1[35, 6] = 40
    engine = FusedOnGpu(*on_card([program]), recording, team=team)
    with pytest.raises(IndexError, match=f"test_gpu.py:{function.__code__.co_firstlineno + 1}: an index"):
        engine.advance(3)


@pytest.mark.skipif(HAS_CARD, reason="only the stand-in can be told what to answer")
def test_a_full_or_failing_card_is_reported(stand_in):
    program = applying({"copy": lambda x: x}, torch.zeros(2, 3))
    engine = choose_engine(*on_card([program]), "fused")
    stand_in.refusal = stand_in.CUresult.CUDA_ERROR_OUT_OF_MEMORY
    with pytest.raises(SettingError, match="no room left"):
        engine.advance(1)
    stand_in.refusal = stand_in.CUresult.CUDA_ERROR_LAUNCH_FAILED
    with pytest.raises(RuntimeError, match="cuLaunchKernel with CUDA_ERROR_LAUNCH_FAILED"):
        engine.advance(1)
    assert not stand_in.contexts
    stand_in.free_bytes = 2e8
    with pytest.raises(SettingError, match=r"about 0\.5 GB of the GPU's memory, and 0\.2 GB is free"):
        on_card([program])
