"""The four sets on which Ünsalan and Erçil (1998) compare selectors."""

import numpy as np
from sklearn.datasets import load_iris

from fastcross.data.arrays import Array
from fastcross.data.seeds import Seed, as_generator
from fastcross.runtime.checks import check_count


def make_paper_set(
    number: int, n_per_class: int | None = None, *, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Rows and labels of one of the paper's sets, class after class.

    The paper describes its synthetic sets in words, so their means and spreads are ours.

    Parameters
    ----------
    number : 1 to 4
        1. Iris.
        2. Three features: two overlapping Gaussian classes inside a wide third.
        3. Two features in which one class is a ring around the other, then two in which the classes
           are overlapping Gaussians.
        4. Two wide features in which two classes coincide, then a narrow one that separates them.
    n_per_class : int, optional
        By default 150 in set 2 and 200 in sets 3 and 4. Iris has its 50.
    random_state : int, NumPy generator or None
    """
    check_count(number, "number", 4, "as the paper has four sets")
    if number == 1:
        if n_per_class not in (None, 50):
            raise ValueError(f"n_per_class is {n_per_class!r}, but set 1 is iris, which has 50")
        return load_iris(return_X_y=True)
    default, classes = _SETS[number]
    n = default if n_per_class is None else check_count(n_per_class, "n_per_class")
    parts = classes(as_generator(random_state), n)
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), n)


def _nested(rng: np.random.Generator, n: int) -> list[Array]:
    return [rng.normal(mean, spread, (n, 3)) for mean, spread in [(-0.25, 1), (0.25, 1), (0, 3)]]


def _ring(rng: np.random.Generator, n: int) -> list[Array]:
    radius, angle = rng.normal(5, 0.5, n), rng.uniform(0, 2 * np.pi, n)
    ring = [radius * np.cos(angle), radius * np.sin(angle), rng.normal(1, 1, (n, 2))]
    return [rng.normal(0, 1, (n, 4)), np.column_stack(ring)]


def _narrow(rng: np.random.Generator, n: int) -> list[Array]:
    return [rng.normal([0, 0, side], [5, 5, 0.1], (n, 3)) for side in (-0.5, 0.5)]


_SETS = {2: (150, _nested), 3: (200, _ring), 4: (200, _narrow)}
