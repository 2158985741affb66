"""A progress bar that shows only on a terminal, and only once a run has taken a while."""

import threading

from tqdm import tqdm

PATIENCE = 1.0  # seconds


class _Bar(tqdm):
    monitor_interval = 0  # no background thread


_Bar.set_lock(threading.RLock())  # tqdm's own lock would fix the host's start method


def progress(total: int, description: str, unit: str = "fold", shown: bool = True) -> tqdm:
    """A bar for a ``with`` block; call its ``update(count)``."""
    return _Bar(
        total=total,
        desc=description,
        unit=unit,
        disable=None if shown else True,
        delay=PATIENCE,
        leave=False,
    )
