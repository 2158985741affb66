"""The thesis's section 6.5: ORL faces at 6 × 3 pixels, classified against the 112 × 92 images.

The classifier is the nearest mean, on up to 18 features; the large images keep 110 principal
components. The thesis does not say how it downsampled, so we take block means. Its text says that
the leave-five-out experiment refits the bridge, so ours does, and the PCA too. Some of its figures
are lost in our copy, and its 0.02 for the full-size images does not come out on 18 components.
"""

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneGroupOut

import fastcross
from examples.common import Figure, load, save, table

CURVES = {
    "cca_u": "CCA into u",
    "lmmse_x": "LMMSE into x",
    "y": "6 × 3 alone",
    "x": "full size alone",
}


def results():
    data = load("orl_faces")
    large, people = data["images"], data["labels"]
    small = fastcross.downsample(large, (6, 3))
    bridge, first = fastcross.CCA(ridge=0, pca=(None, 110)), people < 20
    frozen = FrozenEstimator(clone(bridge).fit(small[first], large[first]))
    fives = {"cv": LeaveOneGroupOut(), "groups": np.arange(len(people)) // 5}
    experiments = [
        ("20 new people", ~first, {"bridge": frozen}, ("0.11", "0.24", "0.12", "0.02")),
        ("all 40 people", slice(None), {"bridge": frozen}, ("",) * 4),
        ("leave five out", slice(None), {"bridge": bridge, **fives}, ("0.13", "", "", "0.11")),
    ]
    for name, rows, arguments, theirs in experiments:
        curves = fastcross.error_curves(
            small[rows],
            people[rows],
            reference=large[rows],
            classifier=fastcross.NearestMeanClassifier(),
            **arguments,
        )
        ax = curves.plot()
        ax.set_title(f"ORL at 6 × 3 pixels: {name}")
        save(ax, "orl_" + name.replace(" ", "_"))
        for (curve, label), figure in zip(CURVES.items(), theirs, strict=True):
            yield Figure(
                "Thesis 6.5", f"Error, {name}: {label}", figure, f"{curves.errors[curve][-1]:.3f}"
            )
    error = fastcross.leave_one_out(
        fastcross.CrossClassifier(), small, people, reference=large
    ).error
    yield Figure(
        "Thesis 6.5", "Error, all 40 people: our defaults, all refitted", "", f"{error:.3f}"
    )


if __name__ == "__main__":
    print(table(results()))
