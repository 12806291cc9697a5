"""A run whose state no checkpoint holds is extended by training it again, which must not lose the old one."""

from pathlib import Path

import pandas as pd
import pytest

from dopatorch.core import Stream

LAKE = ("experiment=frozen_lake", "seeds=2", "figures=[]", "hydra.run.dir=run")


@pytest.mark.parametrize(
    ("first", "more"), [("episodes=6", "episodes=9"), ("total_steps=50", "total_steps=90")]
)
def test_it_is_extended_only_while_its_episodes_repeat(first, more, command, monkeypatch):
    assert command(*LAKE, first)[0] == 0
    stored = pd.read_parquet("run/episodes.parquet")
    files = {path: path.read_bytes() for path in Path("run").glob("*.*") if path.suffix != ".log"}

    with monkeypatch.context() as upgrade:
        seed = Stream.seed
        upgrade.setattr(Stream, "seed", lambda self, seeds, purpose: seed(self, seeds + 1, purpose))
        status, _, errors = command("resume=run", more)
    assert status == 2
    assert "start a new run" in errors
    assert {path: path.read_bytes() for path in files} == files

    assert command("resume=run", more)[0] == 0
    extended = pd.read_parquet("run/episodes.parquet")
    assert len(extended) > len(stored)
    pd.testing.assert_frame_equal(extended.merge(stored[["learner", "episode"]]), stored)
