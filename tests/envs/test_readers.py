"""Maps, archives and config files, as other programs and accidents leave them."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from dopatorch.envs import ArrayMDP, Maze
from dopatorch.errors import SettingError
from dopatorch.experiments.blueprint import Blueprint
from dopatorch.experiments.compose import composer
from dopatorch.experiments.resolve import resolve

ARRAYS = {"transitions": [[[1, 0], [0.25, 0.75]], [[0, 1], [1, 0]]], "rewards": [[1, 0], [2.5, 0]]}


@pytest.mark.parametrize(
    "change",
    [
        {"rewards": np.array(ARRAYS["rewards"]) * 1j},
        {"rewards": np.zeros((2, 2), "datetime64[s]")},
        {"legal": [[1, np.nan], [1, 1]]},
        {"legal": [[1, 2], [1, -1]]},
    ],
)
def test_values_that_would_be_misread_are_refused(change):
    with pytest.raises(SettingError, match=next(iter(change))):
        ArrayMDP(**ARRAYS | change)


@pytest.mark.parametrize("save", [pytest.param(np.savez, marks=pytest.mark.slow), np.savez_compressed])
def test_an_archive_with_any_byte_damaged_is_refused_or_read_rightly(save, tmp_path):
    save(path := tmp_path / "mdp.npz", **ARRAYS, start=1)
    whole = path.read_bytes()
    right = ArrayMDP(file=path).model
    refused = 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            model = ArrayMDP(file=path).model
        except SettingError:
            refused += 1
        else:
            for name in ("probabilities", "rewards", "start"):
                np.testing.assert_array_equal(getattr(model, name), getattr(right, name))
    assert refused > len(whole) / 2


def test_a_row_of_floor_drawn_as_spaces_is_not_dropped():
    with pytest.raises(SettingError, match="line 2"):
        Maze(text="S.\n  \n.G", legend={" ": {}})


@pytest.mark.parametrize("start", ["\ufeff", "---\n", "\ufeff---\r\n", "--- ", "# Mäuse\n\n"])
def test_an_experiments_package_line_is_found(start, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/cliff.yaml").write_bytes(f"{start}# @package _global_\nseeds: 3\n".encode())
    assert composer("config", [str(tmp_path)])(["experiment=cliff"]).seeds == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [("# Mäuse".encode("cp1252"), "not UTF-8"), (b"a:\n\tb: 1", 'mine.yaml", line 2'), (b"", "env._target_")],
)
def test_a_faulty_config_file_gets_one_line(content, message, command):
    Path("my/env").mkdir(parents=True)
    Path("my/env/mine.yaml").write_bytes(content)
    status, _, errors = command("--config-dir", "my", "experiment=cliff", "env=mine")
    assert (status, len(errors.splitlines())) == (2, 1)
    assert message in errors


@pytest.mark.parametrize("key", ["settings", "variants", "overrides", "origin"])
def test_a_stored_config_with_a_value_emptied_is_called_damaged(key, tmp_path):
    content = yaml.safe_load(resolve(composer("config"), ["experiment=cliff"]).text())
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(content | {key: None}))
    with pytest.raises(SettingError, match="damaged"):
        Blueprint.read(tmp_path)
