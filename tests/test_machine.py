"""Memory and cores, under limits like those of containers, schedulers and `ulimit`."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from dopatorch import machine

GB = 10**9


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A machine of 64 cores and 100 GB, whose kernel's files are those given."""
    monkeypatch.setattr(machine, "PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr(psutil, "Process", lambda: SimpleNamespace(cpu_affinity=lambda: range(64)))

    def available(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n".replace("HERE", str(tmp_path)))
        return machine.available_memory(), machine.available_cores()

    return available


def test_a_system_without_cgroups_has_the_whole_machine(system):
    assert system({}) == (100 * GB, 64)


def test_version_2_takes_the_tightest_group_above_the_process(system):
    files = {
        "cgroup": "0::/job/step",
        "mountinfo": "1 0 0:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / HERE/fs rw shared:4 - cgroup2 cgroup2 rw",
        "fs/job/step/memory.max": "max",
        "fs/job/step/cpu.max": "max 100000",
        "fs/job/memory.max": 8 * GB,
        "fs/job/memory.current": 7 * GB,
        "fs/job/memory.stat": f"anon {GB}\nactive_file {2 * GB}\ninactive_file {4 * GB}",
        "fs/job/cpu.max": "250000 100000",
        "fs/other/memory.max": 1,
    }
    assert system(files) == (7 * GB, 3)


def test_version_1_in_a_container_that_sees_only_its_own_group(system):
    files = {
        "cgroup": "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a",
        "mountinfo": "2 1 0:2 /docker/a HERE/memory rw - cgroup cgroup rw,memory\n"
        "3 1 0:3 /docker/a HERE/cpu rw - cgroup cgroup rw,cpu,cpuacct",
        "memory/memory.limit_in_bytes": 4 * GB,
        "memory/memory.usage_in_bytes": 3 * GB,
        "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}",
        "cpu/cpu.cfs_quota_us": 50000,
        "cpu/cpu.cfs_period_us": 100000,
    }
    assert system(files) == (2 * GB, 1)
    unlimited = {"memory/memory.limit_in_bytes": 2**63 - 4096, "cpu/cpu.cfs_quota_us": -1}
    assert system(unlimited) == (100 * GB, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("limit", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_under_ulimit_what_is_said_to_be_free_can_be_taken_and_no_more(limit):
    script = f"""
import mmap, resource
from dopatorch.machine import available_memory
resource.setrlimit(resource.{limit}, (300 * 10**6, resource.getrlimit(resource.{limit})[1]))
free = available_memory()
for size in (free - 10**7, free + 10**7):
    try:
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE).close()
        print("taken")
    except OSError:
        print("refused")
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert said.split() == ["taken", "refused"]
