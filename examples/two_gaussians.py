"""The thesis's section 3.5: two classes of one feature in each view, and bounds on their error.

The second parameter of each Gaussian is its variance. The thesis reports each view's figures under
the other's name; here they follow the parameters. Its errors are counted on a sample, with one
threshold; ours are Bayes errors, by quadrature.
"""

import numpy as np
from scipy.stats import norm

import fastcross
from examples.common import Figure, table

VIEWS = [
    ("N(4.51, 0.14) against N(6.65, 0.93)", (4.51, 0.14), (6.65, 0.93), "0.28", "0.05"),
    ("N(5.95, 1.18) against N(7.47, 0.17)", (5.95, 1.18), (7.47, 0.17), "0.52", "0.14"),
]


def bayes_error(*classes):
    grid = np.linspace(-5, 20, 25_001)
    densities = [norm.pdf(grid, mean, np.sqrt(variance)) for mean, variance in classes]
    return np.trapezoid(np.minimum(*densities), grid) / 2


def results():
    for name, a, b, coefficient, error in VIEWS:
        terms = fastcross.bhattacharyya_terms(fastcross.Gaussian(*a), fastcross.Gaussian(*b))
        lower, upper = fastcross.error_bounds(terms.distance)
        for what, theirs, ours in [
            ("Bhattacharyya coefficient", coefficient, f"{terms.coefficient:.2f}"),
            ("error", error, f"{bayes_error(a, b):.2f}"),
            ("bounds on the error", "", f"{lower:.2f} to {upper:.2f}"),
        ]:
            yield Figure("Thesis 3.5", f"{name}: {what}", theirs, ours)


if __name__ == "__main__":
    print(table(results()))
