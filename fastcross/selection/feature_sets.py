"""Reading the features that a user names: fixed ones, and groups."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.data.labels import as_labels, encode_labels
from fastcross.selection.criteria import Subset


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def check_room(wanted: int, fixed: int) -> None:
    if wanted < fixed:
        raise ValueError(f"n_features is {wanted}, but it includes the {fixed} that are fixed")


class Features:
    """The columns that a selector is being fitted on, with their names if they have any."""

    def __init__(self, selector: Any) -> None:
        self.width = selector.n_features_in_
        names = getattr(selector, "feature_names_in_", ())
        self.places = {name: place for place, name in enumerate(names)}

    def subset(self, given: Any, name: str) -> Subset:
        """Columns by number, by name or by mask; one alone need not be in a list."""
        if given is None:
            return ()
        listed = self._listed(given) if _is_list(given) else [given]
        if len(listed) == self.width and all(isinstance(x, bool | np.bool_) for x in listed):
            return tuple(np.flatnonzero(listed).tolist())
        return tuple(sorted({self._place(feature, name) for feature in listed}))

    def _listed(self, given: Any) -> list[Any]:
        """The values; in the order of the columns, if those are the keys of a mapping or a Series."""
        if not hasattr(given, "keys"):
            return list(given)
        keys, is_mapping = set(given.keys()), isinstance(given, Mapping)
        if self.places and keys == set(self.places):
            return [given[name] for name in self.places]
        if is_mapping and keys == set(range(self.width)):
            return [given[place] for place in range(self.width)]
        return list(given.values() if is_mapping else given)

    def _place(self, feature: Any, name: str) -> int:
        if isinstance(feature, str) and feature in self.places:
            return self.places[feature]
        whole = isinstance(feature, int | np.integer) and not isinstance(feature, bool)
        if whole and 0 <= feature < self.width:
            return int(feature)
        raise ValueError(
            f"{name} holds {feature!r}, which is not a column of X: give numbers from 0 to "
            f"{self.width - 1}{', or names' * bool(self.places)}"
        )

    def by_label(self, given: Any, name: str) -> list[Array]:
        """The columns of each group, from a group's label for every feature."""
        labels = as_labels(self._listed(given) if hasattr(given, "keys") else given, name)
        if len(labels) != self.width:
            raise ValueError(
                f"{name} has {len(labels)} labels, but X has {self.width} features: give one label "
                "per feature"
            )
        return members(encode_labels(labels)[1])

    def groups(self, given: Any) -> list[Subset]:
        """Lists of features, the rest standing alone; or a group's label for every feature."""
        if given is not None and not _is_list(given):
            raise ValueError(f"feature_groups must be a list, not {given!r}")
        listed = [] if given is None else self._listed(given)
        if not listed:
            return [(feature,) for feature in range(self.width)]
        if any(map(_is_list, listed)):
            groups = [self.subset(group, "feature_groups") for group in listed]
        else:
            groups = [tuple(group.tolist()) for group in self.by_label(listed, "feature_groups")]
        if not all(groups):
            raise ValueError("feature_groups holds an empty group")
        uses = np.bincount(np.concatenate(groups), minlength=self.width)
        if uses.max() > 1:
            raise ValueError(f"feature_groups has feature {uses.argmax()} in more than one group")
        return sorted(groups + [(feature,) for feature in np.flatnonzero(uses == 0).tolist()])
