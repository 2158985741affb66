"""Refusing jobs that cannot fit in memory."""

from functools import cache


@cache
def _memory_bytes() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def check_memory(items: int, what: str, remedy: str, itemsize: int = 8) -> None:
    """Refuse at once what could not fit in this machine's memory."""
    needed = items * itemsize
    if needed > 2**28 and needed > _memory_bytes():
        raise ValueError(
            f"{what} would take {needed / 1e9:,.1f} GB, and this machine has "
            f"{_memory_bytes() / 1e9:,.1f} GB: {remedy}"
        )
