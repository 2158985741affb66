"""The names that the ensemble's ``settings`` may have. A fit reads only those that its rows call for."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

# The settings of each member, beside its softening.
_MEMBERS = {
    "linear discriminant": ["ridge"],
    "kernel discriminant": ["ridge"],
    "kernel ridge": ["ridge"],
    "spreads": ["variance and dimensions"],
    "quadratic": [],
    "channel": ["gain ridge", "noise ridge"],
    "estimate": ["gain and ridge"],
}
_OF_A_BLEND = [
    *("scales", "bounds", "landmarks", "strength", "weights", "offsets"),
    *(f"{member}: {name}" for member, names in _MEMBERS.items() for name in (*names, "softening")),
]
_NAMES = {
    *(blend + name for blend in ("", "teacher: ", "draft: ") for name in _OF_A_BLEND),
    *("reference: scales", "reference: bounds", "reference span: landmarks"),
    *("unpaired: sharpness", "unpaired: priors"),
}


def check_names(settings: Mapping[str, Any]) -> None:
    """Refuse a setting, or a member among the weights, that no fit would read."""
    _check(settings, _NAMES, "settings")
    for name, value in settings.items():
        if name.endswith("weights"):
            if not isinstance(value, Mapping):
                raise ValueError(
                    f"settings[{name!r}] must map members' names to numbers, not {value!r}"
                )
            _check(value, _MEMBERS, f"settings[{name!r}]")


def _check(names: Iterable[object], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            nearest = get_close_matches(str(name), sorted(known), 1, cutoff=0)[0]
            raise ValueError(
                f"{where} has the unknown key {name!r}: the nearest known one is {nearest!r}"
            )
