"""GPU kernels as PTX, which NVIDIA's assembler must take. None of this needs a GPU."""

import re

import pytest
import torch
from harness import EXPERIMENTS, Apply, small_run

from dopatorch.core import populate
from dopatorch.core.population import precision
from dopatorch.engine.choose import choose_engine
from dopatorch.engine.fused import pointwise
from dopatorch.engine.gpu import kernel, ptx
from dopatorch.engine.gpu.assembler import resources
from dopatorch.errors import SettingError

pathfinder = pytest.importorskip("cuda.pathfinder")


def assert_sound(code):
    """Outside NVIDIA's own functions, arithmetic has one rounding, so the driver may not contract it."""
    used = resources(code)
    assert used.registers <= kernel.REGISTERS
    assert ".extern" not in code
    own = re.search(r"\.entry run.*?\n}", code, re.DOTALL)[0]
    assert not re.search(r"\b(add|sub|mul|mad)\.f\d\d|\.approx|\.ftz|\.full", own)
    assert not re.search(r"\b(ld|st)(\.v\d)?\.[bfsu]\d", own), "an address has lost its space"
    return used


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_assembles(name):
    run = small_run(name, "float32")
    with run.environment():
        for cohort in run.cohorts:
            recording = choose_engine(cohort, "fused").recording
            for watching in (False, True):
                assert_sound(ptx.load(recording, watching).code)


def test_a_small_learner_lives_in_registers_and_reads_whole_rows(monkeypatch):
    run = small_run("cliff", "float32")
    with run.environment():
        recording = choose_engine(run.cohorts[0], "fused").recording
        compiled = ptx.load(recording, watching=False)
        monkeypatch.setattr(ptx, "source", None)
        assert ptx.load(recording, watching=False) == compiled  # from the disk
    assert compiled.team == 1
    assert assert_sound(compiled.code).local == 0
    assert "ld.global.v4" in compiled.code


def maths(dtype):
    names = pointwise._LIBM.split()
    binary = ("atan2", "copysign", "hypot", "fmod", "pow")
    functions = {name: getattr(torch, name) for name in (*names, *binary)}

    def all_of_them(x):
        return torch.stack([f(x, x / 3) if name in binary else f(x) for name, f in functions.items()], 1)

    with precision(dtype):
        program = populate(Apply({"all": all_of_them}, [torch.ones(1)]), [0])
        return kernel.source(choose_engine(program, "fused").recording, watching=False).code


@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.float64, marks=pytest.mark.slow)])
def test_the_kernel_brings_every_function_of_the_maths_library(dtype):
    assert_sound(ptx.compiled(maths(dtype)))


def test_a_missing_maths_library_is_named_with_its_remedy(monkeypatch):
    def find(name):
        raise pathfinder.BitcodeLibNotFoundError

    monkeypatch.setattr(pathfinder, "find_bitcode_lib", find)
    with pytest.raises(SettingError, match=r"pip install '\.\[cuda\]'"):
        ptx.compiled(maths(torch.float32))


def test_an_unresolved_symbol_does_not_assemble():
    text = "declare void @gone()\ndefine ptx_kernel void @run() {\ncall void @gone()\nret void\n}"
    with pytest.raises(RuntimeError, match="gone"):
        resources(ptx.compiled(text))
