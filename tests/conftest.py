import gc
import os

import pytest
import torch
from hypothesis import settings

torch.set_num_threads(1)
gc.set_threshold(200_000)  # as the command does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Tests compile from cold, and leave the user's cache alone. The workers of one session share theirs."""
    own = tmp_path_factory.getbasetemp()
    session = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["DOPATORCH_CACHE"] = str(session / "kernels")
    gc.freeze()  # what has been imported by now needs no collecting


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `dopatorch` in this process, in an empty directory. Returns its status, stdout and stderr."""
    from dopatorch.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
