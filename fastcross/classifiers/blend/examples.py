"""Rows with the probability of each class as their target, in memory or streamed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fastcross.data.arrays import Array, Rows
from fastcross.data.finite import check_result
from fastcross.data.labels import encode_labels
from fastcross.data.sources import source_of
from fastcross.data.sparse import as_array
from fastcross.data.weights import (
    join_weights,
    weights_at,
)
from fastcross.runtime.products import product
from fastcross.runtime.threads import cut

Result = TypeVar("Result")
Teacher: TypeAlias = Callable[[Array], Array]  # reference rows to the probability of each class
Part: TypeAlias = tuple[Sequence[Rows], Rows | None, Array | None]  # views, labels and weights

_SLAB_ROWS = 1024
_MANY_CLASSES = 64  # beyond which a sort of the rows is quicker than a product with their targets


class Sums(tuple[Array, ...]):
    """Arrays that add one by one."""

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(map(add, self, other))


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows in memory, with their targets.

    The first view is the one to classify, and the last is the reference view.
    """

    views: tuple[Array, ...]
    targets: Array  # (rows, classes)
    known: Array  # whether a row's target is its true label
    weights: Array | None = None
    _results: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        views: Sequence[Rows],
        labels: Rows | None,
        classes: Array,
        teacher: Teacher | None = None,
        weights: Array | None = None,
    ) -> "Examples":
        """Rows whose targets are their labels, or else the teacher's probabilities, or else 0."""
        rows = tuple(check_result(as_array(view, np.float64)) for view in views)
        targets = np.zeros((len(rows[0]), len(classes)))
        if labels is None:
            targets = teacher(rows[-1]) if teacher else targets
        else:
            present, codes = encode_labels(labels)
            targets[np.arange(len(targets)), np.searchsorted(classes, present)[codes]] = 1
        return cls(rows, targets, np.full(len(targets), labels is not None), weights)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        views = tuple(map(np.concatenate, zip(*(part.views for part in parts), strict=True)))
        targets = np.concatenate([part.targets for part in parts])
        weights = join_weights(*((part.weights, part.count) for part in parts))
        return cls(views, targets, np.concatenate([part.known for part in parts]), weights)

    @property
    def count(self) -> int:
        return len(self.targets)

    @property
    def parts(self) -> Sequence[Part]:
        return [(self.views, None, self.weights)]

    @property
    def each(self) -> Array | float:
        """Each row's weight, as a column; 1 without weights."""
        return 1.0 if self.weights is None else self.weights[:, None]

    def weighted(self, values: Array) -> Array:
        """Each row of values times its weight."""
        return values if self.weights is None else values * self.each

    def by_class(self, values: Array) -> Array:
        """Σ target × weight × row of values, (classes, columns)."""
        classes = self.targets.shape[1]
        if classes <= _MANY_CLASSES or not (self.known.all() and isinstance(values, np.ndarray)):
            return product(self.weighted(self.targets).T, values)
        order = np.argsort(codes := self.targets.argmax(axis=1), kind="stable")
        ranks = np.arange(self.count) - np.searchsorted(codes[order], codes[order])
        sums, values = np.zeros((classes, values.shape[1])), self.weighted(values)
        for rank in range(ranks.max(initial=-1) + 1):  # a row of each class at a time
            rows = order[ranks == rank]
            sums[codes[rows]] += values[rows]
        return sums

    def __getitem__(self, rows: Array) -> "Examples":
        views = tuple(view[rows] for view in self.views)
        return Examples(views, self.targets[rows], self.known[rows], weights_at(self.weights, rows))

    def once(self, key: object, compute: Callable[[], Result]) -> Result:
        """``compute()``, cached under ``key``. It may depend only on the views, not on the targets."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def summed(self, function: Callable[["Examples"], Result], taught: bool = False) -> Result:
        return function(self)


@dataclass(frozen=True, eq=False)
class Stream:
    """Any number of examples, wherever they lie, read a slab at a time."""

    parts: Sequence[Part]
    classes: Array
    teacher: Teacher | None = None
    known: dict[object, Sums] = field(default_factory=dict)  # what earlier passes have summed

    @property
    def count(self) -> int:
        return sum(views[0].shape[0] for views, *_ in self.parts)

    def summed(self, function: Callable[[Examples], Result], taught: bool = False) -> Result:
        """The sum of ``function`` over all the slabs.

        The teacher is slow, so unlabelled rows get their targets only if ``taught`` is True.
        """
        classes, teacher = self.classes, self.teacher if taught else None

        def of_block(labels: Rows | None, weights: Array | None, *views: Rows) -> Result:
            def of_slab(slab: slice) -> Result:
                names = None if labels is None else labels[slab]
                return function(
                    Examples.of(
                        [v[slab] for v in views], names, classes, teacher, weights_at(weights, slab)
                    )
                )

            return reduce(add, map(of_slab, cut(views[0].shape[0], _SLAB_ROWS)))

        return reduce(add, (source_of(y, w, *views).summed(of_block) for views, y, w in self.parts))


Source: TypeAlias = Examples | Stream


def all_weights(source: Source) -> Array | None:
    return join_weights(*((weights, views[0].shape[0]) for views, _, weights in source.parts))


def all_rows(source: Source, view: int) -> Array:
    return np.concatenate(source.summed(lambda examples: [examples.views[view]]))
