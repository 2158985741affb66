"""The four sets on which Ünsalan and Erçil (1998) compare selectors."""

import numpy as np
from sklearn.datasets import load_iris

from fastcross.data.arrays import Array
from fastcross.data.seeds import Seed, as_generator
from fastcross.runtime.checks import check_count


def make_paper_set(
    number: int, n_per_class: int | None = None, *, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Make one of the four data sets on which Ünsalan and Erçil compare selectors.

    The paper describes its synthetic sets in words, so their means and spreads are ours.

    Parameters
    ----------
    number : {1, 2, 3, 4}
        Which set.

        - 1 is iris.
        - 2 has three features, with two overlapping Gaussian classes inside a wide third.
        - 3 has two features in which one class is a ring around the other, then two in which the
          classes are overlapping Gaussians.
        - 4 has two wide features in which two classes coincide, then a narrow one that separates
          them.
    n_per_class : int, default=None
        The rows of each class. None is 150 in set 2, and 200 in sets 3 and 4. Iris has its 50.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the rows.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The rows, class after class.
    y : ndarray of shape (n_samples,)
        Their labels, from 0.

    See Also
    --------
    compare_selectors : Compare selectors on such sets.

    References
    ----------
    C. Ünsalan and A. Erçil's comparison of feature selection methods (in Turkish), Proceedings of
    IEEE SIU, 1998.

    Examples
    --------
    >>> from fastcross import FisherSelector, make_paper_set
    >>> X, y = make_paper_set(4)
    >>> X.shape, FisherSelector(1).fit(X, y).get_support(indices=True)
    ((400, 3), array([2]))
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
