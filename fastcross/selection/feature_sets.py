"""Reading the features that a user names: fixed ones, and groups."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeGuard

import numpy as np

from fastcross.data.arrays import Array, Data
from fastcross.data.groups import members
from fastcross.data.labels import as_labels, encode_labels
from fastcross.data.tables import Names, by_column, keys_of

Subset = tuple[int, ...]  # features, in rising order


def toggled(subset: Subset, features: Sequence[int]) -> Subset:
    return tuple(sorted(set(subset).symmetric_difference(features)))


def _is_list(value: Data) -> TypeGuard[Iterable[Data]]:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _values(given: Data) -> list[Data]:
    if _is_list(given):
        return list(given.values() if isinstance(given, Mapping) else given)
    return [] if given is None else [given]


class Features:
    """The columns that a selector is being fitted on, with their names if they have any."""

    def __init__(self, width: int, names: Names) -> None:
        self.width, self.names = width, names
        self.indices = {name: j for j, name in enumerate(names or ()) if isinstance(name, str)}

    def subset(self, given: Data, name: str) -> Subset:
        """Columns by number, by name or by mask; one alone need not be in a list."""
        listed = _values(given)
        if len(listed) == self.width and all(isinstance(x, bool | np.bool_) for x in listed):
            mask = self._per_feature(given if keys_of(given) else listed, name)
            return tuple(np.flatnonzero(mask).tolist())
        return tuple(sorted({self._index(feature, name) for feature in listed}))

    def _per_feature(self, given: Data, name: str) -> Array:
        """One value for each column. A mapping may go by the columns' numbers as well as their names."""
        numbered = isinstance(given, Mapping) and set(given) == set(range(self.width))
        names = None if numbered and self.indices else self.names
        return as_labels(by_column(given, names, name), name)

    def _index(self, feature: Data, name: str) -> int:
        if isinstance(feature, str) and feature in self.indices:
            return self.indices[feature]
        index = feature if isinstance(feature, int | np.integer) else -1
        if 0 <= index < self.width and not isinstance(index, bool):
            return int(index)
        raise ValueError(
            f"{name} holds {feature!r}, which is not a column of X: give numbers from 0 to "
            f"{self.width - 1}{', or names' * bool(self.indices)}"
        )

    def by_label(self, given: Data, name: str) -> list[Array]:
        """The columns of each group, from a group's label for every feature."""
        labels = self._per_feature(given, name)
        if len(labels) != self.width:
            raise ValueError(
                f"{name} has {len(labels)} labels, but X has {self.width} features: give one label "
                "per feature"
            )
        return members(encode_labels(labels)[1])

    def groups(self, given: Data) -> list[Subset]:
        """Lists of features, the rest standing alone; or a group's label for every feature."""
        if given is not None and not _is_list(given):
            raise ValueError(f"feature_groups must be a list, not {given!r}")
        listed = _values(given)
        if not listed:
            return [(feature,) for feature in range(self.width)]
        if any(map(_is_list, listed)):
            groups = [self.subset(group, "feature_groups") for group in listed]
        else:
            found = self.by_label(given if keys_of(given) else listed, "feature_groups")
            groups = [tuple(group.tolist()) for group in found]
        if not all(groups):
            raise ValueError("feature_groups holds an empty group")
        uses = np.bincount(np.concatenate(groups), minlength=self.width)
        if uses.max() > 1:
            raise ValueError(f"feature_groups has feature {uses.argmax()} in more than one group")
        return sorted(groups + [(feature,) for feature in np.flatnonzero(uses == 0).tolist()])
