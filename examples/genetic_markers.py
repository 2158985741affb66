"""Genetic markers (thesis 6.3, 6.4).

The thesis's Y-chromosome markers and haplogroups are not public. The stand-in is two halves of NIST's
29 autosomal loci, with four population groups as the classes, so the figures are not comparable.
Unlinked loci share little besides the population itself, which makes this a hard case.
"""

import numpy as np

import fastcross
from examples.common import beside, load, save, tables

ERROR = "Leave-one-out error, all features"


def results():
    data = load("nist_autosomal_str")
    complete = ~np.isnan(data["genotypes"]).any(axis=(1, 2))
    alleles, groups = data["genotypes"][complete], data["labels"][complete]
    reference, measured = alleles[:, :15], alleles[:, 15:]
    curves = fastcross.error_curves(
        measured,
        groups,
        reference=reference,
        classifier=fastcross.LinearClassifier(),
        bridge=fastcross.CCA(ridge=0),
    )
    ax = curves.plot()
    ax.set_title("Population from one half of the loci, known in the other")
    save(ax, "genetic_markers")
    for curve, name, theirs in [
        ("lmmse_x", "LMMSE into x", "0.61"),
        ("cca_u", "CCA into u", "0.47"),
        ("y", "measured loci alone", ""),
    ]:
        yield {"Method": name, ERROR: beside(f"{curves.errors[curve][-1]:.2f}", theirs)}
    defaults = fastcross.CrossClassifier()
    error = fastcross.leave_one_out(defaults, measured, groups, reference=reference).error
    yield {"Method": "defaults", ERROR: f"{error:.2f}"}


if __name__ == "__main__":
    print(tables(results()))
