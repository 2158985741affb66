"""Low resolution to high (thesis 6.7).

ORL stands in for the faces at 1 m and 150 m. Each person's first image is the reference, and the probe
is another, shrunk to 14 × 11 pixels. The thesis keeps every principal component, and its protocol leaks:
it identifies unrelated noise of the thesis's own shape. Its figures are lost in our copy.
"""

import numpy as np

from examples.common import load, save, tables
from fastcross import CCA, CrossMatcher, GridBridge, downsample, evaluate_identification

SMALL = (14, 11)


def row(name, result):
    rates = {f"Rank-{k}": f"{result.rank(k):.1%}" for k in (1, 3, 5)}
    return {"Protocol": result.protocol, "Case": name, "Gallery": str(result.gallery_size), **rates}


def results():
    data = load("orl_faces")
    near = data["images"][data["shot"] == 0]
    far = downsample(data["images"][data["shot"] == 1], SMALL)

    thesis = CrossMatcher(CCA(ridge=0), "euclidean")
    leaky = evaluate_identification(thesis, far, near, protocol="training-gallery")
    yield row("thesis's method", leaky)
    yield row("shuffled pairs", leaky.shuffled)
    ax = leaky.plot(label="thesis's protocol")

    noise = np.random.default_rng(0).standard_normal((2, 100, 1376)) / np.sqrt(np.arange(1, 1377))
    yield row(
        "unrelated noise", evaluate_identification(thesis, *noise, protocol="training-gallery")
    )

    shrunk = downsample(near, SMALL)  # puts the two views on one grid
    for name, matcher, reference in [
        ("all components", CrossMatcher(CCA(ridge=1e-6), "euclidean"), near),
        ("defaults", CrossMatcher(), near),
        ("gallery shrunk, untrained baseline", CrossMatcher(GridBridge(np.inf), "cosine"), shrunk),
        ("gallery shrunk, defaults", CrossMatcher(), shrunk),
    ]:
        result = evaluate_identification(matcher, far, reference, protocol="leave-pair-out")
        yield row(name, result)
        result.plot(ax, f"leave-pair-out: {name}")
    ax.set_title("Low resolution to high")
    save(ax, "low_resolution_cmc")


if __name__ == "__main__":
    print(tables(results()))
