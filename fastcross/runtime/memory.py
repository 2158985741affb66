"""Refusing jobs that cannot fit in memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path

_GROUPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _quotas() -> list[int]:
    """The memory limits of this process's control groups on Linux, and of the groups above them."""
    files, quotas = [], []
    for line in _GROUPS.read_text("utf8").splitlines() if _GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):  # version 2, or version 1
            own, name = Path(group.lstrip("/")), "limit_in_bytes" if controllers else "max"
            files += [
                _MOUNT / controllers / each / f"memory.{name}" for each in (own, *own.parents)
            ]
    for file in files:
        with suppress(OSError, ValueError):  # a container hides some, and "max" is no limit
            quotas.append(int(file.read_bytes()))
    return quotas


@cache
def _memory_bytes() -> int:
    import psutil

    return min([int(psutil.virtual_memory().total), *_quotas()])


def check_memory(items: int, what: str, remedy: str, itemsize: int = 8) -> None:
    """Refuse at once what could not fit in the memory of this machine or container."""
    needed = items * itemsize
    if needed > 2**26 and needed > _memory_bytes():
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB, and this machine has "
            f"{_memory_bytes() / 1e9:,.1f} GB: {remedy}"
        )
