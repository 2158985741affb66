"""Low resolution to high (thesis 6.7), with ORL standing in for the faces at 1 m and 150 m.

Each person's first image is the reference. The probe is another of their images, shrunk to 14 × 11
pixels. As in the thesis, every principal component is kept and one pair is left out. That protocol
leaks: it identifies unrelated noise of the thesis's own shape. Its figures are lost in our copy.
"""

import numpy as np

from examples.common import Figure, load, save, table
from fastcross import CCA, CrossMatcher, GridBridge, downsample, evaluate_identification

SECTION = "Thesis 6.7"
SMALL = (14, 11)


def ranks(result):
    return " / ".join(f"{result.rank(k):.1%}" for k in (1, 3, 5))


def results():
    data = load("orl_faces")
    near = data["images"][data["shot"] == 0]
    far = downsample(data["images"][data["shot"] == 1], SMALL)

    thesis = CrossMatcher(CCA(ridge=0), "euclidean")
    leaky = evaluate_identification(thesis, far, near, protocol="training-gallery")
    what = "Rank-1 / 3 / 5 of 40"
    yield Figure(SECTION, f"{what}, training-gallery: thesis's method", "", ranks(leaky))
    yield Figure(SECTION, f"{what}, training-gallery: shuffled pairs", "", ranks(leaky.shuffled))
    ax = leaky.plot(label="thesis's protocol")

    noise = np.random.default_rng(0).standard_normal((2, 100, 1376)) / np.sqrt(np.arange(1, 1377))
    result = evaluate_identification(thesis, *noise, protocol="training-gallery")
    yield Figure(
        SECTION, "Rank-1 / 3 / 5 of 100, training-gallery: unrelated noise", "", ranks(result)
    )

    shrunk = downsample(near, SMALL)  # puts the two views on one grid
    for name, matcher, reference in [
        ("all components", CrossMatcher(CCA(ridge=1e-6), "euclidean"), near),
        ("defaults", CrossMatcher(), near),
        ("gallery shrunk, untrained baseline", CrossMatcher(GridBridge(np.inf), "cosine"), shrunk),
        ("gallery shrunk, defaults", CrossMatcher(), shrunk),
    ]:
        result = evaluate_identification(matcher, far, reference, protocol="leave-pair-out")
        yield Figure(SECTION, f"{what}, leave-pair-out: {name}", "", ranks(result))
        result.plot(ax, f"leave-pair-out: {name}")
    ax.set_title("Low resolution to high")
    save(ax, "low_resolution_cmc")


if __name__ == "__main__":
    print(table(results()))
