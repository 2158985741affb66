"""The rows that a regression learns from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcross.bridges.part import Schemas
from fastcross.data.arrays import Array
from fastcross.data.batch import Batch, Fold
from fastcross.data.labels import encode_labels
from fastcross.data.sparse import as_array
from fastcross.data.weights import join_weights, weights_at
from fastcross.kernels.screening import row_hashes
from fastcross.linalg.ridge_spectrum import RidgeSpectrum, centred, own_units
from fastcross.linalg.subset import Subset

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Training:
    """A `Batch` in memory and in float64, whose labels are (rows, targets)."""

    measured: Array
    reference: Array
    targets: Array | None
    labelled: tuple[Array, Array] | None
    schemas: Schemas
    has_reference: bool  # a frozen bridge may come without
    groups: Array | None = None  # codes from 0, of pairs that must be held out together
    weights: Array | None = None  # of the pairs, all above 0
    teachers: dict[object, Any] = field(default_factory=dict, init=False)  # which rules can share
    _spectra: dict[bool, RidgeSpectrum] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, batch: Batch, schemas: Schemas, frozen_bridge: bool) -> "Training":
        measured = as_array(batch.measured, np.float64)
        one_view = batch.reference is batch.measured
        reference = measured if one_view else as_array(batch.reference, np.float64)
        targets = None if batch.labels is None else np.asarray(batch.labels)
        extra = batch.labelled and (as_array(batch.labelled[0], np.float64), batch.labelled[1])
        has_reference = not (one_view and frozen_bridge)
        return cls(measured, reference, targets, extra, schemas, has_reference, None, batch.weights)

    def written_out(self) -> "Training":
        """With dense rows."""
        measured, extra = np.asarray(self.measured), self.labelled
        reference = measured if self.one_view else np.asarray(self.reference)
        extra = extra and (np.asarray(extra[0]), extra[1])
        return replace(self, measured=measured, reference=reference, labelled=extra)

    @property
    def count(self) -> int:
        return len(self.measured)

    @property
    def one_view(self) -> bool:
        return self.reference is self.measured

    @property
    def pairs_teach(self) -> bool:
        """Whether the pairs are among the labelled reference rows, as the first."""
        return self.targets is not None and self.has_reference

    def spectrum(self, standardised: bool) -> RidgeSpectrum:
        """Of the measured rows, with one unit for all features or each in its own; solved once."""
        if standardised not in self._spectra:
            rows = centred(self.measured)[1]
            units = own_units(rows) if standardised else 1.0
            self._spectra[standardised] = RidgeSpectrum(rows, units, self.groups)
        return self._spectra[standardised]

    @cached_property
    def known(self) -> tuple[Array, Array]:
        """Every labelled reference row, and its targets."""
        parts = [(self.reference, self.targets)] if self.pairs_teach else []
        rows, targets = zip(*parts, *([self.labelled] if self.labelled else []), strict=True)
        return np.concatenate(rows), np.concatenate(targets)

    @property
    def known_weights(self) -> Array | None:
        if not self.pairs_teach:
            return None
        return join_weights((self.weights, self.count), (None, len(self.known[0]) - self.count))

    @property
    def known_groups(self) -> Array | None:
        """The same for `known`, in which each further labelled row is a group of its own."""
        if self.groups is None or not self.pairs_teach:
            return None
        return np.append(
            self.groups, self.groups.max() + 1 + np.arange(len(self.known[0]) - self.count)
        )

    def only(self, pairs: Array, labelled: Array | None = None) -> "Training":
        """The pairs at these indices, and the further labelled rows at those, or all."""
        measured, extra = self.measured[pairs], self.labelled
        if extra and labelled is not None:
            extra = extra[0][labelled], extra[1][labelled]
        return replace(
            self,
            measured=measured,
            reference=measured if self.one_view else self.reference[pairs],
            targets=None if self.targets is None else self.targets[pairs],
            labelled=extra,
            groups=None,
            weights=weights_at(self.weights, pairs),
        )

    def in_fold(self, fold: Fold) -> "Training":
        others = np.arange(len(self.labelled[0]) if self.labelled else 0)
        return self.only(fold.training_rows(self.count), np.delete(others, fold.withheld_labelled))

    def distinct(self, groups: Array | None) -> tuple["Training", float, float]:
        """The rows to choose on: a bounded subset, with one row of each set of copies.

        Also how many pairs, and how many labelled rows, each of those stands for as its copies.
        Pairs are drawn by their weights, and then have none.
        """
        pairs, copies = _distinct([self.measured, self.reference], self.weights)
        codes = None if groups is None else encode_labels(groups[pairs])[1]
        if codes is not None and (
            codes.max() + 1 == len(codes) or np.bincount(codes).max() > len(codes) - 2
        ):
            codes = None  # they join nothing, or would leave nothing to train on
        if self.labelled is None:
            return replace(self.only(pairs), groups=codes, weights=None), copies, copies
        rows, repeats = _distinct([self.labelled[0]])
        taught = len(pairs) if self.pairs_teach else 0
        stand_for = taught * copies + len(rows) * repeats
        if taught:  # a held-out pair must not stay behind as a labelled row
            rows = rows[
                ~np.isin(row_hashes([self.labelled[0][rows]]), row_hashes([self.reference]))
            ]
        return (
            replace(self.only(pairs, rows), groups=codes, weights=None),
            copies,
            stand_for / (taught + len(rows)),
        )


def _distinct(views: list[Array], weights: Array | None = None) -> tuple[Array, float]:
    subset, each = Subset.of(views).weighted(weights), 1.0
    if subset.weights is not None:
        mass, subset = subset.weights.sum(), subset if subset.repeated() else subset[subset.drawn()]
        each = mass / subset.size
    judged, indices = subset.judged, subset.indices
    if judged.interpolated:
        indices = indices[np.isin(subset.hashes, row_hashes(judged.views))]
    return indices[judged.representatives], each * judged.size / len(judged.representatives)


def few_folds(count: int, groups: Array | None) -> list[Fold]:
    """Of rows in no telling order, for what has no downdate."""
    folds = (np.arange(count) if groups is None else groups) % _FOLDS
    return [Fold(np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
