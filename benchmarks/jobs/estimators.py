from functools import partial

from cca_zoo.linear import CCA as ZooCCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

import fastcross
from benchmarks.data import labelled, pairs
from benchmarks.job import Contest, Job


def quadratic_predict(rows, width, classes):
    X, y = labelled(max(rows, 10_000), width, classes)
    ours, peer = (
        fastcross.QuadraticClassifier().fit(X, y),
        QuadraticDiscriminantAnalysis().fit(X, y),
    )
    return Contest(partial(ours.predict, X[:rows]), partial(peer.predict, X[:rows]))


def cca_fit(ridge):
    measured, _, reference = pairs(20_000, 50, 40)
    return Contest(
        lambda: fastcross.CCA(10, ridge).fit(measured, reference),
        lambda: ZooCCA(10).fit([measured, reference]),
    )


JOBS = [
    *(
        Job("QuadraticClassifier.predict", f"{rows:,} × {width}, {classes} classes", "scikit-learn's QDA",
            partial(quadratic_predict, rows, width, classes), 8 if rows > 1 else 5,
            every_instruction_set=width == 32)
        for rows, width, classes in [
            (100_000, 16, 10), (100_000, 32, 15), (100_000, 64, 10), (100_000, 64, 20), (1, 16, 10), (1, 64, 20)
        ]
    ),
    *(
        Job("CCA.fit", f"20,000 × (50 + 40), ridge={ridge}", "cca-zoo", partial(cca_fit, ridge), 4)
        for ridge in (0, "auto")
    ),
]  # fmt: skip
