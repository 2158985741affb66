"""Two views of four classes, and ways to spoil them."""

from typing import NamedTuple

import numpy as np


class Pairs(NamedTuple):
    measured: np.ndarray
    reference: np.ndarray
    labels: np.ndarray

    def at(self, rows):
        return Pairs(*(part[rows] for part in self))


def generated(count, width, seed=0, shares=None, tests=1500):
    """Training and test pairs: each view is a random map of 10 latent numbers, plus unit noise."""
    rng = np.random.default_rng(seed)
    centres, maps = rng.normal(size=(4, 10)), rng.normal(size=(2, 10, width)) / np.sqrt(10)

    def draw(n, shares):
        labels = rng.choice(4, n, p=shares)
        latent = centres[labels] + rng.normal(size=(n, 10))
        return Pairs(*(latent @ maps + rng.normal(size=(2, n, width))), labels)

    return draw(count, shares), draw(tests, None)


def repeated(pairs, times, noise=0.0):
    rng, copies = np.random.default_rng(1), pairs.at(np.tile(np.arange(len(pairs.labels)), times))
    views = (view + noise * rng.normal(size=view.shape) for view in copies[:2])
    return Pairs(*views, copies.labels)


def balanced(pairs, interpolate):
    """Small classes filled up with repeats, or with rows between a row and one of its 5 nearest."""
    rng, parts = np.random.default_rng(1), [pairs]
    for label, size in enumerate(sizes := np.bincount(pairs.labels)):
        own, more = pairs.at(pairs.labels == label), sizes.max() - size
        gram = own.measured @ own.measured.T
        nearest = np.argsort(gram.diagonal() - 2 * gram, axis=1)[:, 1:6]
        first = rng.integers(size, size=more)
        second, step = (
            nearest[first, rng.integers(5, size=more)],
            rng.random((more, 1)) * interpolate,
        )
        views = (view[first] + step * (view[second] - view[first]) for view in own[:2])
        parts.append(Pairs(*views, np.full(more, label)))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
