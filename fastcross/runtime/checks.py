"""Checking plain arguments."""

from collections.abc import Collection

import numpy as np


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_count(value: object, name: str, most: int | None = None, of: str = "") -> int:
    """A whole number from 1 to ``most``, which ``of`` describes."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
    if most is not None and value > most:
        raise ValueError(f"{name} is {value}, but can be at most {most}, {of}")
    return int(value)
