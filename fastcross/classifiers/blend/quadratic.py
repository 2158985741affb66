"""A quadratic discriminant for the teacher, whose classes have a few directions of their own.

Cutting a class down to its leading directions has no exact downdate, so it is judged by folds, and
has no place among the students.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fastcross.classifiers.blend.examples import Examples
from fastcross.classifiers.blend.members import ABSENT, Member
from fastcross.classifiers.blend.spectrum import Spectrum
from fastcross.classifiers.subspaces import (
    OWN_SHARE,
    SubspaceScores,
    added_terms,
    class_directions,
    inverse_directions,
    subspace_form,
)
from fastcross.data.arrays import Array
from fastcross.kernels.projection import Map


@dataclass(frozen=True, eq=False)
class QuadraticMember(Member):
    """Class c is N(m_c, (1 - share) P + share F_cᵀF_c), for the ridged pooled covariance P."""

    gaussian = True

    spectrum: Spectrum
    classes: int
    matrix: Array
    offsets: Array

    @classmethod
    def of(cls, spectrum: Spectrum, z: Array, targets: Array, ridge: float) -> "QuadraticMember":
        """Fit to the coordinates z of labelled rows. ``ridge`` is on the spectrum's scatter."""
        counts, codes = targets.sum(axis=0), targets.argmax(axis=1)
        means = targets.T @ z / np.maximum(counts, 1)[:, None]
        deviations = z - means[codes]
        pooled = deviations.T @ deviations / len(z) + ridge / spectrum.mass * np.eye(z.shape[1])
        whitener = lapack.dtrtri(np.linalg.cholesky((1 - OWN_SHARE) * pooled), lower=True)[0].T
        directions = class_directions(
            np.sqrt(OWN_SHARE) * deviations @ whitener, codes, len(counts)
        )
        turns, volumes = inverse_directions(directions)
        constants = np.where(counts > 0, -volumes, ABSENT)
        matrix, offsets = subspace_form(means @ whitener, turns @ directions, constants)
        return cls(spectrum, len(counts), whitener @ matrix, offsets)

    def of_coordinates(self, z: Array) -> Array:
        return added_terms(z @ self.matrix + self.offsets, self.classes)

    def scores(self, examples: Examples) -> Array:
        return self.of_coordinates(self.spectrum.coordinates(examples))

    def map(self) -> Map:
        return SubspaceScores(self.spectrum.map(self.matrix, self.offsets), self.classes)


def quadratic_and_scores(
    spectrum: Spectrum, rows: Examples, folds: Array, ridge: float, drawn: Array | None = None
) -> tuple[QuadraticMember, Array]:
    """The member fitted to all these rows, and each row's scores from a fit without its fold.

    If the rows have weights, it learns only from those that were ``drawn``.
    """
    drawn = np.ones(rows.count, bool) if drawn is None else drawn
    z, scores = spectrum.coordinates(rows), np.empty_like(rows.targets)
    for fold in np.unique(folds):
        train = (folds != fold) & drawn
        others = QuadraticMember.of(spectrum, z[train], rows.targets[train], ridge)
        scores[folds == fold] = others.of_coordinates(z[folds == fold])
    return QuadraticMember.of(spectrum, z[drawn], rows.targets[drawn], ridge), scores
