"""Tiny faces (thesis 6.5).

ORL faces at 6 × 3 pixels are classified against the 112 × 92 images, by the nearest mean on 18
features; the large images keep 110 principal components. The thesis does not say how it downsampled,
so we take block means. The first two rows learn the bridge from the first 20 people and leave one image
out. Leave-five-out refits the bridge, as the thesis's text says, and the PCA too. Some of its figures
are lost in our copy, and its 0.02 for the full-size images does not come out on 18 components.
"""

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import LeaveOneGroupOut

import fastcross
from examples.common import beside, load, save, tables

CURVES = {
    "cca_u": "CCA into u",
    "lmmse_x": "LMMSE into x",
    "y": "6 × 3 alone",
    "x": "Full size alone",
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
        yield {"Error": name} | {
            label: beside(f"{curves.errors[curve][-1]:.3f}", figure)
            for (curve, label), figure in zip(CURVES.items(), theirs, strict=True)
        }
    error = fastcross.leave_one_out(
        fastcross.CrossClassifier(), small, people, reference=large
    ).error
    yield {"Error": "all 40 people, leave one out", "Defaults, all refitted": f"{error:.3f}"}


if __name__ == "__main__":
    print(tables(results()))
