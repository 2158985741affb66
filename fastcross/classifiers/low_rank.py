"""Gaussian densities under covariances that change by a few outer products.

Each vector of the change is whitened once, by the covariance before it. From there on only their
inner products are needed, and those follow Sherman–Morrison and the determinant lemma.
"""

import numpy as np

from fastcross.data.arrays import Array
from fastcross.data.groups import members
from fastcross.kernels.cholesky import inverse_factors, log_determinants
from fastcross.kernels.distances import distance_matrix
from fastcross.kernels.products import ClassWhiteners, Products
from fastcross.linalg.tolerances import NoDowndateError, is_regular

Vectors = dict[str, Array]  # each has a row per fold; the first is "point"


class Gram:
    """Inner products of named vectors under the inverse of a covariance, as that covariance changes.

    ``kept`` is the share of the determinant that has survived the subtractions.
    """

    def __init__(self, vectors: Vectors, products: Products, log_determinant: Array) -> None:
        self.names = names = list(vectors)
        self.at = {frozenset((names[a], names[b])): value for (a, b), value in products.items()}
        self.log_determinant = log_determinant
        self.kept: Array = np.ones(products[0, 0].shape)

    def __call__(self, a: str, b: str) -> Array:
        return self.at[frozenset((a, b))]

    def define(self, name: str, a: str, b: str, multiple: Array) -> None:
        """Let ``name`` be a + multiple × b."""
        square = self(a, a) + multiple * (2 * self(a, b) + multiple * self(b, b))
        others = [other for other in self.names if other != name]
        self.at |= {frozenset((name, o)): self(a, o) + multiple * self(b, o) for o in others}
        self.at[frozenset((name,))], self.names = square, [*others, name]

    def add_outer(self, name: str, weight: Array | float) -> None:
        """Add weight × v vᵀ to the covariance, and forget v."""
        self.names.remove(name)
        ratio = 1 + weight * self(name, name)
        self.log_determinant = self.log_determinant + np.log(ratio)
        self.kept = self.kept * np.clip(ratio, 0, 1)
        for index, a in enumerate(self.names):
            share = weight / ratio * self(a, name)
            for b in self.names[index:]:
                self.at[frozenset((a, b))] = self(a, b) - share * self(b, name)


class Gaussians:
    """The classes before the change, with a covariance each or one for all.

    Of the named vectors, "point" is measured from each class's mean. If there are ``couplings``,
    one matrix for each class, the last vector is "coupled" and is multiplied by that matrix first.
    """

    def __init__(self, means: Array, covariances: Array, couplings: Array | None) -> None:
        self.factors, inflations = inverse_factors(covariances)
        if not is_regular(inflations).all():
            raise NoDowndateError
        self.log_determinants = log_determinants(self.factors)
        self.couplings = None if couplings is None else self.factors @ couplings
        self.pooled, self.origin = len(covariances) < len(means), means.mean(axis=0)
        if self.pooled:
            self.centres = (means - self.origin) @ self.factors[0].T
        else:
            self.whiteners = ClassWhiteners(means, self.factors, self.couplings)

    def gram(self, vectors: Vectors, codes: Array | None = None) -> Gram:
        """The vectors' inner products under every class's precision, each (classes, folds).

        With ``codes``, only under the class that they give each fold, (folds,).
        """
        if codes is not None:
            return Gram(vectors, self._own_products(vectors, codes), self.log_determinants[codes])
        multiply = self._pooled_products if self.pooled else self.whiteners.products
        return Gram(vectors, multiply(*_parted(vectors)), self.log_determinants[:, None])

    def _own_products(self, vectors: Vectors, codes: Array) -> Products:
        groups = {code: folds for code, folds in enumerate(members(codes)) if len(folds)}
        order, parts = np.concatenate(list(groups.values())), []
        for code, folds in groups.items():
            plain, coupled = _parted({name: vector[folds] for name, vector in vectors.items()})
            parts.append(self.whiteners.products(plain, coupled, slice(code, code + 1)))
        products = {pair: np.empty(len(codes)) for pair in parts[0]}
        for pair, product in products.items():
            product[order] = np.concatenate([part[pair][0] for part in parts])
        return products

    def _pooled_products(self, plain: list[Array], coupled: Array | None) -> Products:
        """With one covariance, only the products with "point" differ between the classes."""
        z = [vector @ self.factors[0].T for vector in (plain[0] - self.origin, *plain[1:])]
        z += [] if self.couplings is None else [coupled @ self.couplings[0].T]
        products = {(0, 0): distance_matrix(z[0], self.centres, squared=True).T}
        for a in range(1, len(z)):
            products[a, 0] = np.vecdot(z[a], z[0]) - self.centres @ z[a].T
            products |= {(a, b): np.vecdot(z[a], z[b])[None] for b in range(1, a + 1)}
        return products


def _parted(vectors: Vectors) -> tuple[list[Array], Array | None]:
    return [vector for name, vector in vectors.items() if name != "coupled"], vectors.get("coupled")
