"""A row of the table of jobs and peers. Each module in benchmarks/jobs lists its rows as JOBS."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

from benchmarks import jobs


@dataclass(frozen=True)
class Contest:
    """Two calls that do the same job on the same data."""

    ours: Callable[[], object]
    peer: Callable[[], object] | float  # or a limit in seconds, where there is no peer
    peer_scale: float = 1.0  # the whole job over the sample of it that the peer is timed on


@dataclass(frozen=True)
class Job:
    call: str  # what is timed; the rows of one call are summarised together
    case: str  # its shape, dtype and layout
    peer: str
    setup: Callable[[], Contest]
    target: float = 1.0  # the least ratio of the peer's time to ours that we aim for
    in_mean: bool = True  # false where the gain comes from a better algorithm, as in leave-one-out
    every_instruction_set: bool = False
    topic: str = ""  # the name of its module, filled in by all_jobs


def all_jobs() -> list[Job]:
    modules = (module.name for module in pkgutil.iter_modules(jobs.__path__))
    return [
        replace(job, topic=name)
        for name in modules
        for job in import_module(f"{jobs.__name__}.{name}").JOBS
    ]
