"""Two Gaussians (thesis 3.5).

Each view has one feature and two classes, N(mean, variance). The thesis counts its errors on a
sample, with one threshold; ours are Bayes errors, by quadrature.
"""

import numpy as np
from scipy.stats import norm

import fastcross
from examples.common import beside, tables

VIEWS = [
    ((4.51, 0.14), (6.65, 0.93), "0.28", "0.05"),
    ((5.95, 1.18), (7.47, 0.17), "0.52", "0.14"),
]


def bayes_error(*classes):
    grid = np.linspace(-5, 20, 25_001)
    densities = [norm.pdf(grid, mean, np.sqrt(variance)) for mean, variance in classes]
    return np.trapezoid(np.minimum(*densities), grid) / 2


def results():
    for a, b, coefficient, error in VIEWS:
        terms = fastcross.bhattacharyya_terms(fastcross.Gaussian(*a), fastcross.Gaussian(*b))
        lower, upper = fastcross.error_bounds(terms.distance)
        yield {
            "Classes": f"N{a} against N{b}",
            "Bhattacharyya coefficient": beside(f"{terms.coefficient:.2f}", coefficient),
            "Error": beside(f"{bayes_error(a, b):.2f}", error),
            "Bounds on the error": f"{lower:.2f} to {upper:.2f}",
        }


if __name__ == "__main__":
    print(tables(results()))
