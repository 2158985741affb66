"""States of earlier formats, brought up to today's.

A new class, a new dataclass field with a default and a new estimator parameter need nothing here.
To rename, remove or redefine what a release has stored, raise `VERSION` and add a step.
"""

from collections.abc import Callable

from fastcross.runtime.records import VERSION
from fastcross.runtime.registry import State
from fastcross.storage.release_0_1 import upgraded

# Step n takes the state of a class from format n to n + 1. The parts in it are already up to date.
STEPS: list[Callable[[type, State], State]] = [upgraded]


def migrated(cls: type, state: State, version: int) -> State:
    for step in STEPS[version:VERSION]:
        state = step(cls, state)
    return state
