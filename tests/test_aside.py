"""Chores that the command does in copies of its process."""

import functools
import os
import sys

import pytest

from dopatorch import aside

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def as_the_command(monkeypatch):
    monkeypatch.setattr(aside, "owns_process", True)
    monkeypatch.setattr(aside, "available_cores", lambda: 2)


def processes(folder, count):
    with aside.chores() as start:
        for k in range(count):
            start(functools.partial(lambda file: file.write_text(str(os.getpid())), folder / str(k)))
    return {int((folder / str(k)).read_text()) for k in range(count)}


def test_a_users_program_is_never_copied(tmp_path):
    assert processes(tmp_path, 3) == {os.getpid()}


def test_each_chore_is_done_elsewhere_by_the_end_of_the_block(as_the_command, tmp_path):
    assert len(processes(tmp_path, 5) - {os.getpid()}) == 5


def test_a_chore_is_done_here_if_there_is_no_room_for_a_copy(as_the_command, tmp_path, monkeypatch):
    def refuse():
        raise OSError("Cannot allocate memory")

    monkeypatch.setattr(os, "fork", refuse)
    assert processes(tmp_path, 2) == {os.getpid()}


def test_a_failure_is_raised_once_the_others_have_ended(as_the_command, tmp_path):
    def both():
        with aside.chores() as start:
            start((tmp_path / "no" / "file").touch)
            start((tmp_path / "file").touch)

    with pytest.raises(FileNotFoundError):
        both()
    assert (tmp_path / "file").exists()
