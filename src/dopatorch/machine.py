"""How much of this machine the process may use, under a scheduler, in a container or with `ulimit`."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

PROCESS = Path("/proc/self")
MEMORY_FILES = (  # the limit, the use, and the prefix of the statistics that count children too
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""For versions 2 and 1 of cgroups."""


def available_memory() -> int:
    """The bytes that this process can still take: the least that the machine or any limit has left."""
    left = [psutil.virtual_memory().available, *_left_in_cgroups(), *_left_under_ulimit()]
    return max(0, min(left))


def available_cores() -> int:
    """The number of cores that this process can keep busy, given its affinity and any quota of time."""
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def _read(path: Path) -> str:
    """A file of the kernel's, or nothing where this system has no such file."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def _cgroups(controller: str) -> Iterator[Path]:
    """The directories of the process's control groups, and of those above them, whose limits apply too."""
    groups = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    for line in _read(PROCESS / "mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        root, mounted_at = mount.split()[3:5]
        kind, *_, options = system.split()
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            for group in (groups[kind], *groups[kind].parents):
                if group.is_relative_to(root):  # a container sees only its own branch
                    yield Path(mounted_at, group.relative_to(root))


def _left_in_cgroups() -> Iterator[int]:
    for group in _cgroups("memory"):
        for limit_file, use_file, prefix in MEMORY_FILES:
            limit = _read(group / limit_file)
            if not limit.isdigit():
                continue
            used = int(_read(group / use_file) or 0)
            counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
            # Cached files count as used, but the kernel gives them up on demand.
            cached = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            yield int(limit) - used + cached


def _left_under_ulimit() -> Iterator[int]:
    process = psutil.Process()
    if not hasattr(process, "rlimit"):  # Windows has no such limits, and macOS does not enforce them
        return
    taken = process.memory_info()
    for resource, used in ((psutil.RLIMIT_AS, taken.vms), (psutil.RLIMIT_DATA, taken.data)):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used


def _quotas() -> Iterator[int]:
    """Each group's share of processor time, in whole cores."""
    for group in _cgroups("cpu"):
        version_1 = [_read(group / "cpu.cfs_quota_us"), _read(group / "cpu.cfs_period_us")]
        quota, period = _read(group / "cpu.max").split() or version_1
        if quota.isdigit():
            yield math.ceil(int(quota) / int(period))
