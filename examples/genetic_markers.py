"""The thesis's sections 6.3 and 6.4: one panel of genetic markers classified by another's classifier.

Its Y-chromosome markers and haplogroups are not public. The stand-in is two halves of NIST's 29
autosomal loci, with four population groups as the classes, so the figures are not comparable.
Unlinked loci share little besides the population itself, which makes this a hard case.
"""

import numpy as np

import fastcross
from examples.common import Figure, load, save, table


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
    for curve, label, theirs in [
        ("lmmse_x", "LMMSE into x", "0.61"),
        ("cca_u", "CCA into u", "0.47"),
        ("y", "measured loci alone", ""),
    ]:
        yield Figure(
            "Thesis 6.3, 6.4",
            f"Error with all features: {label}",
            theirs,
            f"{curves.errors[curve][-1]:.2f}",
        )
    error = fastcross.leave_one_out(
        fastcross.CrossClassifier(), measured, groups, reference=reference
    ).error
    yield Figure("Thesis 6.3, 6.4", "Error of our defaults", "", f"{error:.2f}")


if __name__ == "__main__":
    print(table(results()))
